#ifndef WORKER_BACKEND_CONFORMANCE_BERT_STEP_H_
#define WORKER_BACKEND_CONFORMANCE_BERT_STEP_H_

#include <vector>

#include "absl/status/status.h"
#include "common/tensors/precision.h"
#include "models/device.h"
#include "models/encoder/bert_config.h"

namespace shoal::conformance {

// Runs one pass of pre-training, with dropout, over samples of these lengths on both devices. Fails
// if a loss or the gradient of `candidate`, which computes in `precision`, is further from that of
// `reference` than the roundings explain.
absl::Status CompareBertStep(const BertConfig& config, const std::vector<int>& lengths,
                             Device& reference, Device& candidate, Precision precision);

}  // namespace shoal::conformance

#endif  // WORKER_BACKEND_CONFORMANCE_BERT_STEP_H_
