#include "ps/coordinator/data_check.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr PeerId kTrusted = 2;
constexpr PeerId kNewcomer = 3;

class DataCheckTest : public testing::Test {
 protected:
  DataCheckTest() { check_.Add(kNewcomer, 1e-4); }

  // Runs the next step's check, and returns the verdict if there is one.
  std::optional<absl::Status> Compare(const Tally& own, const Tally& reference) {
    const Lease step{1, LeaseKind::kTrain, ++step_, 0, 16, 16};
    EXPECT_THAT(check_.Assign(step, 4, {}), ElementsAre(kNewcomer));
    const Lease expected{1, LeaseKind::kCheck, step_ - 1, 0, 4, 16};
    EXPECT_EQ(check_.LeaseOf(kNewcomer), expected);
    check_.OnResult(kNewcomer, {.lease = expected, .tally = own}, {});
    EXPECT_THAT(check_.TakeVerdicts(), IsEmpty());
    check_.OnResult(kTrusted, {.lease = step, .first_batch = reference}, {});
    const auto verdicts = check_.TakeVerdicts();
    return verdicts.empty() ? std::nullopt : std::optional(verdicts[0].second);
  }

  DataCheck check_;
  int64_t step_ = 0;
};

TEST_F(DataCheckTest, TwoAgreementsWithinRoundingPassAndNonFiniteLossesProveNothing) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_EQ(Compare({2, 4}, {2.00001, 4}), std::nullopt);
  EXPECT_EQ(Compare({kNan, 4}, {kNan, 4}), std::nullopt);
  EXPECT_EQ(Compare({3, 4}, {3, 4}), absl::OkStatus());
  EXPECT_FALSE(check_.Has(kNewcomer));
}

TEST_F(DataCheckTest, AnotherLossFailsEvenAfterAnAgreement) {
  EXPECT_EQ(Compare({2, 4}, {2, 4}), std::nullopt);
  EXPECT_THAT(Compare({2.5, 4}, {2, 4}).value().message(),
              HasSubstr("step 2 gave it a loss of 2.5 with a count of 4, and another worker a "
                        "loss of 2 with"));
}

TEST_F(DataCheckTest, AnotherCountFails) { EXPECT_FALSE(Compare({2, 5}, {2, 4}).value().ok()); }

TEST_F(DataCheckTest, AnInfiniteLossIsNotWithinAnyTolerance) {
  EXPECT_FALSE(Compare({std::numeric_limits<double>::infinity(), 4}, {2, 4}).value().ok());
}

}  // namespace
}  // namespace shoal::ps
