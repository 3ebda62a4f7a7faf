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

TEST_F(DataCheckTest, OneStepGivesBothAgreementsOnlyWithTrainedWeightsAndDifferentLosses) {
  const std::vector<int64_t> begins = {0, 8, 16};
  // Returns how many checks the newcomer gets in a step whose leases have begun with `losses`.
  const auto checks_in = [&](int64_t number, const std::vector<double>& losses) {
    const Lease step{1, LeaseKind::kTrain, number, 0, 18, 18};
    check_.Remove(kNewcomer);
    check_.Assign(step, 4, {});
    for (size_t i = 0; i < begins.size(); ++i) {
      const Lease lease{1, LeaseKind::kTrain, number, begins[i], std::min(begins[i] + 8, 18L), 18};
      check_.OnResult(kTrusted, {.lease = lease, .first_batch = {losses[i], 1}}, {});
    }
    check_.Add(kNewcomer, 1e-4);
    size_t checks = 0;
    for (; !check_.Assign(step, 4, {}, begins).empty(); ++checks) {
      const Lease lease = check_.LeaseOf(kNewcomer).value();
      EXPECT_EQ(lease.begin, begins.at(checks));
      EXPECT_EQ(lease.size(), checks < 2 ? 4 : 2);
      check_.OnResult(kNewcomer, {.lease = lease, .tally = {losses.at(checks), 1}}, {});
      for (const auto& [id, verdict] : check_.TakeVerdicts()) EXPECT_EQ(verdict, absl::OkStatus());
    }
    return std::pair(checks, /*passed=*/!check_.Has(kNewcomer));
  };
  EXPECT_THAT(checks_in(1, {1, 2, 3}), testing::Pair(1, false));
  EXPECT_THAT(checks_in(2, {1, 2, 3}), testing::Pair(2, true));
  EXPECT_THAT(checks_in(3, {1, 1, 3}), testing::Pair(3, true));
  EXPECT_THAT(checks_in(4, {1, 1, 1}), testing::Pair(3, false));
}

TEST_F(DataCheckTest, AnotherCountFails) { EXPECT_FALSE(Compare({2, 5}, {2, 4}).value().ok()); }

TEST_F(DataCheckTest, AnInfiniteLossIsNotWithinAnyTolerance) {
  EXPECT_FALSE(Compare({std::numeric_limits<double>::infinity(), 4}, {2, 4}).value().ok());
}

}  // namespace
}  // namespace shoal::ps
