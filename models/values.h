#ifndef MODELS_VALUES_H_
#define MODELS_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace shoal {

// How a number is stored.
enum class Dtype { kFp32, kBf16, kFp16 };

constexpr int64_t BytesOf(Dtype dtype) { return dtype == Dtype::kFp32 ? 4 : 2; }

// A pointer to numbers whose dtype is known only at run time. It converts as pointers do.
// Everything is constexpr, which lets CUDA kernels call it.
template <typename Float>
class BasicValues {
 public:
  template <typename T>
  using Pointer = std::conditional_t<std::is_const_v<Float>, const T*, T*>;

  constexpr BasicValues() = default;
  constexpr BasicValues(Pointer<void> data, Dtype dtype) : data_(data), dtype_(dtype) {}
  // NOLINTBEGIN(google-explicit-constructor)
  constexpr BasicValues(Float* data) : data_(data) {}
  template <typename Other>
    requires std::is_convertible_v<Other*, Float*>
  constexpr BasicValues(BasicValues<Other> other) : data_(other.data()), dtype_(other.dtype()) {}
  // NOLINTEND(google-explicit-constructor)

  constexpr Pointer<void> data() const { return data_; }
  constexpr Dtype dtype() const { return dtype_; }
  constexpr explicit operator bool() const { return data_ != nullptr; }

  // `T` must be the dtype's C++ type.
  template <typename T>
  constexpr Pointer<T> as() const {
    return static_cast<Pointer<T>>(data_);
  }
  constexpr Float* floats() const { return as<float>(); }

  constexpr BasicValues operator+(int64_t count) const {
    return {as<std::byte>() + count * BytesOf(dtype_), dtype_};
  }

 private:
  Pointer<void> data_ = nullptr;
  Dtype dtype_ = Dtype::kFp32;
};

using Values = BasicValues<float>;
using ConstValues = BasicValues<const float>;

}  // namespace shoal

#endif  // MODELS_VALUES_H_
