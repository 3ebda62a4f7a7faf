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
  // Returns zeroed, page-aligned memory, or null if the system refuses.
  static std::shared_ptr<SharedSegment> Create(size_t bytes);
  // Maps another process's segment for reading. Returns null if this process cannot reach it.
  static std::shared_ptr<const SharedSegment> Open(const SegmentName& name);

  SharedSegment(const SharedSegment&) = delete;
  SharedSegment& operator=(const SharedSegment&) = delete;
  ~SharedSegment();

  const SegmentName& name() const { return name_; }
  absl::Span<std::byte> bytes() { return bytes_; }
  absl::Span<const std::byte> bytes() const { return bytes_; }

  // Whether the owner has ended or has closed the segment.
  bool Orphaned() const;

  // The owner calls Populate to fault in whole pages, which is quicker than touching them one by
  // one, and Discard to give them back to the system.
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
