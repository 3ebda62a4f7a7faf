#include "common/scoring/metrics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/numeric/int128.h"

namespace shoal {
namespace {

using Counts = Scores::ClassCounts;

// Returns 0 for 0 / 0, as scikit-learn has it.
double Ratio(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

Counts Total(const Scores& scores) {
  Counts total;
  for (const auto& [name, counts] : scores.classes) {
    total = {total.actual + counts.actual, total.predicted + counts.predicted,
             total.correct + counts.correct};
  }
  return total;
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

std::vector<double> Widened(const std::vector<float>& values) {
  return {values.begin(), values.end()};
}

bool Applies(const MetricSpec& metric, const Config& config) {
  return metric.applies == nullptr || metric.applies(config);
}

double MeanOf(const Scores& scores, std::string_view name) {
  const auto mean = scores.means.find(name);
  return mean == scores.means.end() ? NAN : mean->second.value();
}

}  // namespace

std::vector<std::string> MetricNames(const Config& config) {
  std::vector<std::string> names;
  for (const MetricSpec& metric : config.task->metrics) {
    if (Applies(metric, config)) names.emplace_back(metric.name);
  }
  return names;
}

std::vector<Metric> ComputeMetrics(const Config& config, const Scores& scores) {
  std::vector<Metric> metrics;
  for (const MetricSpec& metric : config.task->metrics) {
    if (!Applies(metric, config)) continue;
    metrics.push_back({std::string(metric.name), metric.compute != nullptr
                                                     ? metric.compute(scores)
                                                     : MeanOf(scores, metric.name)});
  }
  return metrics;
}

Retrieval RetrievalOf(const Counts& counts) {
  return {Ratio(counts.correct, counts.predicted), Ratio(counts.correct, counts.actual),
          Ratio(2 * counts.correct, counts.actual + counts.predicted)};
}

Retrieval MicroAverage(const Scores& scores) { return RetrievalOf(Total(scores)); }

Retrieval MacroAverage(const Scores& scores, int64_t classes) {
  const auto share = static_cast<double>(std::max<int64_t>(classes, 1));
  Retrieval sum;
  for (const auto& [name, counts] : scores.classes) {
    const Retrieval one = RetrievalOf(counts);
    sum = {sum.precision + one.precision, sum.recall + one.recall, sum.f1 + one.f1};
  }
  return {sum.precision / share, sum.recall / share, sum.f1 / share};
}

double Matthews(const Scores& scores) {
  const Counts total = Total(scores);
  // 128 bits are exact, whatever counts a worker has sent.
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

double PearsonCorrelation(const Scores& scores) {
  return Pearson(Widened(scores.predicted), Widened(scores.actual));
}

double SpearmanCorrelation(const Scores& scores) {
  const auto is_nan = [](float value) { return std::isnan(value); };
  if (std::ranges::any_of(scores.predicted, is_nan) || std::ranges::any_of(scores.actual, is_nan)) {
    return NAN;
  }
  return Pearson(Ranks(Widened(scores.predicted)), Ranks(Widened(scores.actual)));
}

}  // namespace shoal
