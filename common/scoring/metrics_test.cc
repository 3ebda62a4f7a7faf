#include "common/scoring/metrics.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

namespace shoal {
namespace {

std::map<std::string, double> MetricsOf(TaskKind task, const Scores& scores) {
  std::map<std::string, double> values;
  for (const auto& [name, value] : ComputeMetrics({.task = task}, scores)) values[name] = value;
  return values;
}

TEST(Metrics, OfTwoClassesAreThoseOfThePositiveOne) {
  // 3 true positives, 1 false positive, 2 false negatives, 4 true negatives.
  const Scores scores{{{"accuracy", {7, 10}}}, 2, {{"no", {5, 6, 4}}, {"yes", {5, 4, 3}}}, "yes"};
  auto metrics = MetricsOf(TaskKind::kClassification, scores);
  EXPECT_DOUBLE_EQ(metrics["accuracy"], 0.7);
  EXPECT_DOUBLE_EQ(metrics["precision"], 0.75);
  EXPECT_DOUBLE_EQ(metrics["recall"], 0.6);
  EXPECT_DOUBLE_EQ(metrics["f1"], 6.0 / 9);
  EXPECT_DOUBLE_EQ(metrics["macro_f1"], (6.0 / 9 + 8.0 / 11) / 2);
  EXPECT_NEAR(metrics["matthews"], (3 * 4 - 1 * 2) / std::sqrt(4 * 5 * 5 * 6), 1e-15);
}

TEST(Metrics, RanksShareTiesAndAConstantHasNoCorrelation) {
  auto metrics = MetricsOf(TaskKind::kRegression, {.predicted = {1, 5, 5}, .actual = {1, 2, 30}});
  EXPECT_NEAR(metrics["spearman"], std::sqrt(0.75), 1e-15);
  metrics = MetricsOf(TaskKind::kRegression, {.predicted = {2, 2}, .actual = {1, 3}});
  EXPECT_TRUE(std::isnan(metrics["pearson"]));
}

TEST(Scores, AddUpToTheSameBitsHoweverTheRowsAreDivided) {
  std::mt19937 random(1);
  Scores whole;
  Scores appended;
  for (int lease = 0; lease < 100; ++lease) {
    Scores part;
    for (size_t rows = random() % 20; rows > 0; --rows) {
      const double term = std::exponential_distribution<double>()(random);
      part.AddTerm("f1", term);
      whole.AddTerm("f1", term);
    }
    appended.Append(part);
  }
  EXPECT_EQ(appended, whole);
}

}  // namespace
}  // namespace shoal
