#ifndef COMMON_BASE_SHARED_SEGMENT_H_
#define COMMON_BASE_SHARED_SEGMENT_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/types/span.h"

namespace shoal {

// How another process of the same user and machine finds a segment.
struct SegmentName {
  int32_t pid = 0;
  int32_t descriptor = 0;
  uint64_t token = 0;  // Random, and never 0.
};

// Memory that its owner writes and other processes read. It has no name in any file system, so the
// kernel frees it with its last user however that ends, and its size is sealed, so no reader can be
// made to fault. Pages take up memory once they are touched.
class SharedSegment {
 public:
  // Zeroed and page-aligned. Null if the system refuses.
  static std::shared_ptr<SharedSegment> Create(size_t bytes);
  // Maps it for reading. Null if it is not to be had here.
  static std::shared_ptr<const SharedSegment> Open(const SegmentName& name);

  SharedSegment(const SharedSegment&) = delete;
  SharedSegment& operator=(const SharedSegment&) = delete;
  ~SharedSegment();

  const SegmentName& name() const { return name_; }
  absl::Span<std::byte> bytes() { return bytes_; }
  absl::Span<const std::byte> bytes() const { return bytes_; }

  // Whether the owner has ended or has let go of it.
  bool Orphaned() const;

  // For the owner, on whole pages. The first is quicker than touching them one by one; the second
  // gives them back to the system.
  static void Populate(absl::Span<std::byte> pages);
  static void Discard(absl::Span<std::byte> pages);

 private:
  SharedSegment(const SegmentName& name, absl::Span<std::byte> bytes, bool owned)
      : name_(name), bytes_(bytes), owned_(owned) {}

  SegmentName name_;
  absl::Span<std::byte> bytes_;
  bool owned_;
};

}  // namespace shoal

#endif  // COMMON_BASE_SHARED_SEGMENT_H_
