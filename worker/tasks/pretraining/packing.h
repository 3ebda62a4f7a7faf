#ifndef WORKER_TASKS_PRETRAINING_PACKING_H_
#define WORKER_TASKS_PRETRAINING_PACKING_H_

#include <algorithm>
#include <cstdint>

namespace shoal::pretraining {

// Cuts a corpus's ids into the fewest WINDOWS of at most `room` ids each, as evenly as can be. If
// they are `paired` their number is even, and each has a partner half of the corpus away.
class Packing {
 public:
  // With this much room, and as many ids, each window has at least two ids.
  static constexpr int kMinRoom = 4;

  Packing(int64_t ids, int room, bool paired)
      : group_size_(paired ? 2 : 1),
        groups_((ids + room * group_size_ - 1) / (room * group_size_)),
        shortest_(ids / windows()),
        longer_(ids % windows()) {}

  // A GROUP is a pair, or else a window. Group g has the windows g and, if paired, g + groups().
  int group_size() const { return group_size_; }
  int64_t groups() const { return groups_; }
  int64_t windows() const { return groups_ * group_size_; }

  int64_t Partner(int64_t window) const { return (window + groups_) % windows(); }

  int64_t Begin(int64_t window) const { return window * shortest_ + std::min(window, longer_); }
  int64_t End(int64_t window) const { return Begin(window + 1); }
  int Length(int64_t window) const { return static_cast<int>(End(window) - Begin(window)); }

 private:
  int group_size_;
  int64_t groups_;
  int64_t shortest_;
  int64_t longer_;  // Windows [0, longer_) have one id more than the rest.
};

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_PACKING_H_
