#ifndef WORKER_IO_SPILL_SPILL_ARRAY_H_
#define WORKER_IO_SPILL_SPILL_ARRAY_H_

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "absl/types/span.h"
#include "worker/io/spill/spill_buffer.h"
#include "worker/io/spill/spill_space.h"

namespace shoal {

// A vector for whatever grows with a data set. Once it is large it lies in a mapped temporary
// file, whose pages the system can write out and drop, and so takes none of the process's own
// memory. It then holds a file descriptor, so a program has a few large arrays and not many.
// As with std::vector, growing invalidates pointers, and threads may share a const array.
template <typename T>
class SpillArray {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using const_iterator = const T*;

  SpillArray() : SpillArray(SpillSpace::OfProcess()) {}
  explicit SpillArray(SpillSpace& space) : buffer_(space) {}
  explicit SpillArray(size_t size) : SpillArray() { resize(size); }
  SpillArray(std::initializer_list<T> values) : SpillArray() { append(values); }

  SpillArray(const SpillArray& other) : SpillArray() { append(other); }
  SpillArray(SpillArray&& other) noexcept
      : buffer_(std::move(other.buffer_)), size_(std::exchange(other.size_, 0)) {}
  SpillArray& operator=(SpillArray other) noexcept {
    buffer_ = std::move(other.buffer_);
    size_ = other.size_;
    return *this;
  }
  ~SpillArray() = default;

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool on_disk() const { return buffer_.on_disk(); }

  T* data() { return static_cast<T*>(buffer_.data()); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  T& operator[](size_t index) { return data()[index]; }

  const T* data() const { return static_cast<const T*>(buffer_.data()); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  const T& operator[](size_t index) const { return data()[index]; }
  const T& back() const { return data()[size_ - 1]; }

  // Returns the values from `first` up to `last`.
  absl::Span<const T> Slice(size_t first, size_t last) const {
    return {data() + first, last - first};
  }

  void push_back(T value) { *Extend(1) = value; }

  // `values` must not lie in this array.
  void append(absl::Span<const T> values) { std::ranges::copy(values, Extend(values.size())); }

  void resize(size_t size) {
    if (const size_t added = size - std::min(size, size_); added > 0) {
      std::fill_n(Extend(added), added, T());
    }
    size_ = size;
  }

 private:
  // Adds `count` values that are not yet set, and returns the first.
  T* Extend(size_t count) {
    const size_t bytes = (size_ + count) * sizeof(T);
    if (bytes > buffer_.capacity()) buffer_.Grow(bytes);
    return data() + std::exchange(size_, size_ + count);
  }

  SpillBuffer buffer_;
  size_t size_ = 0;
};

// Sorts `values`, and keeps one of each.
template <typename T>
void SortDistinct(SpillArray<T>& values) {
  std::sort(values.begin(), values.end());
  values.resize(std::unique(values.begin(), values.end()) - values.begin());
}

}  // namespace shoal

#endif  // WORKER_IO_SPILL_SPILL_ARRAY_H_
