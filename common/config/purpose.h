#ifndef COMMON_CONFIG_PURPOSE_H_
#define COMMON_CONFIG_PURPOSE_H_

namespace shoal {

// What a job is for. An evaluation and a prediction have no steps: they run `model.pretrained` once
// over the evaluation data, which for a prediction is its input and needs no labels.
enum class Purpose { kTrain, kEvaluate, kPredict };

}  // namespace shoal

#endif  // COMMON_CONFIG_PURPOSE_H_
