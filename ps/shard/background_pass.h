#ifndef PS_SHARD_BACKGROUND_PASS_H_
#define PS_SHARD_BACKGROUND_PASS_H_

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "common/base/mutex.h"

namespace shoal::ps {

// Visits each number below a count once, in rising order and on threads of its own, while its owner
// does other things. Whoever needs one visit's result waits only for that visit.
class BackgroundPass {
 public:
  // `held` is let go when the last visit has ended. With no threads, visits happen only in Await.
  BackgroundPass(int count, int threads, std::function<void(int)> visit,
                 std::shared_ptr<void> held = nullptr);

  // Waits for the visits that have begun, and leaves out the others.
  ~BackgroundPass() { next_ = static_cast<int>(visits_.size()); }

  // Returns once `number` has been visited, which the caller does itself if no thread has begun to.
  // A visit may throw std::bad_alloc if it has changed nothing. It is then repeated here, so that
  // the exception reaches the caller. Any thread may call Await.
  void Await(int number);

 private:
  struct Visit {
    std::atomic<bool> begun = false;
    Mutex mutex;
    bool done ABSL_GUARDED_BY(mutex) = false;
  };

  void Work();

  std::function<void(int)> visit_;
  std::shared_ptr<void> held_;
  std::vector<Visit> visits_;
  std::atomic<int> next_ = 0;
  std::atomic<int> remaining_;
  std::vector<std::jthread> threads_;  // The threads are last, so that they are joined first.
};

}  // namespace shoal::ps

#endif  // PS_SHARD_BACKGROUND_PASS_H_
