#ifndef WORKER_TASKS_IMAGE_IMAGE_DATASET_H_
#define WORKER_TASKS_IMAGE_IMAGE_DATASET_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/mutex.h"
#include "worker/engine/dataset.h"
#include "worker/io/images/image.h"
#include "worker/io/images/image_store.h"
#include "worker/io/images/image_transform.h"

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

class ImageDataset final : public Dataset {
 public:
  // `labels` has a class for each image. `reads_ahead` is for images that need decoding or
  // resampling; without it no threads are started.
  ImageDataset(std::shared_ptr<const ImageStore> store, std::vector<int32_t> labels,
               ImageTransform transform, bool reads_ahead);

  int64_t size() const override { return std::ssize(labels_); }
  int Tokens(int32_t /*sample*/, int64_t /*epoch*/) const override { return 1; }
  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override;
  void FillLabels(absl::Span<const int32_t> samples, Batch& batch) const override;
  void ReadAhead(absl::Span<const SampleRun> coming, int threads) const override;
  uint64_t Fingerprint() const override;

 private:
  absl::StatusOr<Image> Make(ImageQueue::Key key) const;

  std::shared_ptr<const ImageStore> store_;
  std::vector<int32_t> labels_;
  ImageTransform transform_;
  // The queue may be null. It is the last member, because its threads read the others.
  std::unique_ptr<ImageQueue> queue_;
};

}  // namespace shoal::image

#endif  // WORKER_TASKS_IMAGE_IMAGE_DATASET_H_
