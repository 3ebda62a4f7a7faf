#ifndef PS_RUN_EVALUATION_H_
#define PS_RUN_EVALUATION_H_

#include <nlohmann/json.hpp>
#include <string>

#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "common/scoring/confusion.h"
#include "common/scoring/scores.h"
#include "common/scoring/tally.h"

namespace shoal::ps {

// An evaluation as the run's files give it: `samples`, `loss`, and then the task's metrics.
// Where workers evaluate by a callback, it is whatever that returned.
using Evaluation = nlohmann::ordered_json;

Evaluation MakeEvaluation(const Config& config, const Manifest& manifest, const Tally& tally,
                          const Scores& scores);

// The text of eval.json: `evaluation`, which is not empty, and then the matrix if there is one.
std::string EvaluationFileText(const Evaluation& evaluation, const ConfusionMatrix& confusion);

// One line with the most telling metrics, the job's best_metric and the loss.
std::string Describe(const Config& config, const Manifest& manifest, const Evaluation& evaluation);

}  // namespace shoal::ps

#endif  // PS_RUN_EVALUATION_H_
