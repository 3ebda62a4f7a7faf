// The metrics of each task. docs/tasks.md defines them.
#ifndef COMMON_SCORING_METRICS_H_
#define COMMON_SCORING_METRICS_H_

#include <string>
#include <vector>

#include "common/config/config.h"
#include "common/scoring/scores.h"

namespace shoal {

struct Metric {
  std::string name;
  double value;  // NaN if it is undefined, as the correlation with a constant is.
};

// The job's metrics but for the loss, the most telling first. Workers give these as Scores::means:
//
//   classification                         accuracy; with `classes`, of rows
//   image_classification                   those, and top5_accuracy
//   multi_label                            accuracy (all of a row's labels); `classes`, of labels
//   token_classification                   accuracy (of words); `classes`, of entities
//   question_answering                     exact_match, f1
//   pretraining                            masked_lm_loss, accuracy, next_sentence_accuracy
std::vector<std::string> MetricNames(const Config& config);

// In the order of MetricNames.
std::vector<Metric> ComputeMetrics(const Config& config, const Scores& scores);

}  // namespace shoal

#endif  // COMMON_SCORING_METRICS_H_
