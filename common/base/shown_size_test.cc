#include "common/base/shown_size.h"

#include <gtest/gtest.h>

namespace shoal {
namespace {

TEST(ShownSize, TakesTheLargestUnitThatFits) {
  EXPECT_EQ(ShownSize(0), "0.0 KiB");
  EXPECT_EQ(ShownSize(1023 << 10), "1023.0 KiB");
  EXPECT_EQ(ShownSize(1 << 20), "1.0 MiB");
  EXPECT_EQ(ShownSize(3 << 29), "1.5 GiB");
  EXPECT_EQ(ShownSize(0x1p61), "2048.0 PiB");
}

}  // namespace
}  // namespace shoal
