#include "common/protocol/packing.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "common/tensors/bf16.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;

Payload Holding(const std::vector<float>& values) {
  const auto owner = std::make_shared<std::vector<float>>(values);
  return {owner, absl::MakeConstSpan(*owner)};
}

float ThroughBf16(float value) {
  uint16_t half = 0;
  ToBf16({value}, &half);
  FromBf16({half}, &value);
  return value;
}

TEST(Bf16, RoundsToTheNearestAndTiesToEven) {
  EXPECT_EQ(ThroughBf16(1 + 0x1p-8F), 1);
  EXPECT_EQ(ThroughBf16(1 + 0x1p-8F + 0x1p-20F), 1 + 0x1p-7F);
  EXPECT_EQ(ThroughBf16(-1 - 3 * 0x1p-8F), -1 - 0x1p-6F);
}

TEST(Bf16, WhatIsNotFiniteStaysSo) {
  EXPECT_EQ(ThroughBf16(-INFINITY), -INFINITY);
  for (const uint32_t nan : {0x7f800001U, 0x7fffffffU, 0xffffffffU, 0x7fc00000U}) {
    EXPECT_TRUE(std::isnan(ThroughBf16(std::bit_cast<float>(nan)))) << nan;
  }
}

TEST(Bf16, AddsAnyCountAndNoMore) {
  for (size_t count = 1; count < 70; ++count) {
    std::vector<uint16_t> halves(count);
    ToBf16(std::vector<float>(count, 1.5), halves.data());
    std::vector<float> sums(count + 1, 0x1p-20F);
    AddBf16(halves, sums.data());
    std::vector<float> expected(count, 1.5F + 0x1p-20F);
    expected.push_back(0x1p-20F);
    EXPECT_EQ(sums, expected);
  }
}

TEST(Packing, CarriesExactlyTheUsedValues) {
  constexpr FlatRange kChunk = {40, 140};
  constexpr float kUntouched = 7;
  for (int seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::vector<float> values(kChunk.size());
    for (float& value : values) value = std::normal_distribution<float>()(random);
    const bool halves = seed % 2 == 0;
    std::vector<float> expected = values;
    if (halves) std::ranges::transform(values, expected.begin(), ThroughBf16);

    std::vector<FlatRange> unused;
    std::uniform_int_distribution<int64_t> length(1, 1 + seed);
    for (int64_t at = length(random); at < 200; at = unused.back().end + length(random) - 1) {
      unused.push_back({at, at + length(random)});
      for (int64_t i = std::max(at, kChunk.begin); i < std::min(unused.back().end, kChunk.end);
           ++i) {
        expected[i - kChunk.begin] = kUntouched;
      }
    }
    const Packing packing{halves ? WireFormat::kBf16 : WireFormat::kFp32,
                          UsedParts(kChunk, unused)};
    ASSERT_TRUE(Suits(packing, kChunk.size())) << seed;
    const Payload packed = Pack(packing, Holding(values));
    const size_t used = expected.size() - std::ranges::count(expected, kUntouched);
    EXPECT_EQ(packed.size(), used * (halves ? 2 : 4));
    std::vector<float> unpacked(values.size(), kUntouched);
    Unpack(packing, packed, absl::MakeSpan(unpacked));
    EXPECT_EQ(unpacked, expected) << seed;
  }
}

TEST(Packing, AWholeChunkInFp32IsNotCopied) {
  const Payload chunk = Holding({1, 2});
  EXPECT_EQ(Pack({.parts = UsedParts({4, 6}, {{0, 4}, {6, 9}})}, chunk).bytes().data(),
            chunk.bytes().data());
  EXPECT_THAT(Pack({.parts = UsedParts({4, 6}, {{0, 5}})}, chunk).As<float>(), ElementsAre(2));
}

TEST(Packing, PartsThatOverlapOrLeaveTheChunkDoNotSuit) {
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  for (const std::vector<FlatRange>& parts : std::vector<std::vector<FlatRange>>{
           {{-1, 2}}, {{2, 2}}, {{0, 11}}, {{0, 5}, {4, 6}}, {{5, 6}, {0, 1}}, {{0, kHuge}}}) {
    EXPECT_FALSE(Suits({.parts = parts}, 10));
  }
  EXPECT_FALSE(Suits({WireFormat::kBf16}, 10, sizeof(int64_t)));
}

}  // namespace
}  // namespace shoal
