#ifndef WORKER_TASKS_BASE_WEIGHT_FILES_H_
#define WORKER_TASKS_BASE_WEIGHT_FILES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "common/tensors/safetensors_reader.h"
#include "worker/io/files/model_folder.h"

namespace shoal {

// Opens model.safetensors, or else every shard that model.safetensors.index.json lists.
absl::StatusOr<std::vector<SafetensorsFile>> OpenWeightFiles(ModelFolder& folder);

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_WEIGHT_FILES_H_
