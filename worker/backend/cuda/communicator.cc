#include "worker/backend/cuda/communicator.h"

#include <algorithm>
#include <future>
#include <optional>
#include <thread>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/plugin/nccl_defaults.h"

namespace shoal::cuda {
namespace {

constexpr absl::Duration kCloseTimeout = absl::Seconds(10);

// NCCL starts and stops in calls that block. If `call` is late its thread is left behind, so it
// must own all that it uses.
template <typename Call>
std::optional<std::invoke_result_t<Call>> CallWithin(absl::Duration timeout, Call call) {
  std::packaged_task<std::invoke_result_t<Call>()> task(std::move(call));
  auto result = task.get_future();
  std::thread thread(std::move(task));
  if (result.wait_for(absl::ToChronoNanoseconds(timeout)) != std::future_status::ready) {
    thread.detach();
    return std::nullopt;
  }
  thread.join();
  return result.get();
}

absl::StatusOr<std::vector<ncclComm_t>> StartRanks(const std::vector<int>& ordinals) {
  // A new thread's GPU is 0. NCCL ends by making that current again, which would create a context
  // on a GPU that may be another worker's.
  RETURN_IF_ERROR(CUDA_CALL(cudaSetDevice, ordinals.front()));
  std::vector<ncclComm_t> ranks(ordinals.size());
  RETURN_IF_ERROR(
      CUDA_CALL(ncclCommInitAll, ranks.data(), static_cast<int>(ranks.size()), ordinals.data()));
  return ranks;
}

}  // namespace

// The analysis cannot follow a lock that is returned.
MutexLock HoldBackCollectives() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  static auto& mutex = *new Mutex;
  return MutexLock(mutex);
}

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Create(const std::vector<int>& ordinals,
                                                                   absl::Duration timeout) {
  SetNcclDefaults();
  auto started = CallWithin(timeout, [ordinals] { return StartRanks(ordinals); });
  if (!started.has_value()) {
    return absl::DeadlineExceededError(
        absl::StrCat("NCCL did not start within ", absl::FormatDuration(timeout)));
  }
  ASSIGN_OR_RETURN(std::vector<ncclComm_t> ranks, *std::move(started));
  return std::unique_ptr<Communicator>(
      new Communicator(std::move(ranks), ordinals.front(), timeout));
}

Communicator::~Communicator() { Close(ncclCommDestroy); }

absl::Status Communicator::ReduceScatter(Streams streams, Buffers<float> buffers, FlatRange range) {
  const int64_t part = range.size() / std::ssize(ranks_);
  return ForEachRank("ncclReduceScatter", [&](int64_t rank) {
    float* const whole = buffers[rank] + range.begin;
    return ncclReduceScatter(whole, whole + rank * part, part, ncclFloat32, ncclSum, ranks_[rank],
                             streams[rank]);
  });
}

absl::Status Communicator::AllGather(Streams streams, Buffers<float> buffers, FlatRange range) {
  const int64_t part = range.size() / std::ssize(ranks_);
  return ForEachRank("ncclAllGather", [&](int64_t rank) {
    float* const whole = buffers[rank] + range.begin;
    return ncclAllGather(whole + rank * part, whole, part, ncclFloat32, ranks_[rank],
                         streams[rank]);
  });
}

absl::Status Communicator::Reduce(Streams streams, Buffers<float> buffers, FlatRange range,
                                  int root) {
  return ForEachRank("ncclReduce", [&](int64_t rank) {
    float* const values = buffers[rank] + range.begin;
    return ncclReduce(values, values, range.size(), ncclFloat32, ncclSum, root, ranks_[rank],
                      streams[rank]);
  });
}

absl::Status Communicator::Reduce(Streams streams, Buffers<int64_t> buffers, FlatRange range,
                                  int root) {
  return ForEachRank("ncclReduce", [&](int64_t rank) {
    int64_t* const values = buffers[rank] + range.begin;
    return ncclReduce(values, values, range.size(), ncclInt64, ncclSum, root, ranks_[rank],
                      streams[rank]);
  });
}

absl::Status Communicator::Broadcast(Streams streams, const float* from, int root,
                                     Buffers<float> buffers, FlatRange range) {
  return ForEachRank("ncclBroadcast", [&](int64_t rank) {
    float* const to = buffers[rank] + range.begin;
    // Only the root's input is read, but NCCL may check that the others lie on their own GPUs.
    return ncclBroadcast(rank == root ? from : to, to, range.size(), ncclFloat32, root,
                         ranks_[rank], streams[rank]);
  });
}

absl::Status Communicator::ForEachRank(std::string_view name,
                                       absl::FunctionRef<ncclResult_t(int64_t)> call) {
  const MutexLock lock = HoldBackCollectives();
  RETURN_IF_ERROR(CUDA_CALL(ncclGroupStart));
  absl::Status status;
  for (int64_t rank = 0; rank < std::ssize(ranks_); ++rank) {
    status.Update(ToStatus(call(rank), name));
  }
  status.Update(CUDA_CALL(ncclGroupEnd));
  return status;
}

absl::Status Communicator::AsyncError() const {
  for (ncclComm_t rank : ranks_) {
    ncclResult_t error = ncclSuccess;
    RETURN_IF_ERROR(CUDA_CALL(ncclCommGetAsyncError, rank, &error));
    RETURN_IF_ERROR(ToStatus(error, "NCCL's transfer between the GPUs"));
  }
  return absl::OkStatus();
}

void Communicator::Close(ncclResult_t (*close)(ncclComm_t)) {
  if (ranks_.empty()) return;
  // Nothing more can be done about a rank that fails to close, or is late.
  CallWithin(std::min(timeout_, kCloseTimeout),
             [close, ordinal = first_ordinal_, ranks = std::exchange(ranks_, {})] {
               cudaSetDevice(ordinal);  // See StartRanks.
               for (ncclComm_t rank : ranks) close(rank);
               return true;
             });
}

}  // namespace shoal::cuda
