#ifndef MODELS_ARENA_H_
#define MODELS_ARENA_H_

#include <cstddef>
#include <cstdint>

#include "models/values.h"

namespace shoal {

// Cuts a workspace into buffers. An arena over no workspace hands out null pointers and only
// measures, so that one function both sizes a model's workspace and lays it out.
class Arena {
 public:
  static constexpr size_t kAlignment = 256;

  explicit Arena(Dtype dtype, std::byte* workspace = nullptr)
      : dtype_(dtype), workspace_(workspace) {}

  // Returns a [rows, columns] matrix with undefined content.
  template <typename T>
  T* Take(int64_t rows, int64_t columns = 1) {
    std::byte* const start = workspace_ == nullptr ? nullptr : workspace_ + used_;
    used_ += (rows * columns * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
    return reinterpret_cast<T*>(start);
  }

  // Returns such a matrix in the arena's dtype, for activations or their gradients.
  Values TakeValues(int64_t rows, int64_t columns) {
    return {Take<std::byte>(rows, columns * BytesOf(dtype_)), dtype_};
  }

  Dtype dtype() const { return dtype_; }
  size_t used() const { return used_; }

 private:
  Dtype dtype_;
  std::byte* workspace_;
  size_t used_ = 0;
};

}  // namespace shoal

#endif  // MODELS_ARENA_H_
