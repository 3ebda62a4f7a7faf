#include "worker/backend/cuda/gpu_store.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "common/protocol/packing.h"
#include "common/tensors/fixed_point.h"
#include "worker/backend/cuda/gpu_streams.h"
#include "worker/backend/cuda/lent_arrays.h"
#include "worker/backend/cuda/store_layout.h"
#include "worker/backend/cuda/store_queue.h"

namespace shoal::cuda {
namespace {

using Format = kernels::Addends::Format;

// Covers tables, uploaded addends, and the rounding of each allocation to whole pages.
constexpr size_t kScratchBytes = size_t{32} << 20;

size_t SumBytes(const ps::StoreSpec& spec) {
  return spec.fixed_point ? sizeof(int64_t) : sizeof(float);
}

bool SharesDevices(const ps::StoreSpec& spec) { return spec.shards == 1 && !spec.backup; }

template <typename Number>
Payload Own(std::vector<Number> values) {
  const auto owner = std::make_shared<std::vector<Number>>(std::move(values));
  return {owner, absl::MakeConstSpan(*owner)};
}

// An array of which each GPU has a part. It may outlive its store.
class SplitArray {
 public:
  // Each GPU gets `bytes_each` for every one of its share's `count`. A failure is recorded.
  SplitArray(std::shared_ptr<GpuStreams> streams, const StoreLayout& layout,
             int64_t StoreLayout::Share::* count, size_t bytes_each)
      : streams_(std::move(streams)), parts_(streams_->size()) {
    const MutexLock lock = HoldBackCollectives();
    for (int gpu = 0; gpu < streams_->size(); ++gpu) {
      Stream& stream = streams_->compute(gpu);
      auto part = stream.Allocate(std::max<int64_t>(layout.share(gpu).*count, 1) * bytes_each);
      stream.Record(part.status());
      if (part.ok()) parts_[gpu] = *std::move(part);
    }
  }
  SplitArray(const SplitArray&) = delete;
  SplitArray& operator=(const SplitArray&) = delete;
  ~SplitArray() {
    const MutexLock lock = HoldBackCollectives();
    streams_->Drain();
    parts_.clear();
  }

  template <typename T = float>
  T* on(int gpu) const {
    return reinterpret_cast<T*>(parts_[gpu].get());
  }

 private:
  std::shared_ptr<GpuStreams> streams_;
  std::vector<DeviceMemory> parts_;
};

// The store keeps whatever it allocates until its end, because freeing waits for the worker's
// passes.
class GpuStore final : public ps::ShardStore {
 public:
  GpuStore(const ps::StoreSpec& spec, const GpuStreams& worker)
      : spec_(spec), gpus_(worker.size()), layout_(spec, gpus_) {
    auto streams = GpuStreams::CreateForStore(worker);
    start_ = streams.status();
    if (!start_.ok()) return;
    streams_ = *std::move(streams);
    {
      const MutexLock lock = HoldBackCollectives();
      for (int gpu = 0; gpu < gpus_; ++gpu) queues_.emplace_back(streams_->compute(gpu));
    }
    // The memory for a hold is taken now, so that a job cannot run until its first checkpoint and
    // fail there.
    for (State* state : {&state_, &held_}) {
      state->weights = AllocateWeights();
      state->moments = AllocateTrained(2 * sizeof(float));
    }
    spare_sums_.push_back(AllocateTrained(SumBytes(spec_)));
  }

  ~GpuStore() override {
    if (streams_ != nullptr) streams_->Drain();
    const MutexLock lock = HoldBackCollectives();
    queues_.clear();
  }

  absl::Status status() const override {
    absl::Status status = streams_ == nullptr ? start_ : streams_->Check();
    if (status.ok()) return status;
    return {status.code(),
            absl::StrCat("the shard on the GPU failed: ", status.message(),
                         "; set cluster.shards_on to cpu to keep shards in the host's memory")};
  }

  void Fill(int index, const Payload& values) override {
    if (!MakeWeightsWritable()) return;
    const size_t bytes = Size(index) * sizeof(float);
    for (int array = 0; array < Arrays(index); ++array) {
      float* const to = Address(state_, index, array);
      if (array * bytes < values.size()) {
        QueueOf(index).Upload(values.bytes().substr(array * bytes, bytes), to);
      } else {
        QueueOf(index).Zero(to, bytes);
      }
    }
  }

  void Add(int64_t step, absl::Span<const Addend> addends) override {
    if (addends.empty() || failed()) return;
    StepSum& sum = sums_[step];
    sum.squared_norms.reset();
    if (sum.values == nullptr) {
      if (spare_sums_.empty()) spare_sums_.push_back(AllocateTrained(SumBytes(spec_)));
      sum.values = std::move(spare_sums_.back());
      spare_sums_.pop_back();
    }
    if (failed()) return;
    if (addends.front().packing.on_devices) return AddFromDevices(addends, *sum.values);
    for (const Addend& addend : addends) AddFromHost(addend, *sum.values);
  }

