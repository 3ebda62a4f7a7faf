// A job's metrics, and the statistics from which tasks build theirs. docs/running.md#metrics
// defines them.
#ifndef COMMON_SCORING_METRICS_H_
#define COMMON_SCORING_METRICS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "common/config/task_spec.h"
#include "common/scoring/scores.h"

namespace shoal {

struct Metric {
  std::string name;
  double value;  // NaN if it is undefined, as the correlation with a constant is.
};

// The job's metrics besides the loss, the most telling first.
std::vector<std::string> MetricNames(const Config& config);
std::vector<Metric> ComputeMetrics(const Config& config, const Scores& scores);

struct Retrieval {
  double precision = 0;
  double recall = 0;
  double f1 = 0;
};

// Statistics of Scores::classes. The macro average is the sum over those divided by `classes`.
Retrieval RetrievalOf(const Scores::ClassCounts& counts);
Retrieval MicroAverage(const Scores& scores);
Retrieval MacroAverage(const Scores& scores, int64_t classes);
double Matthews(const Scores& scores);

// Statistics of Scores::predicted and Scores::actual.
double PearsonCorrelation(const Scores& scores);
double SpearmanCorrelation(const Scores& scores);

}  // namespace shoal

#endif  // COMMON_SCORING_METRICS_H_
