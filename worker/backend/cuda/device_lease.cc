#include "worker/backend/cuda/device_lease.h"

#include <algorithm>
#include <type_traits>

#include "common/base/status_macros.h"
#include "worker/backend/cuda/buckets.h"
#include "worker/backend/cuda/kernels/kernels.h"

namespace shoal::cuda {
namespace {

// Returns the shortest range that covers both.
FlatRange Cover(FlatRange a, FlatRange b) {
  if (a.size() == 0 || b.size() == 0) return a.size() == 0 ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

}  // namespace

absl::Status DeviceLease::Open(DeviceGroup& group, int64_t count, FlatRange summed) {
  count_ = count;
  summed_ = summed;
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    // The group's buffers are constant only to the passes.
    weights_.push_back(const_cast<float*>(group.weights(gpu)));
    gradients_.push_back(group.gradient(gpu));
    GpuState& state = gpus_.emplace_back();
    state.rounded = Values(const_cast<void*>(group.rounded_weights(gpu)), group.dtype());
    Stream& stream = streams_.compute(gpu);
    for (int bucket = 0; bucket < kBuckets; ++bucket) {
      ASSIGN_OR_RETURN(state.arrived[bucket], stream.MakeEvent());
      ASSIGN_OR_RETURN(state.written[bucket], stream.MakeEvent());
    }
    ASSIGN_OR_RETURN(state.read, stream.MakeEvent());
  }
  return absl::OkStatus();
}

Payload DeviceLease::LendGradient() const {
  return gradient_ == nullptr ? Payload() : AsPayload(gradient_, *gradient_);
}

FlatRange DeviceLease::BeginOnHost(FlatRange changed) {
  TakeBackGradient();
  last_was_active_ = false;
  return Cover(changed, std::exchange(missed_by_host_, {}));
}

void DeviceLease::TakeBackGradient() {
  if (gradient_ == nullptr) return;
  const std::shared_ptr<LentGradient> gradient = std::exchange(gradient_, nullptr);
  const MutexLock lock(gradient->mutex);
  gradient->taken_back = true;
  for (int gpu = 0; gpu < streams_.size(); ++gpu) streams_.compute(gpu).QueueWait(gpus_[gpu].read);
}

void DeviceLease::Begin(FlatRange changed) {
  TakeBackGradient();
  missed_by_host_ = Cover(missed_by_host_, changed);
  // A lease from the host may have left out weights that it did not read.
  if (!std::exchange(last_was_active_, true)) changed = {0, count_};
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    streams_.transfer(gpu).QueueWait(LentBy(gpu).written);
    gpus_[gpu].awaited = 0;
    gpus_[gpu].first_released = kBuckets;
  }
  for (int bucket = 0; bucket < kBuckets; ++bucket) {
    if (Overlap(Bucket(bucket), changed).size() > 0) SendWeights(Bucket(bucket));
    for (int gpu = 0; gpu < streams_.size(); ++gpu) {
      streams_.transfer(gpu).RecordEvent(gpus_[gpu].arrived[bucket]);
    }
  }
}

const float* DeviceLease::weights(int gpu) const {
  return streams_.size() == 1 ? LentBy(gpu).values : weights_[gpu];
}

void DeviceLease::Await(int gpu, int64_t end) {
  GpuState& state = gpus_[gpu];
  while (state.awaited < kBuckets && Bucket(state.awaited).begin < end) {
    streams_.compute(gpu).QueueWait(state.arrived[state.awaited++]);
  }
}

void DeviceLease::Release(int gpu, int64_t begin) {
  GpuState& state = gpus_[gpu];
  while (state.first_released > 0 && Bucket(state.first_released - 1).begin >= begin) {
    streams_.compute(gpu).RecordEvent(state.written[--state.first_released]);
  }
}

absl::Status DeviceLease::BeginSum(float factor) {
  for (int gpu = 0; gpu < streams_.size(); ++gpu) Release(gpu, 0);
  for (int bucket = kBuckets - 1; bucket >= 0 && streams_.size() > 1; --bucket) {
    for (int gpu = 0; gpu < streams_.size(); ++gpu) {
      streams_.transfer(gpu).QueueWait(gpus_[gpu].written[bucket]);
    }
    for (int owner = 0; owner < streams_.size(); ++owner) {
      const FlatRange part = Overlap(Overlap(Bucket(bucket), summed_), LentBy(owner).range);
      if (part.size() > 0) streams_.Reduce(gradients_, part, owner);
    }
  }
  EndSum<float>(gradients_, /*first=*/0, factor);
  return streams_.Check();
}

void DeviceLease::SumFixedPoint(absl::Span<int64_t* const> sums) {
  for (int owner = 0; owner < streams_.size(); ++owner) {
    const FlatRange part = Overlap(summed_, LentBy(owner).range);
    if (part.size() == 0) continue;
    streams_.Reduce(sums, {part.begin - summed_.begin, part.end - summed_.begin}, owner);
  }
  EndSum(sums, summed_.begin, /*factor=*/1);
}

const LentWeights::Part& DeviceLease::LentBy(int gpu) const {
  return FromPayload<LentWeights>(lent_weights_).gpus[gpu];
}

FlatRange DeviceLease::Bucket(int bucket) const {
  constexpr int64_t kAlignment = 64;  // Lets the rounding use its widest accesses.
  const int64_t size = (count_ / (kBuckets * kAlignment) + 1) * kAlignment;
  return {std::min(bucket * size, count_), std::min((bucket + 1) * size, count_)};
}

void DeviceLease::SendWeights(FlatRange range) {
  for (int owner = 0; owner < streams_.size(); ++owner) {
    const LentWeights::Part& lent = LentBy(owner);
    const FlatRange part = Overlap(range, lent.range);
    if (part.size() == 0) continue;
    streams_.Broadcast(lent.values + (part.begin - lent.range.begin), owner, weights_, part);
  }
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    if (!gpus_[gpu].rounded) continue;
    streams_.transfer(gpu).Queue("rounding the weights", kernels::Convert, range.size(),
                                 weights(gpu) + range.begin, gpus_[gpu].rounded + range.begin);
  }
}

template <typename Number>
void DeviceLease::EndSum(absl::Span<Number* const> values, int64_t first, float factor) {
  streams_.Join();
  gradient_ = std::make_shared<LentGradient>();
  for (int gpu = 0; gpu < streams_.size(); ++gpu) {
    gradient_->gpus.push_back({reinterpret_cast<const std::byte*>(values[gpu]), &gpus_[gpu].read});
  }
  gradient_->first = first;
  gradient_->fixed_point = std::is_same_v<Number, int64_t>;
  gradient_->factor = factor;
}

}  // namespace shoal::cuda
