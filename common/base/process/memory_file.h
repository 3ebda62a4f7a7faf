#ifndef COMMON_BASE_PROCESS_MEMORY_FILE_H_
#define COMMON_BASE_PROCESS_MEMORY_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/base/file_descriptor.h"

namespace shoal {

// A file that has no name and takes no room on any disk. It lasts as long as it is open.
absl::StatusOr<FileDescriptor> CreateMemoryFile(std::string_view content);

// The path by which this process, or a child that has inherited `file`, opens it again.
std::string PathOf(const FileDescriptor& file);

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_MEMORY_FILE_H_
