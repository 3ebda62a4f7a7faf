#include "common/scoring/metrics.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "absl/numeric/int128.h"

namespace shoal {
namespace {

using Counts = Scores::ClassCounts;
using Values = std::map<std::string, double, std::less<>>;

// 0 for 0 / 0, as scikit-learn has it.
double Ratio(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

struct Retrieval {
  double precision = 0;
  double recall = 0;
  double f1 = 0;
};

Retrieval RetrievalOf(const Counts& counts) {
  return {Ratio(counts.correct, counts.predicted), Ratio(counts.correct, counts.actual),
          Ratio(2 * counts.correct, counts.actual + counts.predicted)};
}

Retrieval Macro(const Scores& scores, int64_t classes) {
  const auto share = static_cast<double>(std::max<int64_t>(classes, 1));
  Retrieval sum;
  for (const auto& [name, counts] : scores.classes) {
    const Retrieval one = RetrievalOf(counts);
    sum = {sum.precision + one.precision, sum.recall + one.recall, sum.f1 + one.f1};
  }
  return {sum.precision / share, sum.recall / share, sum.f1 / share};
}

Counts Total(const Scores& scores) {
  Counts total;
  for (const auto& [name, counts] : scores.classes) {
    total = {total.actual + counts.actual, total.predicted + counts.predicted,
             total.correct + counts.correct};
  }
  return total;
}

double Matthews(const Scores& scores) {
  const Counts total = Total(scores);
  // Exact, whatever counts a worker has sent.
  using Wide = absl::int128;
  Wide covariance = Wide(total.correct) * total.actual;
  Wide actual_variance = Wide(total.actual) * total.actual;
  Wide predicted_variance = actual_variance;
  for (const auto& [name, counts] : scores.classes) {
    covariance -= Wide(counts.actual) * counts.predicted;
    actual_variance -= Wide(counts.actual) * counts.actual;
    predicted_variance -= Wide(counts.predicted) * counts.predicted;
  }
  const double scale =
      std::sqrt(static_cast<double>(actual_variance) * static_cast<double>(predicted_variance));
  return scale > 0 ? static_cast<double>(covariance) / scale : 0;
}

void AddClassMetrics(TaskKind task, const Scores& scores, Values& values) {
  const Retrieval micro = RetrievalOf(Total(scores));
  const Retrieval macro = Macro(
      scores, task == TaskKind::kMultiLabel ? scores.class_count : std::ssize(scores.classes));
  Retrieval headline = micro;
  if (task == TaskKind::kClassification || task == TaskKind::kImageClassification) {
    const auto positive = scores.classes.find(scores.positive_class);
    headline = scores.positive_class.empty()      ? macro
               : positive == scores.classes.end() ? Retrieval()
                                                  : RetrievalOf(positive->second);
    values["matthews"] = Matthews(scores);
  }
  values.insert({{"precision", headline.precision},
                 {"recall", headline.recall},
                 {"f1", headline.f1},
                 {"micro_f1", micro.f1},
                 {"macro_f1", macro.f1}});
}

double Pearson(const std::vector<double>& x, const std::vector<double>& y) {
  const auto count = static_cast<double>(x.size());
  const double x_mean = std::accumulate(x.begin(), x.end(), 0.0) / count;
  const double y_mean = std::accumulate(y.begin(), y.end(), 0.0) / count;
  double xy = 0;
  double xx = 0;
  double yy = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    xy += (x[i] - x_mean) * (y[i] - y_mean);
    xx += (x[i] - x_mean) * (x[i] - x_mean);
    yy += (y[i] - y_mean) * (y[i] - y_mean);
  }
  return xx > 0 && yy > 0 ? std::clamp(xy / std::sqrt(xx * yy), -1.0, 1.0) : NAN;
}

// Equal values share the mean of their ranks.
std::vector<double> Ranks(const std::vector<double>& values) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  std::vector<double> ranks;
  ranks.reserve(values.size());
  for (const double value : values) {
    const auto equal = std::ranges::equal_range(sorted, value);
    ranks.push_back(static_cast<double>(equal.begin() - sorted.begin()) +
                    static_cast<double>(equal.size() - 1) / 2);
  }
  return ranks;
}

void AddCorrelations(const Scores& scores, Values& values) {
  const std::vector<double> x(scores.predicted.begin(), scores.predicted.end());
  const std::vector<double> y(scores.actual.begin(), scores.actual.end());
  const auto is_nan = [](double value) { return std::isnan(value); };
  if (std::ranges::any_of(x, is_nan) || std::ranges::any_of(y, is_nan)) return;
  values["pearson"] = Pearson(x, y);
  values["spearman"] = Pearson(Ranks(x), Ranks(y));
}

}  // namespace

std::vector<std::string> MetricNames(const Config& config) {
  switch (config.task) {
    case TaskKind::kClassification:
    case TaskKind::kImageClassification: {
      std::vector<std::string> names = {"accuracy", "f1",       "matthews", "precision",
                                        "recall",   "micro_f1", "macro_f1"};
      if (config.task == TaskKind::kClassification) return names;
      names.emplace(config.model.has_batch_norm() ? names.begin() + 1 : names.end(),
                    "top5_accuracy");
      return names;
    }
    case TaskKind::kMultiLabel:
      return {"micro_f1", "macro_f1", "accuracy", "precision", "recall", "f1"};
    case TaskKind::kRegression:
      return {"pearson", "spearman"};
    case TaskKind::kTokenClassification:
      return {"f1", "precision", "recall", "accuracy", "micro_f1", "macro_f1"};
    case TaskKind::kQuestionAnswering:
      return {"exact_match", "f1"};
    case TaskKind::kPretraining:
      break;
  }
  std::vector<std::string> names = {"accuracy", "masked_lm_loss"};
  if (config.data.next_sentence) names.emplace_back("next_sentence_accuracy");
  return names;
}

std::vector<Metric> ComputeMetrics(const Config& config, const Scores& scores) {
  Values values;
  for (const auto& [name, mean] : scores.means) {
    values[name] = mean.sum / static_cast<double>(mean.count);
  }
  AddClassMetrics(config.task, scores, values);  // It leaves the `f1` of answers alone.
  AddCorrelations(scores, values);
  std::vector<Metric> metrics;
  for (const std::string& name : MetricNames(config)) {
    metrics.push_back({name, values.try_emplace(name, NAN).first->second});
  }
  return metrics;
}

}  // namespace shoal
