#include "ps/shard/rounded_weights.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "common/protocol/weight_changes.h"
#include "ps/shard/test_support.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;

class RoundedWeightsTest : public testing::Test {
 protected:
  struct Reader {
    std::vector<float> held;
    int64_t version = -1;
  };

  // Moves every weight by up to `distance`, mostly upwards.
  void Step(float distance) {
    for (float& weight : weights_) {
      weight += distance * std::uniform_real_distribution<float>(-0.5, 1)(random_);
    }
    ++version_;
  }

  Weights Ask(int64_t base_version, Packing::Parts parts = std::nullopt) {
    return rounded_.Answer({0, 0, {WireFormat::kInt8, std::move(parts)}, base_version}, version_,
                           [this] {
                             ++reads_;
                             return MakePayload(weights_);
                           });
  }

  // Returns whether the answer was a change.
  bool Update(Reader& reader) {
    const Weights answer = Ask(reader.version);
    reader.version = answer.version;
    if (answer.base_version >= 0) {
      EXPECT_TRUE(ApplyChange(answer.values, absl::MakeSpan(reader.held))) << version_;
    } else {
      reader.held.assign(answer.values.As<float>().begin(), answer.values.As<float>().end());
    }
    return answer.base_version >= 0;
  }

  float ErrorOf(const Reader& reader) const {
    float error = 0;
    for (size_t i = 0; i < weights_.size(); ++i) {
      error = std::max(error, std::abs(reader.held[i] - weights_[i]));
    }
    return error;
  }

  std::mt19937 random_{1};
  std::vector<float> weights_ = std::vector<float>(kChangeBlock + 11);
  int64_t version_ = 0;
  int reads_ = 0;
  RoundedWeights rounded_{/*open_steps=*/1};
};

TEST_F(RoundedWeightsTest, AllReadersHoldTheSameBitsWithinABoundForThousandsOfSteps) {
  constexpr float kLargestStep = 1e-3;
  constexpr int kSteps = 3000;
  Reader steady;
  std::vector<Reader> others(4);
  Update(steady);
  for (int step = 1; step <= kSteps; ++step) {
    // The steps rest, creep and jump by turns.
    const float share = step / 100 % 3 == 0 ? 1 : std::exp2(-static_cast<float>(random_() % 20));
    Step(step % 500 < 450 ? kLargestStep * share : 0);
    ASSERT_TRUE(Update(steady));
    ASSERT_LE(ErrorOf(steady), kLargestStep / 13) << step;
    for (int number = 0; Reader& reader : others) {
      if (random_() % (2 << number++) != 0) continue;
      const bool in_reach = reader.version >= 0 && reader.version >= version_ - 8;
      ASSERT_EQ(Update(reader), in_reach) << step;
      ASSERT_EQ(reader.held, steady.held) << step;
      // An evaluation leaves a worker with the true weights.
      if (random_() % 4 == 0) reader.held = weights_;
    }
  }
  EXPECT_EQ(reads_, kSteps + 1);
  // Once the weights rest, the error goes down to their last bits.
  for (int step = 0; step < 80; ++step) {
    Step(0);
    Update(steady);
  }
  EXPECT_LE(ErrorOf(steady), std::ranges::max(weights_) * 0x1p-22F);
}

TEST_F(RoundedWeightsTest, PartsAreTheWholeChunksValuesAndRoundNothingByThemselves) {
  const Packing::Parts parts = {{{5, 7}}};
  Reader reader;
  for (int step = 0; step < 3; ++step) {
    Step(1);
    const Weights first = Ask(-1, parts);
    Update(reader);
    EXPECT_THAT(first.values.As<float>(), ElementsAre(reader.held[5], reader.held[6]));
    EXPECT_EQ(Ask(reader.version, parts).values.bytes(), first.values.bytes());
    EXPECT_EQ(ErrorOf(reader) > 0, step > 0);
  }
  for (int step = 0; step < 9; ++step) Step(1);
  EXPECT_THAT(Ask(-1, parts).values.As<float>(), ElementsAre(weights_[5], weights_[6]));
}

TEST_F(RoundedWeightsTest, AnAnswerOnItsWayStaysAsItIs) {
  Reader reader;
  Update(reader);
  const Weights slow = Ask(-1);
  const std::vector<float> sent = reader.held;
  Step(1);
  EXPECT_TRUE(Update(reader));
  EXPECT_THAT(slow.values.As<float>(), ElementsAreArray(sent));
}

TEST_F(RoundedWeightsTest, AnUnknownBaseOrAnInfiniteWeightGetsFloats) {
  Reader reader;
  Update(reader);
  Step(1);
  Step(1);
  EXPECT_EQ(Ask(1).base_version, -1);  // Nobody pulled that version.
  EXPECT_EQ(Ask(3).base_version, -1);
  weights_.back() = -INFINITY;
  for (int step = 0; step < 2; ++step) {
    Step(1);
    EXPECT_FALSE(Update(reader));
    EXPECT_EQ(reader.held, weights_);
  }
}

}  // namespace
}  // namespace shoal::ps
