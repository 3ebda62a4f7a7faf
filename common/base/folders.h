// Lists, syncs and tidies folders.
#ifndef COMMON_BASE_FOLDERS_H_
#define COMMON_BASE_FOLDERS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shoal {

// The names in `folder`, sorted. An absent folder has none; one that cannot be read is an error.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder);

// The numbers N above 0 for which `folder` has an entry step-N, from the highest down.
absl::StatusOr<std::vector<int64_t>> ListSteps(const std::string& folder);

// Makes a file's content, or a folder's entries, outlast a power cut.
absl::Status SyncPath(const std::string& path);

// Makes a new hidden folder within `parent`, to be filled and then given to PublishFolder. Removes
// those that earlier calls made there, so `parent` must have one writer.
absl::StatusOr<std::string> MakeStagingFolder(const std::string& parent);

// Puts `staging` in the place of `path`, durably. A crash leaves no part of a folder there.
absl::Status PublishFolder(const std::string& staging, const std::string& path);

// Removes a folder, if it can, so that a crash leaves no part of it under its name.
void RetireFolder(const std::string& path);

// Removes what AtomicFile left beside `path` in a process that was killed.
void RemovePartialFiles(const std::string& path);

}  // namespace shoal

#endif  // COMMON_BASE_FOLDERS_H_
