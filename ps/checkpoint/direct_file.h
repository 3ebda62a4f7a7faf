#ifndef PS_CHECKPOINT_DIRECT_FILE_H_
#define PS_CHECKPOINT_DIRECT_FILE_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/base/file_descriptor.h"
#include "ps/checkpoint/bulk_file.h"

namespace shoal::ps {

// Direct transfers need offsets, sizes and addresses that are multiples of this.
inline constexpr int64_t kDirectPageBytes = 4096;

// Returns uninitialised memory that direct transfers can use in place.
std::shared_ptr<char[]> AllocatePages(int64_t bytes);

// A file whose large transfers pass the page cache by, since filling its fresh pages costs twenty
// times the processor time. Any range will do: its whole pages move directly, and its ends through
// the cache, as everything does on a file system that refuses O_DIRECT. Not thread-safe.
class DirectFile {
 public:
  explicit DirectFile(FileDescriptor file);

  absl::Status WriteAt(int64_t offset, std::string_view bytes);
  absl::Status ReadAt(int64_t offset, absl::Span<char> bytes);

  // Between calls the descriptor is an ordinary one.
  const FileDescriptor& descriptor() const { return file_.descriptor(); }

 private:
  // Calls `cached` and `direct` with the offset and the size of each part of a range.
  template <typename Cached, typename Direct>
  absl::Status Transfer(int64_t offset, int64_t bytes, Cached cached, Direct direct);
  char* AlignedBuffer();

  BulkFile file_;
  bool refuses_direct_ = false;
  std::shared_ptr<char[]> aligned_buffer_;  // Stands in for memory that is not aligned.
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_DIRECT_FILE_H_
