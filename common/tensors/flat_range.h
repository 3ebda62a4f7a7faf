#ifndef COMMON_TENSORS_FLAT_RANGE_H_
#define COMMON_TENSORS_FLAT_RANGE_H_

#include <cstdint>

namespace shoal {

// The elements [begin, end) of the flat parameter space, or of one chunk of it.
struct FlatRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const FlatRange&) const = default;
};

}  // namespace shoal

#endif  // COMMON_TENSORS_FLAT_RANGE_H_
