// std::mutex with the annotations by which clang checks ABSL_GUARDED_BY. Use these rather than
// absl::Mutex, which ThreadSanitizer cannot see in the prebuilt Abseil.
#ifndef COMMON_BASE_MUTEX_H_
#define COMMON_BASE_MUTEX_H_

#include <condition_variable>
#include <mutex>

#include "absl/base/thread_annotations.h"

namespace shoal {

class ABSL_LOCKABLE Mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

 private:
  std::scoped_lock<Mutex> lock_;
};

// Waits on a Mutex itself: `while (!ready_) changed_.wait(mutex_);`. The analysis follows such a
// loop, but not a predicate in a lambda.
using CondVar = std::condition_variable_any;

}  // namespace shoal

#endif  // COMMON_BASE_MUTEX_H_