  std::vector<double> SquaredNorms(int64_t step) const override {
    if (failed()) return std::vector<double>(spec_.trained_chunks());
    const StepSum& sum = sums_.at(step);
    if (!sum.squared_norms) {
      std::vector<std::vector<kernels::Segment>> segments(gpus_);
      for (int index = 0; index < spec_.trained_chunks(); ++index) {
        segments[GpuOf(index)].push_back(SegmentOf(index, layout_.place(index).flat));
      }
      sum.squared_norms = TakeNorms(step, segments);
    }
    return *sum.squared_norms;
  }

  std::vector<TensorNorms> Measure(int64_t step, const UpdatePlan& plan) const override {
    if (failed()) return {};
    std::vector<std::vector<kernels::SegmentUpdate>> segments(gpus_);
    std::vector<TensorNorms> parts;
    ForEachSegment(plan, [&](int index, int tensor, kernels::Segment segment) {
      if (!std::holds_alternative<AdamwCoefficients>(plan[tensor].rule)) return;
      segments[GpuOf(index)].push_back({segment, plan[tensor]});
      parts.push_back({spec_.ChunkAt(index), tensor});
    });
    const std::vector<double> norms = TakeNorms(step, segments);
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i].weights = norms[2 * i];
      parts[i].direction = norms[2 * i + 1];
    }
    return parts;
  }

  void Update(int64_t step, const UpdatePlan& plan) override {
    if (!MakeWeightsWritable()) return;
    std::vector<std::vector<kernels::SegmentUpdate>> segments(gpus_);
    ForEachSegment(plan, [&](int index, int tensor, kernels::Segment segment) {
      if (std::holds_alternative<NoUpdate>(plan[tensor].rule) && !plan[tensor].clamp) return;
      segments[GpuOf(index)].push_back({segment, plan[tensor]});
    });
    for (int gpu = 0; gpu < gpus_; ++gpu) queues_[gpu].Update(segments[gpu], ArraysOn(gpu, step));
  }

  void DropSums(int64_t last_step) override {
    while (!sums_.empty() && sums_.begin()->first <= last_step) {
      spare_sums_.push_back(std::move(sums_.extract(sums_.begin()).mapped().values));
    }
  }

  void HoldState() override {
    if (failed()) return;
    CopyWeights(*state_.weights, *held_.weights);
    for (int gpu = 0; gpu < gpus_; ++gpu) {
      queues_[gpu].Copy(state_.moments->on(gpu), 2 * layout_.share(gpu).trained * sizeof(float),
                        held_.moments->on(gpu));
    }
  }

  // The memory stays reserved for the next hold.
  void ReleaseHeldState(int /*end*/) override {}

  bool shares_devices_with_worker() const override { return SharesDevices(spec_); }

  Payload ReadWeights(int index, const Packing& packing) const override {
    if (packing.on_devices) return LendWeights();
    if (PackedBytes(packing, Size(index)) == 0) return {};
    const Payload weights = ReadArrays(state_, index, /*arrays=*/1);
    return failed() ? Payload() : Pack(packing, weights);
  }

  Payload ReadSum(int64_t step, int index) const override {
    if (failed()) return {};
    if (!spec_.fixed_point) return Own(DownloadSum<float>(step, index));
    std::vector<float> floats(Size(index));
    std::ranges::transform(DownloadSum<int64_t>(step, index), floats.begin(), FromFixedPoint);
    return Own(std::move(floats));
  }

  Payload ReadState(int index) const override { return ReadArrays(state_, index, Arrays(index)); }
  Payload ReadHeldState(int index) const override {
    return ReadArrays(held_, index, Arrays(index));
  }

 private:
  struct WeightArray {
    SplitArray values;
    LentWeights lent;
  };
  struct State {
    std::shared_ptr<WeightArray> weights;
    std::unique_ptr<SplitArray> moments;  // A GPU has all its first moments, and then the second.
  };
  struct StepSum {
    std::unique_ptr<SplitArray> values;
    mutable std::optional<std::vector<double>> squared_norms;
  };

  bool failed() const { return streams_ == nullptr || !streams_->Check().ok(); }
  int64_t Size(int index) const { return layout_.place(index).flat.size(); }
  int Arrays(int index) const { return spec_.layout.StateArrays(spec_.ChunkAt(index)); }
  int GpuOf(int index) const { return layout_.place(index).gpu; }
  StoreQueue& QueueOf(int index) const { return queues_[GpuOf(index)]; }

  std::unique_ptr<SplitArray> AllocateTrained(size_t bytes_each) {
    return std::make_unique<SplitArray>(streams_, layout_, &StoreLayout::Share::trained,
                                        bytes_each);
  }

