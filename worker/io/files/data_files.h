#ifndef WORKER_IO_FILES_DATA_FILES_H_
#define WORKER_IO_FILES_DATA_FILES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal {

// Whether a file of this name is a hidden file, a backup, a README or a licence.
bool IsClutter(std::string_view file_name);

// Lists the files that a path, a glob or a folder stands for: at least one, in byte order. A folder
// gives those directly in it, without clutter, and must have no subfolder. Errors begin
// with `place`.
absl::StatusOr<std::vector<std::string>> ListDataFiles(const std::string& pattern,
                                                       std::string_view place);

enum class DataKey { kTrain, kEval };

// Lists the files of text data that `key` names, as above. But a folder that `save_to_disk` wrote,
// or one of Parquet or Arrow files, gives those of the right split, as ListDatasetFolder says.
// Fails if both keys name one such folder and it has no splits, since the user then expects some.
absl::StatusOr<std::vector<std::string>> ListDataFiles(const Config& config, DataKey key);

// Returns the file, glob or folder that `key` names.
inline const std::string& DataPattern(const Config& config, DataKey key) {
  return key == DataKey::kTrain ? config.data.train : config.data.eval;
}

// Returns the title of a note about the evaluation data.
inline std::string_view EvalTitle(const Config& config) {
  if (config.purpose == Purpose::kPredict) return "Input";
  return config.data.eval_fraction ? "Evaluation data (held out)" : "Evaluation data";
}

}  // namespace shoal

#endif  // WORKER_IO_FILES_DATA_FILES_H_
