#ifndef WORKER_IO_SPILL_INDEX_ITERATOR_H_
#define WORKER_IO_SPILL_INDEX_ITERATOR_H_

#include <cstdint>

namespace shoal {

// Lets a range-based `for` walk a list whose operator[] makes each item anew.
template <typename List>
struct IndexIterator {
  const List* list;
  int64_t index;

  auto operator*() const { return (*list)[index]; }
  void operator++() { ++index; }
  bool operator==(const IndexIterator&) const = default;
};

}  // namespace shoal

#endif  // WORKER_IO_SPILL_INDEX_ITERATOR_H_
