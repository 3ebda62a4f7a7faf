#ifndef MODELS_VISION_MAP_HEAP_H_
#define MODELS_VISION_MAP_HEAP_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace shoal::vision {

// Hands out ranges of a space that has no end, always the lowest that is free, and notes how far
// it got.
class MapHeap {
 public:
  // Keeps ranges of 16-bit numbers aligned as an Arena's are.
  static constexpr int64_t kGranule = 128;

  // Takes a range of `size` elements, and returns where it begins.
  int64_t Take(int64_t size) {
    size = (size + kGranule - 1) / kGranule * kGranule;
    int64_t begin = 0;
    auto next = taken_.begin();
    for (; next != taken_.end() && next->begin - begin < size; ++next) begin = next->end;
    taken_.insert(next, {begin, begin + size});
    peak_ = std::max(peak_, begin + size);
    return begin;
  }

  void Free(int64_t begin) { taken_.erase(std::ranges::find(taken_, begin, &Block::begin)); }

  int64_t peak() const { return peak_; }

 private:
  struct Block {
    int64_t begin;
    int64_t end;
  };

  std::vector<Block> taken_;  // In ascending order.
  int64_t peak_ = 0;
};

}  // namespace shoal::vision

#endif  // MODELS_VISION_MAP_HEAP_H_
