#include "common/protocol/weight_changes.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

namespace shoal {
namespace {

// Weights before and after a move, with the change for readers within `reach` of the former.
struct Move {
  explicit Move(int seed) : random(seed) {
    const float magnitude = std::exp2(static_cast<float>(random() % 160) - 110);
    const float step = magnitude * std::exp2(2 - static_cast<float>(random() % 28));
    reach = step * static_cast<float>(random() % 8);
    before = Near(std::vector<float>(1 + random() % 600), magnitude);
    after = Near(before, step);
    rounded.resize(before.size());
    const std::vector<float> reaches(ChangeBlocks(before.size()), reach);
    change = MakeChange(after, before.data(), reaches, rounded.data()).value();
  }

  // Half of the values go as far as they may.
  std::vector<float> Near(std::vector<float> values, float distance) {
    for (float& value : values) {
      value +=
          distance * std::clamp(std::uniform_real_distribution<float>(-2, 2)(random), -1.F, 1.F);
    }
    return values;
  }

  std::mt19937 random;
  float reach;
  std::vector<float> before;
  std::vector<float> after;
  std::vector<float> rounded;
  WeightChange change;
};

TEST(WeightChanges, EveryReaderInReachGetsTheSameBitsOnEveryInstructionSetHoweverOften) {
  for (int seed = 0; seed < 200; ++seed) {
    Move move(seed);
    for (size_t i = 0; i < move.after.size(); ++i) {
      ASSERT_LE(std::abs(move.rounded[i] - move.after[i]), move.change.errors[i / kChangeBlock]);
      ASSERT_LE(std::abs(move.rounded[i] - move.before[i]), move.change.moves[i / kChangeBlock]);
    }
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_EQ(Move(seed).change.payload.bytes(), move.change.payload.bytes());
      std::vector<float> held = move.Near(move.before, move.reach);
      for (int time = 0; time < 2; ++time) {
        EXPECT_TRUE(ApplyChange(move.change.payload, absl::MakeSpan(held))) << seed;
        EXPECT_EQ(held, move.rounded) << seed << " on " << hwy::TargetName(target);
      }
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(WeightChanges, AReaderOutOfReachIsToldSo) {
  for (int seed = 0; seed < 200; ++seed) {
    Move move(seed);
    std::vector<float> held = move.rounded;
    // The two errors would cancel in a plain sum.
    held.front() += 512 * move.change.errors.front();
    if (held.size() > 1) held[1] -= 512 * move.change.errors.front();
    EXPECT_FALSE(ApplyChange(move.change.payload, absl::MakeSpan(held))) << seed;
    held = move.rounded;
    held.back() = seed % 2 == 0 ? NAN : INFINITY;
    EXPECT_TRUE(!ApplyChange(move.change.payload, absl::MakeSpan(held)) || held == move.rounded);
  }
}

TEST(WeightChanges, AMalformedChangeNeverPassesWithOtherWeights) {
  for (int seed = 0; seed < 300; ++seed) {
    Move move(seed);
    std::string bytes(move.change.payload.bytes());
    if (seed % 4 == 0) {
      bytes.resize(seed % 8 == 0 ? bytes.size() + 1 : move.random() % bytes.size());
    } else {
      // The checksum and the exponents come first.
      char& byte = bytes[move.random() % (seed % 4 == 1 ? 5 : bytes.size())];
      byte = static_cast<char>(byte + 1 + move.random() % 255);
    }
    std::vector<float> held = move.before;
    const bool passes = ApplyChange({nullptr, absl::MakeConstSpan(bytes)}, absl::MakeSpan(held));
    EXPECT_TRUE(!passes || (seed % 4 != 0 && held == move.rounded)) << seed;
  }
}

TEST(WeightChanges, WeightsThatAreHugeOrNotFiniteHaveNoChange) {
  for (const float bad : {NAN, INFINITY, -1e38F}) {
    const std::vector<float> good(19, 1);
    std::vector<float> rounded(19);
    for (const int at : {0, 18}) {
      std::vector<float> spoilt = good;
      spoilt[at] = bad;
      EXPECT_FALSE(MakeChange(spoilt, good.data(), {0.F}, rounded.data()));
      EXPECT_FALSE(MakeChange(good, spoilt.data(), {0.F}, rounded.data()));
    }
  }
}

}  // namespace
}  // namespace shoal
