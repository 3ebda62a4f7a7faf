// Finds the pointers among a kernel's arguments, those inside structs too. Ordinary host memory
// cannot be made to fault for a kernel, so this is how a host pointer is caught.
#ifndef TESTS_CUDA_EMULATOR_POINTER_ARGUMENTS_H_
#define TESTS_CUDA_EMULATOR_POINTER_ARGUMENTS_H_

#include <cstddef>
#include <type_traits>
#include <vector>

#include "models/values.h"
#include "tests/cuda_emulator/grid.h"

namespace shoal::emulator {

template <typename T>
void FindPointers(const T& value, std::vector<PointerArgument>& pointers);

// Walks a struct's bytes. Initialising a struct from readers converts one to each field's type in
// turn, which is the only way that C++20 has of naming those types.
struct FieldReader {
  const std::byte* bytes;
  size_t* offset;
  std::vector<PointerArgument>* pointers;

  template <typename Field>
  operator Field() const {  // NOLINT(google-explicit-constructor)
    *offset = (*offset + alignof(Field) - 1) / alignof(Field) * alignof(Field);
    const Field& field = *reinterpret_cast<const Field*>(bytes + *offset);
    *offset += sizeof(Field);  // NOLINT(bugprone-sizeof-expression): it may be a pointer.
    FindPointers(field, *pointers);
    return field;
  }
};

template <typename Struct, typename... Readers>
void ReadFields(FieldReader next, Readers... readers) {
  if constexpr (requires { Struct{readers..., next}; }) {
    ReadFields<Struct>(next, readers..., next);
  } else {
    [[maybe_unused]] const Struct copy{readers...};
  }
}

template <typename T>
void FindPointers(const T& value, std::vector<PointerArgument>& pointers) {
  if constexpr (std::is_pointer_v<T>) {
    pointers.push_back({value, alignof(std::remove_pointer_t<T>)});
  } else if constexpr (std::is_same_v<T, Values> || std::is_same_v<T, ConstValues>) {
    pointers.push_back({value.data(), static_cast<size_t>(shoal::BytesOf(value.dtype()))});
  } else if constexpr (std::is_class_v<T> && alignof(T) >= alignof(void*)) {
    static_assert(std::is_aggregate_v<T>, "a kernel's argument must be a plain struct");
    size_t offset = 0;
    ReadFields<T>({reinterpret_cast<const std::byte*>(&value), &offset, &pointers});
  }
}

}  // namespace shoal::emulator

#endif  // TESTS_CUDA_EMULATOR_POINTER_ARGUMENTS_H_
