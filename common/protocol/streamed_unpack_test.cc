#include "common/protocol/streamed_unpack.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <memory>
#include <random>
#include <vector>

#include "common/protocol/packing.h"

namespace shoal {
namespace {

TEST(UnpackPastCache, GivesWhatUnpackDoesAtAnyAlignmentAndSize) {
  std::mt19937 random(1);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (int trial = 0; trial < 200; ++trial) {
      const auto values = std::make_shared<std::vector<float>>(1 + random() % 100);
      for (float& value : *values) value = std::normal_distribution<float>()(random);
      Packing packing = {trial % 2 == 0 ? WireFormat::kFp32 : WireFormat::kBf16};
      if (trial % 5 == 0) packing.parts.emplace({FlatRange{0, 1}});
      const Payload packed = Pack(packing, {values, absl::MakeConstSpan(*values)});
      std::vector<float> expected(values->size() + 32, 7);
      std::vector<float> found = expected;
      const size_t first = random() % 16;
      Unpack(packing, packed, absl::MakeSpan(expected).subspan(first, values->size()));
      UnpackPastCache(packing, packed, absl::MakeSpan(found).subspan(first, values->size()));
      EXPECT_EQ(found, expected) << hwy::TargetName(target) << ", trial " << trial;
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace shoal
