#include "ps/table/payload_buffers.h"

#include <gtest/gtest.h>

namespace shoal::ps {
namespace {

TEST(PayloadBuffers, UsesALargeBufferAgainOnlyOnceItIsLetGoAndFreesItWhenIdle) {
  constexpr int64_t kBytes = 10 << 20;
  PayloadBuffers buffers;
  const std::weak_ptr<int64_t[]> first = buffers.Take(kBytes);
  buffers.EndStep();
  std::shared_ptr<int64_t[]> lent = buffers.Take(kBytes + 4);
  EXPECT_EQ(lent, first.lock());
  EXPECT_NE(buffers.Take(kBytes), lent);
  lent.reset();
  for (int step = 0; step < 10; ++step) buffers.EndStep();
  EXPECT_TRUE(first.expired());
}

}  // namespace
}  // namespace shoal::ps
