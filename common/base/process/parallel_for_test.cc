#include "common/base/process/parallel_for.h"

#include <gtest/gtest.h>

#include <new>
#include <vector>

namespace shoal {
namespace {

TEST(ParallelFor, VisitsEachNumberOnce) {
  for (const int threads : {0, 1, 3, 200}) {
    std::vector<int> visits(100);
    ParallelFor(100, threads, [&](int number) { ++visits[number]; });
    EXPECT_EQ(visits, std::vector(100, 1));
  }
}

TEST(ParallelFor, PassesOnALackOfMemoryFromAnyThread) {
  EXPECT_THROW(ParallelFor(100, 4, [](int /*number*/) { throw std::bad_alloc(); }), std::bad_alloc);
}

}  // namespace
}  // namespace shoal
