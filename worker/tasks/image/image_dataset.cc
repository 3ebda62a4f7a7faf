#include "worker/tasks/image/image_dataset.h"

#include <algorithm>
#include <utility>

#include "common/base/status_macros.h"
#include "worker/io/files/fingerprint.h"

namespace shoal::image {
namespace {

constexpr int64_t kReadAheadBytes = 256 << 20;

}  // namespace

ImageDataset::ImageDataset(std::shared_ptr<const ImageStore> store, std::vector<int32_t> labels,
                           ImageTransform transform, bool reads_ahead)
    : store_(std::move(store)), labels_(std::move(labels)), transform_(std::move(transform)) {
  if (!reads_ahead) return;
  queue_ = std::make_unique<ImageQueue>([this](ImageQueue::Key key) { return Make(key); },
                                        kReadAheadBytes / transform_.shape.bytes());
}

absl::StatusOr<Image> ImageDataset::Make(ImageQueue::Key key) const {
  ASSIGN_OR_RETURN(Image image, store_->Read(key.first));
  return transform_.Apply(std::move(image), key.first, key.second);
}

void ImageDataset::ReadAhead(absl::Span<const SampleRun> coming, int threads) const {
  if (queue_ == nullptr) return;
  std::vector<ImageQueue::Key> keys;
  for (const auto& [samples, epoch] : coming) {
    for (const int32_t sample : samples) keys.emplace_back(sample, epoch);
  }
  queue_->Expect(keys, threads);
}

void ImageDataset::Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const {
  batch.samples.assign(samples.begin(), samples.end());
  batch.labels.clear();
  batch.values.clear();
  batch.target_tokens.clear();
  batch.next_sentence.clear();
  batch.offsets.clear();
  batch.token_ids.clear();
  batch.token_types.clear();
  batch.pixels.resize(samples.size() * transform_.shape.bytes());
  batch.pixel_scale = transform_.Scale();
  char* next = reinterpret_cast<char*>(batch.pixels.data());
  for (const int32_t sample : samples) {
    batch.labels.push_back(labels_[sample]);
    const absl::StatusOr<Image> image =
        queue_ ? queue_->Take({sample, epoch}) : Make({sample, epoch});
    batch.failure = image.status();
    if (!image.ok()) return;
    next = std::ranges::copy(image->pixels, next).out;
  }
}

uint64_t ImageDataset::Fingerprint() const {
  return FingerprintAfter(store_->Fingerprint(), labels_);
}

}  // namespace shoal::image
