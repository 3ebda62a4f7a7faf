#include "worker/tasks/image/image_dataset.h"

#include <algorithm>
#include <chrono>
#include <new>

#include "common/base/status_macros.h"
#include "worker/io/files/fingerprint.h"

namespace shoal::image {
namespace {

// How long Take waits for a thread, which may be stuck in a read, before it does the work itself.
constexpr std::chrono::seconds kPatience(30);

constexpr int64_t kReadAheadBytes = 256 << 20;

}  // namespace

ImageQueue::~ImageQueue() {
  const MutexLock lock(mutex_);
  ends_ = true;
  changed_.notify_all();
}

void ImageQueue::Expect(const std::vector<Key>& keys, int threads) {
  const MutexLock lock(mutex_);
  auto earlier = std::exchange(begun_, {});
  waiting_.clear();
  for (const Key& key : keys) {
    if (!begun_.insert(earlier.extract(key)).inserted) waiting_.push_back(key);
  }
  changed_.notify_all();
  while (std::ssize(threads_) < threads) threads_.emplace_back([this] { Work(); });
}

absl::StatusOr<Image> ImageQueue::Take(Key key) {
  {
    const MutexLock lock(mutex_);
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (begun_.contains(key) && !begun_[key]) {
      if (changed_.wait_until(mutex_, deadline) == std::cv_status::timeout) break;
    }
    auto made = begun_.extract(key);
    if (made) changed_.notify_all();  // A thread may wait for room.
    if (made && made.mapped()) return *std::move(made.mapped());
    if (const auto place = std::ranges::find(waiting_, key); place != waiting_.end()) {
      waiting_.erase(place);
    }
  }
  return make_(key);
}

void ImageQueue::Work() {
  while (true) {
    Key key;
    {
      const MutexLock lock(mutex_);
      while (!ends_ && (waiting_.empty() || begun_.size() >= capacity_)) changed_.wait(mutex_);
      if (ends_) return;
      key = waiting_.front();
      waiting_.pop_front();
      begun_[key];
    }
    absl::StatusOr<Image> image;
    try {
      image = make_(key);
    } catch (const std::bad_alloc&) {
      image = absl::InternalError("out of memory while decoding an image");
    }
    const MutexLock lock(mutex_);
    if (const auto found = begun_.find(key); found != begun_.end()) {
      found->second = std::move(image);
      changed_.notify_all();
    }
  }
}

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

void ImageDataset::FillLabels(absl::Span<const int32_t> samples, Batch& batch) const {
  batch.failure = absl::OkStatus();
  batch.labels.clear();
  for (const int32_t sample : samples) batch.labels.push_back(labels_[sample]);
}

void ImageDataset::Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const {
  batch.samples.assign(samples.begin(), samples.end());
  FillLabels(samples, batch);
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
