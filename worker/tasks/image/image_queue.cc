#include "worker/tasks/image/image_queue.h"

#include <algorithm>
#include <chrono>
#include <new>

namespace shoal::image {
namespace {

// How long Take waits for a thread, which may be stuck in a read, before it does the work itself.
constexpr std::chrono::seconds kPatience(30);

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

}  // namespace shoal::image
