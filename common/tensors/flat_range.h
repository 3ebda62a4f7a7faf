#ifndef COMMON_TENSORS_FLAT_RANGE_H_
#define COMMON_TENSORS_FLAT_RANGE_H_

#include <cstdint>

namespace shoal {

// A part of the flat parameter space.
struct FlatRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

}  // namespace shoal

#endif  // COMMON_TENSORS_FLAT_RANGE_H_
