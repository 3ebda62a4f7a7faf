#ifndef WORKER_TASKS_IMAGE_IMAGE_QUEUE_H_
#define WORKER_TASKS_IMAGE_IMAGE_QUEUE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/mutex.h"
#include "worker/io/images/image.h"

namespace shoal::image {

// Makes images on threads of its own before they are asked for. Thread-safe.
class ImageQueue {
 public:
  using Key = std::pair<int32_t, int64_t>;  // A sample and an epoch.
  // A maker is called on any thread, and always gives the same image for a key.
  using Maker = std::function<absl::StatusOr<Image>(Key)>;

  // The queue holds at most `capacity` images.
  ImageQueue(Maker make, size_t capacity) : make_(std::move(make)), capacity_(capacity) {}
  ~ImageQueue();

  // Replaces what is expected, in the order in which it will be taken. Starts threads until there
  // are `threads`.
  void Expect(const std::vector<Key>& keys, int threads);

  // Makes the image itself unless a thread has begun it.
  absl::StatusOr<Image> Take(Key key);

 private:
  void Work();

  const Maker make_;
  const size_t capacity_;
  Mutex mutex_;
  CondVar changed_;
  bool ends_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<Key> waiting_ ABSL_GUARDED_BY(mutex_);
  std::map<Key, std::optional<absl::StatusOr<Image>>> begun_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::jthread> threads_;  // The last member, so that the threads end first.
};

}  // namespace shoal::image

#endif  // WORKER_TASKS_IMAGE_IMAGE_QUEUE_H_
