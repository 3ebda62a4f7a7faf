// Folders of Parquet and Arrow files, as `save_to_disk` and the Hugging Face Hub lay them out.
#ifndef WORKER_IO_FILES_DATASET_FOLDER_H_
#define WORKER_IO_FILES_DATASET_FOLDER_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal {

// Whether the name ends as those of Parquet and Arrow files do.
bool IsNamedColumnar(std::string_view path);

// Lists, in order, the files that `folder` holds for `use`, or none if it is no such folder.
// Of several splits, training takes `train`, and evaluation takes `validation` or else `test`.
// Fails, with a list of the splits, if none is the obvious one, and if a shard is missing. Errors
// begin with `place` or with the file at fault.
absl::StatusOr<std::vector<std::string>> ListDatasetFolder(const std::string& folder, Purpose use,
                                                           std::string_view place);

}  // namespace shoal

#endif  // WORKER_IO_FILES_DATASET_FOLDER_H_
