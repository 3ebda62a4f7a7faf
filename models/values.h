#ifndef MODELS_VALUES_H_
#define MODELS_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace shoal {

// How a number is stored.
enum class Element { kFp32, kBf16, kFp16 };

constexpr int64_t BytesOf(Element element) { return element == Element::kFp32 ? 4 : 2; }

// A pointer to numbers whose element is known only at run time. It converts as pointers do.
// Everything is constexpr, which lets CUDA kernels call it.
template <typename Float>
class BasicValues {
 public:
  template <typename T>
  using Pointer = std::conditional_t<std::is_const_v<Float>, const T*, T*>;

  constexpr BasicValues() = default;
  constexpr BasicValues(Pointer<void> data, Element element) : data_(data), element_(element) {}
  // NOLINTBEGIN(google-explicit-constructor)
  constexpr BasicValues(Float* data) : data_(data) {}
  template <typename Other>
    requires std::is_convertible_v<Other*, Float*>
  constexpr BasicValues(BasicValues<Other> other)
      : data_(other.data()), element_(other.element()) {}
  // NOLINTEND(google-explicit-constructor)

  constexpr Pointer<void> data() const { return data_; }
  constexpr Element element() const { return element_; }
  constexpr explicit operator bool() const { return data_ != nullptr; }

  // `T` must be the element's type.
  template <typename T>
  constexpr Pointer<T> as() const {
    return static_cast<Pointer<T>>(data_);
  }
  constexpr Float* floats() const { return as<float>(); }

  constexpr BasicValues operator+(int64_t count) const {
    return {as<std::byte>() + count * BytesOf(element_), element_};
  }

 private:
  Pointer<void> data_ = nullptr;
  Element element_ = Element::kFp32;
};

using Values = BasicValues<float>;
using ConstValues = BasicValues<const float>;

}  // namespace shoal

#endif  // MODELS_VALUES_H_
