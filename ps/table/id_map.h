#ifndef PS_TABLE_ID_MAP_H_
#define PS_TABLE_ID_MAP_H_

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "ps/table/page_heap.h"

namespace shoal::ps {

// An id that is aligned to four bytes, so that a map's entry takes 12 rather than 16.
class PackedId {
 public:
  explicit PackedId(int64_t id) : halves_(std::bit_cast<Halves>(id)) {}

  int64_t value() const { return std::bit_cast<int64_t>(halves_); }

  bool operator==(PackedId other) const { return value() == other.value(); }
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, PackedId id) {
    return Hash::combine(std::move(hash), id.value());
  }

 private:
  using Halves = std::array<uint32_t, 2>;
  Halves halves_;
};

// Gives each id a number, by which its owner finds the id's values.
using IdMap = absl::flat_hash_map<PackedId, uint32_t, absl::Hash<PackedId>, std::equal_to<>,
                                  HeapAllocator<std::pair<const PackedId, uint32_t>>>;
static_assert(sizeof(IdMap::value_type) == 12);

}  // namespace shoal::ps

#endif  // PS_TABLE_ID_MAP_H_
