// The parts of a Hugging Face config.json that every model type has.
#ifndef WORKER_TASKS_BASE_MODEL_CONFIG_H_
#define WORKER_TASKS_BASE_MODEL_CONFIG_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/io/files/json_file.h"

namespace shoal {

// This ends the refusal of a model that Shoal has not built in.
inline constexpr std::string_view kOtherModelsAdvice =
    "; any other model trains on Shoal through transformers' Trainer: see docs/trainer.md";

struct ModelConfigFile {
  std::string path;  // Empty if the model has none.
  Json fields = Json::object();
};

// Reads a config.json, and refuses one that declares a model type other than `model_type`.
absl::StatusOr<ModelConfigFile> ReadModelConfig(const std::string& path,
                                                std::string_view model_type);

// The text of an export's config.json: `fields`, with the class names if there are any.
std::string ClassifierConfigText(Json fields, const std::vector<std::string>& class_names,
                                 std::string_view problem_type = "single_label_classification");

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_MODEL_CONFIG_H_
