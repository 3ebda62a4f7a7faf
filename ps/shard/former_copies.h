#ifndef PS_SHARD_FORMER_COPIES_H_
#define PS_SHARD_FORMER_COPIES_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/protocol/messages.h"
#include "ps/shard/shard.h"

namespace shoal::ps {

// The copies that a server had in an earlier term. While shards move it keeps them unchanged, so
// that others can fetch from them and the job can go back to them.
struct FormerCopies {
  // Returns the copy that has `version` of a chunk or bucket, or null.
  const Shard* Find(int number, int64_t version) const {
    const auto found = std::ranges::find_if(
        copies, [&](const Shard& copy) { return copy.version() == version && copy.Holds(number); });
    return found == copies.end() ? nullptr : &*found;
  }

  Holding Describe() const {
    Holding holding{placed_term, slot, shards};
    for (const Shard& copy : copies) holding.copies.push_back({copy.version(), copy.summed()});
    return holding;
  }

  uint64_t placed_term = 0;
  int slot = -1;
  int shards = 0;
  std::vector<Shard> copies;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_FORMER_COPIES_H_
