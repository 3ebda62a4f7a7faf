#include "worker/tasks/base/initial_weights.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"

namespace shoal {

absl::Status SetInitialWeights(const WeightsOrigin& origin, Task& task) {
  const Model* const model = task.model.get();
  std::shared_ptr<const PretrainedWeights> pretrained;
  if (origin.folder == nullptr) {
    if (origin.needs_head) {
      return InputError("model.pretrained", "is not set, so there is no trained model");
    }
    task.notes.push_back(absl::StrCat("Weights: random, from seed ", origin.seed));
  } else {
    ASSIGN_OR_RETURN(std::vector<SafetensorsFile> files, OpenWeightFiles(*origin.folder));
    ASSIGN_OR_RETURN(PretrainedWeights matched,
                     PretrainedWeights::Match(std::move(files), model->parameters(), origin.rules));
    if (origin.needs_head && !matched.covers_all()) {
      return InputError(origin.folder->Description(),
                        "has not been trained for this task: it lacks ", matched.DescribeNew(),
                        "; train it first, or give another --model");
    }
    pretrained = std::make_shared<PretrainedWeights>(std::move(matched));
    for (std::string& note : pretrained->Notes(origin.folder->Description())) {
      task.notes.push_back(std::move(note));
    }
    task.revision = origin.folder->commit();
  }
  task.load_initial_weights = [model, pretrained, seed = origin.seed](absl::Span<float> weights) {
    CHECK_EQ(std::ssize(weights), model->parameters().total_size());
    if (!pretrained || !pretrained->covers_all()) model->InitializeWeights(seed, weights);
    return pretrained ? pretrained->Read(weights) : absl::OkStatus();
  };
  return absl::OkStatus();
}

}  // namespace shoal
