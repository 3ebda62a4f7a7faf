#include "worker/tasks/base/class_balance.h"

#include <gmock/gmock.h>

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/testing/fixtures.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Has `counts[c]` samples of class c.
class LabelsOnly final : public Dataset {
 public:
  explicit LabelsOnly(const std::vector<int>& counts) {
    for (int32_t label = 0; const int count : counts) labels_.insert(labels_.end(), count, label++);
  }

  int64_t size() const override { return std::ssize(labels_); }
  int Tokens(int32_t /*sample*/, int64_t /*epoch*/) const override { return 1; }
  void Fill(absl::Span<const int32_t> samples, int64_t /*epoch*/, Batch& batch) const override {
    batch.labels.clear();
    for (const int32_t sample : samples) batch.labels.push_back(labels_[sample]);
  }
  uint64_t Fingerprint() const override { return 0; }

 private:
  std::vector<int32_t> labels_;
};

// The classes are called c0, c1 and so on.
absl::StatusOr<Task> Balance(const std::vector<int>& counts, ClassWeights weights = {}) {
  Config config;
  config.train.class_weights = std::move(weights);
  for (size_t i = 0; i < counts.size(); ++i) config.data.labels.push_back(absl::StrCat("c", i));
  Task task = {.train = std::make_unique<LabelsOnly>(counts)};
  RETURN_IF_ERROR(AddClassBalance(config, Classes::Choose(config, {}, {}).value(), task));
  return task;
}

TEST(ClassBalanceTest, CountsClassesAndPointsOutVeryUnevenOnes) {
  const Task uneven = Balance({9500, 500}).value();
  EXPECT_THAT(uneven.class_weights, IsEmpty());
  EXPECT_THAT(uneven.notes, ElementsAre(R"(Class counts in training: "c0" 9500, "c1" 500)",
                                        HasSubstr("train.class_weights=balanced")));
  EXPECT_THAT(Balance({3, 4, 5, 6, 7, 8, 9, 0, 2, 5, 5, 5, 5})->notes,
              ElementsAre(R"(Class counts in training: "c6" 9, "c5" 8, "c4" 7, "c3" 6, )"
                          R"(5 more classes, "c1" 4, "c0" 3, "c8" 2, "c7" 0)"));
}

TEST(ClassBalanceTest, NamesTheClassesThatTheEvaluationDataLacks) {
  Config config;
  config.data.labels = {"common", "rare"};
  const Classes classes = Classes::Choose(config, {}, {}).value();
  const auto notes_on = [&](const std::vector<int>& counts) {
    Task task;
    task.eval = std::make_unique<LabelsOnly>(counts);
    EXPECT_TRUE(AddClassBalance(config, classes, task).ok());
    return task.notes;
  };
  EXPECT_THAT(notes_on({4, 0}),
              ElementsAre("Classes that the evaluation data lacks, and so cannot judge: rare"));
  EXPECT_THAT(notes_on({4, 1}), IsEmpty());
}

TEST(ClassBalanceTest, BalancesTheClassesThatOccur) {
  const Task task = Balance({80, 0, 5}, {.balanced = true}).value();
  EXPECT_THAT(task.class_weights, ElementsAre(85.0 / 160, 0, 8.5));
  EXPECT_THAT(task.notes, ElementsAre(HasSubstr(R"("c1" 0 (weight 0), "c2" 5 (weight 8.5))")));
}

TEST(ClassBalanceTest, AMappingNamesClassesAsLabelsDo) {
  const auto listing = [](std::map<std::string, double> weights) {
    return Balance({4, 0, 2}, {.by_class = std::move(weights)});
  };
  EXPECT_THAT(listing({{"C1", 3}, {"2", 0}})->class_weights, ElementsAre(1, 3, 0));
  EXPECT_THAT(listing({{"c3", 1}}),
              IsBadInput("train.class_weights: label \"c3\" is not one of: c0, c1, c2"));
  EXPECT_THAT(listing({{"c2", 1}, {"2", 5}}), IsBadInput("are both class \"c2\""));
  EXPECT_THAT(listing({{"c0", 0}, {"c2", 0}}), IsBadInput("there is nothing to learn"));
}

}  // namespace
}  // namespace shoal
