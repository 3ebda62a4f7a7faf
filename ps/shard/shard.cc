#include "ps/shard/shard.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <thread>
#include <utility>

#include "common/base/monitor/trace.h"
#include "common/protocol/packing.h"

namespace shoal {
namespace {

// Starting a thread costs about as much as updating a tenth of this.
constexpr int64_t kParametersPerThread = 1 << 19;

template <typename Float>
AdamwArrays<Float> Split(Float* state, int64_t size) {
  return {state, state + size, state + 2 * size};
}

}  // namespace

Shard::Shard(ChunkLayout layout, const Options& options, Optimizer optimizer)
    : options_(options),
      layout_(std::move(layout)),
      optimizer_(std::move(optimizer)),
      chunks_(layout_.all().CountOf(options.shard, options.shards)),
      // Twice, for the version that is kept for a checkpoint.
      pool_(options.shares_memory ? 2 * static_cast<int>(chunks_.size()) : 0,
            ChunkLayout::kTrainedArrays * layout_.all().chunk_size),
      trained_chunks_(layout_.trained().CountOf(options.shard, options.shards)),
      empty_chunks_(static_cast<int>(chunks_.size())),
      version_(chunks_.empty() ? options.first_version : -1) {}

bool Shard::Holds(int chunk) const {
  return layout_.Contains(chunk) && ChunkLayout::ShardOf(chunk, options_.shards) == options_.shard;
}

bool Shard::Restore(const ChunkState& state) {
  if (!Holds(state.chunk) || state.version != options_.first_version ||
      !layout_.FitsState(state.chunk, state.values.size())) {
    return false;
  }
  Fill(state.chunk, state.values.As<float>());
  return true;
}

void Shard::Fill(int chunk, absl::Span<const float> values) {
  Arrays& arrays = chunks_[IndexOf(chunk)];
  if (arrays) return;
  const int64_t count = layout_.StateArrays(chunk) * layout_.Size(chunk);
  arrays = pool_.Allocate(count);
  // Moments start at 0.
  std::fill(std::ranges::copy(values, arrays.get()).out, arrays.get() + count, 0);
  if (--empty_chunks_ == 0) version_ = options_.first_version;
}

bool Shard::Absorb(const Push& push) {
  const Lease& lease = push.lease;
  const bool integers = options_.fixed_point && lease.kind == LeaseKind::kTrain;
  const size_t value_bytes = integers ? sizeof(int64_t) : sizeof(float);
  if (!Holds(push.chunk)) return false;
  const int64_t size = layout_.Size(push.chunk);
  if (!Suits(push.packing, size, value_bytes) ||
      push.values.size() != PackedBytes(push.packing, size, value_bytes)) {
    return false;
  }
  if (lease.kind == LeaseKind::kInitialize && options_.first_version == 0 &&
      push.packing == Packing()) {
    Fill(push.chunk, push.values.As<float>());
    return true;
  }
  if (lease.kind != LeaseKind::kTrain || !layout_.trained().Contains(push.chunk) || version_ < 0 ||
      lease.step > version_ + options_.open_steps) {
    return false;
  }
  if (lease.step <= version_) return true;

  auto open = open_steps_.find(lease.step);
  if (open == open_steps_.end()) {
    if (spare_sums_.empty()) {
      spare_sums_.emplace_back(trained_chunks_, layout_.trained().chunk_size, options_.fixed_point);
    }
    open = open_steps_.emplace(lease.step, std::move(spare_sums_.back())).first;
    spare_sums_.pop_back();
    open->second.Reset();
  }
  const TraceSpan span("sum", lease.step);
  open->second.Absorb(IndexOf(push.chunk), size, push);
  return true;
}

bool Shard::summed() const {
  if (trained_chunks_ == 0) return version_ >= 0;
  const auto next = open_steps_.find(version_ + 1);
  return next != open_steps_.end() && next->second.complete();
}

ShardSum Shard::Summary() const {
  if (trained_chunks_ == 0) return {{}, version_};
  ShardSum sum = open_steps_.at(version_ + 1).summary();
  for (int index = 0; index < trained_chunks_; ++index) {
    // Statistics are no part of the gradient's norm, but must be finite too.
    double& norm = sum.squared_norms[index];
    if (layout_.HoldsStatistics(ChunkAt(index)) && std::isfinite(norm)) norm = 0;
  }
  return sum;
}

Payload Shard::Sum(int chunk) const {
  return open_steps_.at(version_ + 1).Values(IndexOf(chunk), layout_.Size(chunk));
}

void Shard::ForEachTrained(absl::FunctionRef<void(int index)> visit) const {
  std::atomic<int> next = 0;
  auto work = [&] {
    for (int index = next++; index < trained_chunks_; index = next++) visit(index);
  };
  const int64_t threads = std::min<int64_t>(
      options_.threads, trained_chunks_ * layout_.trained().chunk_size / kParametersPerThread);
  // Not a pool: idle threads must leave the cores to workers on the same machine.
  std::vector<std::jthread> helpers;
  for (int i = 1; i < threads; ++i) helpers.emplace_back(work);
  work();
}

std::vector<TensorNorms> Shard::Measure(const Commit& proposal) const {
  const TraceSpan span("update", proposal.position.step);
  std::vector<std::vector<TensorNorms>> by_chunk(trained_chunks_);
  ForEachTrained([&](int index) {
    const int chunk = ChunkAt(index);
    const Payload sum = Sum(chunk);
    by_chunk[index] =
        optimizer_.Measure(proposal, chunk, layout_.Offset(chunk), sum.As<float>(),
                           Split<const float>(chunks_[index].get(), layout_.Size(chunk)));
  });
  std::vector<TensorNorms> all;
  for (const auto& parts : by_chunk) all.insert(all.end(), parts.begin(), parts.end());
  return all;
}

void Shard::Apply(const Commit& commit) {
  if (commit.position.step != version_ + 1 || !summed()) return;
  auto step = open_steps_.extract(++version_);
  if (step.empty()) return;
  const TraceSpan span("update", version_);
  if (commit.apply) ForEachTrained([&](int index) { Update(index, step.mapped(), commit); });
  spare_sums_.push_back(std::move(step.mapped()));
}

void Shard::Update(int index, const StepSum& sum, const Commit& commit) {
  const int chunk = ChunkAt(index);
  const int64_t size = layout_.Size(chunk);
  // What is kept for a checkpoint, or still on its way to a slow reader, stays as it is; the update
  // then goes into new arrays. So no reader sees two versions, and none is waited for.
  Arrays& before = chunks_[index];
  Arrays after = IsLent(before) ? pool_.Allocate(ChunkLayout::kTrainedArrays * size) : before;
  pool_.Invalidate(after);
  optimizer_.Update(commit, layout_.Offset(chunk), sum.Values(index, size).As<float>(),
                    Split<const float>(before.get(), size), Split(after.get(), size));
  before = std::move(after);
}

void Shard::DiscardOpenSteps() {
  for (auto& [step, sum] : open_steps_) spare_sums_.push_back(std::move(sum));
  open_steps_.clear();
}

void Shard::Keep(const std::optional<Hold>& hold) {
  if (!hold || hold->version != kept_version_) {
    const bool current = hold && hold->version == version_;
    kept_ = current ? chunks_ : std::vector<Arrays>();
    kept_version_ = current ? version_ : -1;
  }
  for (int index = 0; index < std::ssize(kept_) && ChunkAt(index) < hold->first_chunk; ++index) {
    kept_[index].reset();
  }
}

Payload Shard::Weights(int chunk) const {
  return pool_.Lend(chunks_[IndexOf(chunk)], layout_.Size(chunk));
}

std::optional<Payload> Shard::State(int chunk, int64_t version) const {
  if (version < 0 || (version != version_ && version != kept_version_)) return std::nullopt;
  const Arrays& arrays = (version == version_ ? chunks_ : kept_)[IndexOf(chunk)];
  if (!arrays) return std::nullopt;
  return pool_.Lend(arrays, layout_.StateArrays(chunk) * layout_.Size(chunk));
}

}  // namespace shoal
