#include "worker/tasks/image/image_queue.h"

#include <algorithm>
#include <new>

namespace shoal::image {
namespace {

// How long Take waits for a thread, which may be stuck in a read, before it does the work itself.
constexpr absl::Duration kPatience = absl::Seconds(30);

}  // namespace

ImageQueue::~ImageQueue() {
  const absl::MutexLock lock(mutex_);
  ends_ = true;
}

void ImageQueue::Expect(const std::vector<Key>& keys, int threads) {
  const absl::MutexLock lock(mutex_);
  auto earlier = std::exchange(begun_, {});
  waiting_.clear();
  for (const Key& key : keys) {
    if (!begun_.insert(earlier.extract(key)).inserted) waiting_.push_back(key);
  }
  while (std::ssize(threads_) < threads) threads_.emplace_back([this] { Work(); });
}

absl::StatusOr<Image> ImageQueue::Take(Key key) {
  {
    const absl::MutexLock lock(mutex_);
    const auto is_not_being_made = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
      const auto found = begun_.find(key);
      return found == begun_.end() || found->second.has_value();
    };
    mutex_.AwaitWithTimeout(absl::Condition(&is_not_being_made), kPatience);
    if (auto made = begun_.extract(key); made && made.mapped()) return *std::move(made.mapped());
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
      const absl::MutexLock lock(mutex_, absl::Condition(this, &ImageQueue::HasWorkOrEnds));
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
    const absl::MutexLock lock(mutex_);
    if (const auto found = begun_.find(key); found != begun_.end()) {
      found->second = std::move(image);
    }
  }
}

}  // namespace shoal::image