  std::shared_ptr<WeightArray> AllocateWeights() {
    std::shared_ptr<WeightArray> weights(
        new WeightArray{{streams_, layout_, &StoreLayout::Share::weights, sizeof(float)}});
    for (int gpu = 0; gpu < gpus_; ++gpu) {
      // A failure is recorded in the stream.
      absl::StatusOr<Event> written = streams_->compute(gpu).MakeEvent();
      if (!written.ok()) break;
      weights->lent.gpus.push_back(
          {layout_.share(gpu).flat, weights->values.on(gpu), *std::move(written)});
    }
    return weights;
  }

  // Returns where one of the arrays that ChunkLayout names begins for a chunk.
  float* Address(const State& state, int index, int array) const {
    const StoreLayout::Place& place = layout_.place(index);
    if (array == 0) return state.weights->values.on(place.gpu) + place.weights_at;
    return state.moments->on(place.gpu) + (array - 1) * layout_.share(place.gpu).trained +
           place.trained_at;
  }

  kernels::StoreArrays ArraysOn(int gpu, int64_t step) const {
    const SplitArray& sums = *sums_.at(step).values;
    float* const moments = state_.moments->on(gpu);
    return {.weights = state_.weights->values.on(gpu),
            .first_moments = moments,
            .second_moments = moments + layout_.share(gpu).trained,
            .float_sums = spec_.fixed_point ? nullptr : sums.on(gpu),
            .fixed_point_sums = spec_.fixed_point ? sums.on<int64_t>(gpu) : nullptr};
  }

  // `range` is a part of the chunk, in the flat space.
  kernels::Segment SegmentOf(int index, FlatRange range) const {
    const StoreLayout::Place& place = layout_.place(index);
    const int64_t skipped = range.begin - place.flat.begin;
    return {place.weights_at + skipped, place.trained_at + skipped, static_cast<int>(range.size())};
  }

  // Calls visit(chunk's index, tensor, segment) for each tensor's part of each trained chunk.
  template <typename Visit>
  void ForEachSegment(const UpdatePlan& plan, const Visit& visit) const {
    for (int index = 0; index < spec_.trained_chunks(); ++index) {
      const FlatRange chunk = layout_.place(index).flat;
      auto tensor = std::ranges::upper_bound(plan, chunk.begin, {}, &TensorUpdate::end);
      for (int64_t at = chunk.begin; at < chunk.end; at = tensor++->end) {
        visit(index, static_cast<int>(tensor - plan.begin()),
              SegmentOf(index, {at, std::min(chunk.end, tensor->end)}));
      }
    }
  }

  void CopyWeights(const WeightArray& from, const WeightArray& to) {
    for (int gpu = 0; gpu < gpus_; ++gpu) {
      queues_[gpu].Copy(from.values.on(gpu), layout_.share(gpu).weights * sizeof(float),
                        to.values.on(gpu));
    }
  }

  // Weights that are lent stay as they are, and the store goes on with a copy. False on a failure.
  bool MakeWeightsWritable() {
    if (failed()) return false;
    if (!IsLent(state_.weights)) return true;
    auto spare = std::ranges::find_if_not(spare_weights_, IsLent<WeightArray>);
    if (spare == spare_weights_.end()) spare = spare_weights_.insert(spare, AllocateWeights());
    if (failed()) return false;
    CopyWeights(*state_.weights, **spare);
    std::swap(state_.weights, *spare);
    return true;
  }

  Payload LendWeights() const {
    if (failed()) return {};
    const LentWeights& lent = state_.weights->lent;
    // Weights that are still lent have not been written since their events were recorded.
    if (!IsLent(state_.weights)) {
      for (int gpu = 0; gpu < gpus_; ++gpu) {
        streams_->compute(gpu).RecordEvent(lent.gpus[gpu].written);
      }
    }
    return AsPayload(state_.weights, lent);
  }

  void AddFromHost(const Addend& addend, const SplitArray& sums) {
    const StoreLayout::Place& place = layout_.place(addend.index);
    std::byte* const values = sums.on<std::byte>(place.gpu);
    const bool whole = !addend.packing.parts;
    if (addend.first && !whole) {
      queues_[place.gpu].Zero(values + place.trained_at * SumBytes(spec_),
                              place.flat.size() * SumBytes(spec_));
    }
    std::vector<kernels::AddedRange> ranges;
    ForEachPart(addend.packing, place.flat.size(), [&](int64_t to, int64_t from, int64_t count) {
      ranges.push_back(
          {from, place.trained_at + to, static_cast<int>(count), addend.first && whole});
    });
    const Format floats =
        addend.packing.format == WireFormat::kBf16 ? Format::kBf16 : Format::kFp32;
    const Payload uploaded = addend.packing.format == WireFormat::kInt8
                                 ? WidenInt8(addend.packing, addend.values, place.flat.size())
                                 : addend.values;
    queues_[place.gpu].AddFromHost(ranges, uploaded.bytes(),
                                   spec_.fixed_point ? Format::kFixedPoint : floats, values);
  }

