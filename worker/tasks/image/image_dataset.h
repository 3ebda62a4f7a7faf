#ifndef WORKER_TASKS_IMAGE_IMAGE_DATASET_H_
#define WORKER_TASKS_IMAGE_IMAGE_DATASET_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "worker/engine/dataset.h"
#include "worker/io/images/image_store.h"
#include "worker/io/images/image_transform.h"
#include "worker/tasks/image/image_queue.h"

namespace shoal::image {

class ImageDataset final : public Dataset {
 public:
  // `labels` has a class for each image. `reads_ahead` is for images that need decoding or
  // resampling; without it no threads are started.
  ImageDataset(std::shared_ptr<const ImageStore> store, std::vector<int32_t> labels,
               ImageTransform transform, bool reads_ahead);

  int64_t size() const override { return std::ssize(labels_); }
  int Tokens(int32_t /*sample*/, int64_t /*epoch*/) const override { return 1; }
  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override;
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
