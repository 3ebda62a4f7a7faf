#include "worker/backend/cuda/store_queue.h"

#include <algorithm>
#include <type_traits>

#include "common/base/status_macros.h"
#include "common/optimizer/host_kernels.h"
#include "worker/backend/cuda/communicator.h"
#include "worker/backend/cuda/errors.h"

namespace shoal::cuda {

static_assert(kernels::kValuesPerNormBlock == kNormBlock);

StoreQueue::StoreQueue(Stream& stream) : stream_(stream) {
  stream_.Run([&] { return staging_.Open(); });
}

template <typename T>
absl::StatusOr<T*> StoreQueue::Reserve(Scratch& scratch, size_t count) {
  const MutexLock lock = HoldBackCollectives();
  ASSIGN_OR_RETURN(float* memory, scratch.Reserve((count * sizeof(T) + 3) / sizeof(float)));
  return reinterpret_cast<T*>(memory);
}

template <typename Entry>
absl::StatusOr<kernels::Table<Entry>> StoreQueue::UploadTable(absl::Span<const Entry> entries) {
  static_assert(std::is_trivially_copyable_v<Entry>);
  ASSIGN_OR_RETURN(Entry* const memory, Reserve<Entry>(table_, entries.size()));
  RETURN_IF_ERROR(staging_.CopyToDevice(entries.data(), entries.size() * sizeof(Entry), memory));
  kernels::Table<Entry> table = {memory, static_cast<int>(entries.size()), 0};
  for (const Entry& entry : entries) table.longest = std::max(table.longest, SizeOf(entry));
  return table;
}

template <typename Entry>
absl::Status StoreQueue::QueueNorms(absl::Span<const Entry> entries, kernels::StoreArrays arrays,
                                    std::vector<double>& norms) {
  if (entries.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const kernels::Table<Entry> table, UploadTable(entries));
  ASSIGN_OR_RETURN(float* const totals,
                   Reserve<float>(values_, norms.size() * kernels::NormScratch(table.longest)));
  ASSIGN_OR_RETURN(double* const results, Reserve<double>(norms_, norms.size()));
  {
    const MutexLock lock = HoldBackCollectives();
    RETURN_IF_ERROR(
        CUDA_CALL(kernels::TakeNorms, stream_.handle(), table, arrays, totals, results));
  }
  return staging_.CopyToHost(results, norms.size() * sizeof(double), norms.data());
}

void StoreQueue::Upload(std::string_view bytes, void* to) {
  stream_.Run([&] { return staging_.CopyToDevice(bytes.data(), bytes.size(), to); });
}

void StoreQueue::Copy(const void* from, size_t bytes, void* to) {
  if (bytes > 0) stream_.Copy("copying the state", from, bytes, cudaMemcpyDeviceToDevice, to);
}

void StoreQueue::Zero(void* values, size_t bytes) {
  stream_.Run([&] { return CUDA_CALL(cudaMemsetAsync, values, 0, bytes, stream_.handle()); });
}

void StoreQueue::Add(absl::Span<const kernels::AddedRange> ranges, kernels::Addends addends,
                     std::byte* sums) {
  if (ranges.empty()) return;
  stream_.Run([&] {
    ASSIGN_OR_RETURN(const auto table, UploadTable(ranges));
    const MutexLock lock = HoldBackCollectives();
    return CUDA_CALL(kernels::AddRanges, stream_.handle(), table, addends, sums);
  });
}

void StoreQueue::AddFromHost(absl::Span<const kernels::AddedRange> ranges, std::string_view bytes,
                             kernels::Addends::Format format, std::byte* sums) {
  if (ranges.empty()) return;
  const absl::StatusOr<std::byte*> uploaded = Reserve<std::byte>(values_, bytes.size());
  if (!uploaded.ok()) return stream_.Record(uploaded.status());
  Upload(bytes, *uploaded);
  Add(ranges, {*uploaded, format}, sums);
}

void StoreQueue::Update(absl::Span<const kernels::SegmentUpdate> segments,
                        kernels::StoreArrays arrays) {
  if (segments.empty()) return;
  stream_.Run([&] {
    ASSIGN_OR_RETURN(const auto table, UploadTable(segments));
    const MutexLock lock = HoldBackCollectives();
    return CUDA_CALL(kernels::UpdateSegments, stream_.handle(), table, arrays);
  });
}

void StoreQueue::Download(const void* from, size_t bytes, void* host) {
  stream_.Run([&] { return staging_.CopyToHost(from, bytes, host); });
}

void StoreQueue::TakeNorms(absl::Span<const kernels::Segment> segments, kernels::StoreArrays arrays,
                           std::vector<double>& norms) {
  norms.resize(segments.size());
  stream_.Run([&] { return QueueNorms(segments, arrays, norms); });
}

void StoreQueue::TakeNorms(absl::Span<const kernels::SegmentUpdate> segments,
                           kernels::StoreArrays arrays, std::vector<double>& norms) {
  norms.resize(2 * segments.size());
  stream_.Run([&] { return QueueNorms(segments, arrays, norms); });
}

}  // namespace shoal::cuda
