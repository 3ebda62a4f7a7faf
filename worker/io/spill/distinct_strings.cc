#include "worker/io/spill/distinct_strings.h"

#include <cstddef>

#include "absl/hash/hash.h"

namespace shoal {

int64_t DistinctStrings::Intern(std::string_view string) {
  int64_t& slot = SlotOf(string);
  if (slot != 0) return slot - 1;
  strings_.push_back(string);
  slot = strings_.size();
  if (2 * strings_.size() > std::ssize(slots_)) {
    slots_ = SpillArray<int64_t>(2 * slots_.size());
    for (int64_t number = 0; number < strings_.size(); ++number) {
      SlotOf(strings_[number]) = number + 1;
    }
  }
  return strings_.size() - 1;
}

int64_t& DistinctStrings::SlotOf(std::string_view string) {
  for (size_t probe = absl::HashOf(string);; ++probe) {
    int64_t& slot = slots_[probe % slots_.size()];
    if (slot == 0 || strings_[slot - 1] == string) return slot;
  }
}

}  // namespace shoal
