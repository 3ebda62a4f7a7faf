#include "common/base/process/memory_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace shoal {
namespace {

std::string DescriptorPath(int number) { return absl::StrCat("/proc/self/fd/", number); }

}  // namespace

absl::StatusOr<FileDescriptor> CreateMemoryFile(std::string_view content) {
  const int number = memfd_create("file", MFD_CLOEXEC);
  if (number < 0) return absl::ErrnoToStatus(errno, "cannot make a file in memory");
  const absl::Cleanup closer = [number] { close(number); };
  ASSIGN_OR_RETURN(FileDescriptor file,
                   FileDescriptor::Open(DescriptorPath(number), O_RDWR, "a file in memory"));
  RETURN_IF_ERROR(file.WriteAt(0, content));
  return file;
}

std::string PathOf(const FileDescriptor& file) { return DescriptorPath(file.number()); }

}  // namespace shoal
