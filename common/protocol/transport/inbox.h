#ifndef COMMON_PROTOCOL_TRANSPORT_INBOX_H_
#define COMMON_PROTOCOL_TRANSPORT_INBOX_H_

#include <sys/eventfd.h>
#include <unistd.h>

#include <utility>
#include <vector>

#include "common/base/mutex.h"
#include "common/protocol/messages.h"

namespace shoal {

// How other threads of the process reach a Network: by waking it, or with messages, which it gets
// all and in order. Thread-safe.
class Inbox {
 public:
  ~Inbox() { close(descriptor_); }

  // Is readable from a Wake or Put until the next Take. Negative if the system has refused one.
  int descriptor() const { return descriptor_; }

  void Wake() { eventfd_write(descriptor(), 1); }

  // Returns false, and keeps nothing, once the inbox is closed.
  bool Put(const Message& message) {
    {
      const MutexLock lock(mutex_);
      if (closed_) return false;
      messages_.push_back(message);
    }
    Wake();
    return true;
  }

  std::vector<Message> Take() {
    eventfd_t count;
    eventfd_read(descriptor(), &count);
    const MutexLock lock(mutex_);
    return std::exchange(messages_, {});
  }

  // Lets go of the messages that were not taken.
  void Close() {
    const MutexLock lock(mutex_);
    closed_ = true;
    messages_.clear();
  }

 private:
  const int descriptor_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  Mutex mutex_;
  std::vector<Message> messages_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_INBOX_H_
