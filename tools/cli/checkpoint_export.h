// Makes a model's folder from a checkpoint, for `shoal export` and for scoring an unfinished run.
#ifndef TOOLS_CLI_CHECKPOINT_EXPORT_H_
#define TOOLS_CLI_CHECKPOINT_EXPORT_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "ps/checkpoint/index.h"

namespace shoal::cli {

// `source` is a run's folder, whose job may be running, or the folder of one checkpoint. `step` 0
// stands for the newest whole checkpoint. No file in `output` is replaced. Returns the index of the
// checkpoint that was exported.
absl::StatusOr<ps::Index> ExportCheckpoint(const std::string& source, int64_t step,
                                           const std::string& output);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_CHECKPOINT_EXPORT_H_