  void AddFromDevices(absl::Span<const Addend> addends, const SplitArray& sums) {
    const auto& gradient = FromPayload<LentGradient>(addends.front().values);
    CHECK_EQ(gradient.fixed_point, spec_.fixed_point);
    const MutexLock lock(gradient.mutex);
    if (gradient.taken_back) {
      return streams_->compute(0).Record(
          absl::InternalError("the worker took back its gradient before the shard had added it"));
    }
    std::vector<std::vector<kernels::AddedRange>> ranges(gpus_);
    for (const Addend& addend : addends) {
      const StoreLayout::Place& place = layout_.place(addend.index);
      ranges[place.gpu].push_back({place.flat.begin - gradient.first, place.trained_at,
                                   static_cast<int>(place.flat.size()), addend.first});
    }
    const Format format = spec_.fixed_point ? Format::kFixedPoint : Format::kFp32;
    for (int gpu = 0; gpu < gpus_; ++gpu) {
      const LentGradient::Part& part = gradient.gpus[gpu];
      queues_[gpu].Add(ranges[gpu], {part.values, format, gradient.factor},
                       sums.on<std::byte>(gpu));
      streams_->compute(gpu).RecordEvent(*part.read);
    }
  }

  // Waits once for all GPUs. Their norms, one GPU after the other, are in the order of the chunks.
  template <typename Entry>
  std::vector<double> TakeNorms(int64_t step, const std::vector<std::vector<Entry>>& tables) const {
    std::vector<std::vector<double>> by_gpu(gpus_);
    for (int gpu = 0; gpu < gpus_; ++gpu) {
      queues_[gpu].TakeNorms(tables[gpu], ArraysOn(gpu, step), by_gpu[gpu]);
    }
    streams_->Join();
    if (streams_->Wait().ok()) {
      for (StoreQueue& queue : queues_) queue.FinishDownloads();
    }
    std::vector<double> all;
    for (const std::vector<double>& norms : by_gpu) {
      all.insert(all.end(), norms.begin(), norms.end());
    }
    return all;
  }

  void AwaitDownloads(int index) const {
    if (streams_->compute(GpuOf(index)).Wait().ok()) QueueOf(index).FinishDownloads();
  }

  template <typename Number>
  std::vector<Number> DownloadSum(int64_t step, int index) const {
    std::vector<Number> values(Size(index));
    QueueOf(index).Download(
        sums_.at(step).values->on<Number>(GpuOf(index)) + layout_.place(index).trained_at,
        values.size() * sizeof(Number), values.data());
    AwaitDownloads(index);
    return values;
  }

  // Returns the first `arrays` arrays of a chunk's state.
  Payload ReadArrays(const State& state, int index, int arrays) const {
    if (failed()) return {};
    const int64_t size = Size(index);
    std::vector<float> values(arrays * size);
    for (int array = 0; array < arrays; ++array) {
      QueueOf(index).Download(Address(state, index, array), size * sizeof(float),
                              &values[array * size]);
    }
    AwaitDownloads(index);
    return Own(std::move(values));
  }

  ps::StoreSpec spec_;
  int gpus_;
  StoreLayout layout_;
  absl::Status start_;
  std::shared_ptr<GpuStreams> streams_;  // Null if start_ is a failure.
  mutable std::deque<StoreQueue> queues_;
  State state_;
  State held_;
  std::vector<std::shared_ptr<WeightArray>> spare_weights_;  // Some may still be lent.
  std::map<int64_t, StepSum> sums_;                          // The key is the step.
  std::vector<std::unique_ptr<SplitArray>> spare_sums_;
};

}  // namespace

std::unique_ptr<ps::ShardStore> MakeGpuStore(const ps::StoreSpec& spec, const GpuStreams& worker) {
  return std::make_unique<GpuStore>(spec, worker);
}

size_t GpuStoreBytes(const ps::StoreSpec& spec, int gpus, int open_steps) {
  const StoreLayout layout(spec, gpus);
  // Weights and moments are there once more for a hold, and weights once more while they are lent.
  const size_t per_weight = (SharesDevices(spec) ? 3 : 2) * sizeof(float);
  const size_t per_trained = 4 * sizeof(float) + open_steps * SumBytes(spec);
  size_t most = 0;
  for (int gpu = 0; gpu < gpus; ++gpu) {
    const StoreLayout::Share& share = layout.share(gpu);
    most = std::max(most, share.weights * per_weight + share.trained * per_trained);
  }
  return most + kScratchBytes;
}

}  // namespace shoal::cuda
