#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "common/scoring/logged_names.h"
#include "ps/coordinator/test_support.h"

namespace shoal::ps {
namespace {

using ::testing::HasSubstr;

// Runs a job of two workers in which each lease of `kind` has `names` means that no other has, and
// returns why it ends.
std::string FailureOf(LeaseKind kind, int names, const std::string& best_metric = "") {
  Config config;
  config.train.max_steps = 10;
  config.train.best_metric = best_metric;
  ParameterList parameters;
  parameters.Add("weight", {4}, /*decays=*/true);
  ScriptedJob job(config, parameters, /*eval_rows=*/2);
  job.AddWorker(ScriptedJob::kFirstWorker + 1);
  for (auto& [id, worker] : job.workers) {
    worker.compute = [kind, names](const Lease& lease) {
      LeaseResult result = ScriptedJob::ResultOf(lease);
      for (int i = 0; i < names && lease.kind == kind; ++i) {
        result.scores.means[absl::StrCat(lease.begin, "/", i)] = {1, 1};
      }
      return result;
    };
  }
  const absl::Status outcome = job.RunToEnd();
  EXPECT_EQ(job.disk.checkpoint.value_or(Commit()).position.step, std::ssize(job.disk.commits));
  return std::string(outcome.message());
}

TEST(SequencerTest, ARoundWithTooManyNamesInAllEndsTheJobWithACheckpoint) {
  EXPECT_EQ(FailureOf(LeaseKind::kTrain, kMaxLoggedNames / 2), "");
  EXPECT_THAT(FailureOf(LeaseKind::kTrain, kMaxLoggedNames),
              HasSubstr("job.log was given 200 names in step"));
  EXPECT_THAT(FailureOf(LeaseKind::kEvaluate, kMaxEvaluationNames),
              HasSubstr("evaluate returned 2,000 names in the evaluation after step 10"));
}

TEST(SequencerTest, TheBestMetricMustComeFromSomeRowsOfAnEvaluation) {
  EXPECT_EQ(FailureOf(LeaseKind::kEvaluate, 1, "1/0"), "");
  EXPECT_THAT(FailureOf(LeaseKind::kEvaluate, 1, "f1"),
              HasSubstr(R"("f1" is not among the results of evaluate: "0/0", "1/0")"));
}

}  // namespace
}  // namespace shoal::ps
