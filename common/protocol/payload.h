#ifndef COMMON_PROTOCOL_PAYLOAD_H_
#define COMMON_PROTOCOL_PAYLOAD_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/types/span.h"

namespace shoal {

class SharedSegment;

// The bulk bytes of a message, shared rather than copied. They are aligned for the numbers they
// hold, and their process does not change them while a Payload of its own refers to them: see
// IsLent. Another process that reads them in shared memory holds no such Payload. It is kept safe
// either by a stamp, or by the sender's waiting for its answer.
class Payload {
 public:
  // Where bytes lie in shared memory, if they do. The payload's owner keeps both pointers good.
  struct Home {
    const SharedSegment* segment = nullptr;
    // The stamp lies in the segment, and changes before the bytes do. It may be null.
    const std::atomic<uint64_t>* stamp = nullptr;
    uint64_t stamp_value = 0;
  };

  Payload() = default;

  // `owner` keeps `values` alive. The last reference may be dropped on any thread.
  template <typename T>
  Payload(const std::shared_ptr<const void>& owner, absl::Span<const T> values)
      : data_(owner, values.data()), size_(values.size() * sizeof(T)) {}
  template <typename T>
  Payload(const std::shared_ptr<const void>& owner, absl::Span<const T> values, const Home& home)
      : data_(owner, values.data()), size_(values.size() * sizeof(T)), home_(home) {}

  size_t size() const { return size_; }
  std::string_view bytes() const { return {static_cast<const char*>(data_.get()), size_}; }
  const Home& home() const { return home_; }

  template <typename T>
  absl::Span<const T> As() const {
    return {static_cast<const T*>(data_.get()), size_ / sizeof(T)};
  }

  // Whether all that has been read of the bytes so far is what was sent.
  bool Intact() const {
    if (home_.stamp == nullptr) return true;
    __sync_synchronize();  // ThreadSanitizer refuses std::atomic_thread_fence.
    return *home_.stamp == home_.stamp_value;
  }

 private:
  std::shared_ptr<const void> data_;
  size_t size_ = 0;
  Home home_;
};

// Whether a Payload still refers to what `owner` keeps alive. If not, its holder may write again.
template <typename T>
bool IsLent(const std::shared_ptr<T>& owner) {
  // Counting through a copy orders this thread's writes after the last borrower's reads.
  return std::shared_ptr<T>(owner).use_count() > 2;
}

}  // namespace shoal

#endif  // COMMON_PROTOCOL_PAYLOAD_H_
