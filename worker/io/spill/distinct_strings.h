#ifndef WORKER_IO_SPILL_DISTINCT_STRINGS_H_
#define WORKER_IO_SPILL_DISTINCT_STRINGS_H_

#include <cstdint>
#include <string_view>
#include <utility>

#include "worker/io/spill/spill_array.h"
#include "worker/io/spill/spill_strings.h"

namespace shoal {

// Numbers strings in the order in which they first come, with a hash table in a SpillArray.
class DistinctStrings {
 public:
  // Returns the number of `string`, which is added if it is new.
  int64_t Intern(std::string_view string);

  SpillStrings TakeStrings() && { return std::move(strings_); }

 private:
  // Returns the slot that has `string`, or else the free one where it belongs.
  int64_t& SlotOf(std::string_view string);

  SpillStrings strings_;
  // A slot has a string's number plus one, or 0 if it is free. At least half of them are free.
  SpillArray<int64_t> slots_ = {0, 0};
};

}  // namespace shoal

#endif  // WORKER_IO_SPILL_DISTINCT_STRINGS_H_
