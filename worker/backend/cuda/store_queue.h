#ifndef WORKER_BACKEND_CUDA_STORE_QUEUE_H_
#define WORKER_BACKEND_CUDA_STORE_QUEUE_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "worker/backend/cuda/kernels/store_kernels.h"
#include "worker/backend/cuda/staging.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// Queues a store's copies and kernels on one GPU, and brings their tables there. Host memory may be
// reused as soon as a call returns. Failures are recorded in the stream, and an empty table queues
// nothing. Construct and destroy it under HoldBackCollectives, which it takes itself to allocate,
// and to launch, since a first launch loads the kernel and may wait for the whole GPU too.
class StoreQueue {
 public:
  explicit StoreQueue(Stream& stream);
  StoreQueue(const StoreQueue&) = delete;
  StoreQueue& operator=(const StoreQueue&) = delete;
  ~StoreQueue() { stream_.FreeRetired(); }

  void Upload(std::string_view bytes, void* to);
  void Copy(const void* from, size_t bytes, void* to);
  void Zero(void* values, size_t bytes);

  void Add(absl::Span<const kernels::AddedRange> ranges, kernels::Addends addends, std::byte* sums);
  void AddFromHost(absl::Span<const kernels::AddedRange> ranges, std::string_view bytes,
                   kernels::Addends::Format format, std::byte* sums);
  void Update(absl::Span<const kernels::SegmentUpdate> segments, kernels::StoreArrays arrays);

  // The next three write their host memory by the time that FinishDownloads returns. See
  // kernels::TakeNorms for `norms`, which they resize.
  void Download(const void* from, size_t bytes, void* host);
  void TakeNorms(absl::Span<const kernels::Segment> segments, kernels::StoreArrays arrays,
                 std::vector<double>& norms);
  void TakeNorms(absl::Span<const kernels::SegmentUpdate> segments, kernels::StoreArrays arrays,
                 std::vector<double>& norms);
  // The stream must have been waited for.
  void FinishDownloads() { staging_.Finish(); }

 private:
  template <typename T>
  absl::StatusOr<T*> Reserve(Scratch& scratch, size_t count);
  // These two are for use within Stream::Run.
  template <typename Entry>
  absl::StatusOr<kernels::Table<Entry>> UploadTable(absl::Span<const Entry> entries);
  template <typename Entry>
  absl::Status QueueNorms(absl::Span<const Entry> entries, kernels::StoreArrays arrays,
                          std::vector<double>& norms);

  Stream& stream_;
  Staging staging_{stream_};
  Scratch table_{stream_};
  Scratch values_{stream_};  // Holds addends from the host, or the totals of a norm's blocks.
  Scratch norms_{stream_};
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_STORE_QUEUE_H_
