// Stand-ins for NCCL, as one thread that drives all ranks sees it.
#include <nccl.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/memory.h"
#include "tests/cuda_emulator/streams.h"

namespace emulator = shoal::emulator;

namespace {

struct Clique {
  int size = 0;
  std::set<int> gpus;
  bool aborted = false;
  ncclResult_t async_error = ncclSuccess;
};

}  // namespace

struct ncclComm {
  std::shared_ptr<Clique> clique;
  int rank;
  int gpu;
};

namespace {

enum class Collective { kBroadcast, kReduce, kReduceScatter, kAllGather };

// One rank's call. `count` is that of the smaller buffer.
struct Part {
  Collective collective;
  ncclComm communicator;
  const void* send;
  void* receive;
  size_t count;
  ncclDataType_t type;
  int root;
  emulator::Point start;
};

struct Operation {
  std::vector<Part> parts;  // Indexed by rank.
  bool done = false;
};

thread_local int group_depth = 0;
thread_local std::vector<Part> grouped_parts;

// NCCL ends its start and its stop by making the caller's GPU current again, which gives that GPU a
// context of some hundreds of megabytes.
void RequireNoStrayContext(const Clique& clique) {
  emulator::Require(clique.gpus.contains(emulator::CurrentGpu()),
                    "NCCL would make a context on the caller's GPU, which is none of its own");
}

// Gives `receiver` the sum of all ranks' inputs, from the element `first` on.
template <typename T>
void Sum(const std::vector<Part>& parts, size_t first, const Part& receiver) {
  std::vector<T> sums(receiver.count);
  for (const Part& part : parts) {
    emulator::RunOn(part.communicator.gpu);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += static_cast<const T*>(part.send)[first + i];
  }
  if (emulator::HasFault(emulator::kNcclWrongSum)) sums.back() = 0;
  emulator::RunOn(receiver.communicator.gpu);
  std::ranges::copy(sums, static_cast<T*>(receiver.receive));
}

template <typename T>
void Perform(const std::vector<Part>& parts) {
  const Part& first = parts.front();
  if (first.collective == Collective::kReduce) return Sum<T>(parts, 0, parts[first.root]);
  std::vector<T> gathered;
  for (const Part& part : parts) {
    if (first.collective == Collective::kReduceScatter) {
      Sum<T>(parts, part.communicator.rank * part.count, part);
      continue;
    }
    if (first.collective == Collective::kBroadcast && part.communicator.rank != part.root) continue;
    emulator::RunOn(part.communicator.gpu);
    gathered.insert(gathered.end(), static_cast<const T*>(part.send),
                    static_cast<const T*>(part.send) + part.count);
  }
  for (const Part& part : parts) {
    emulator::RunOn(part.communicator.gpu);
    std::ranges::copy(gathered, static_cast<T*>(part.receive));
  }
}

// Each rank's stream attempts the collective. The first brings the others along and does it all.
bool Attempt(Operation& queued) {
  const Part& first = queued.parts.front();
  Clique& clique = *first.communicator.clique;
  if (queued.done || clique.aborted) return true;
  if (emulator::HasFault(emulator::kNcclError)) clique.async_error = ncclSystemError;
  if (clique.async_error != ncclSuccess || emulator::HasFault(emulator::kNcclHang)) return false;
  for (const Part& part : queued.parts) {
    if (emulator::HasCrashed(part.communicator.gpu) || !emulator::Reach(part.start)) return false;
  }
  if (first.type == ncclInt64) {
    Perform<int64_t>(queued.parts);
  } else {
    Perform<float>(queued.parts);
  }
  queued.done = true;
  return true;
}

void Queue(std::vector<Part> parts) {
  std::ranges::sort(parts, {}, [](const Part& part) { return part.communicator.rank; });
  const Part& first = parts.front();
  emulator::Require(std::ssize(parts) == first.communicator.clique->size,
                    "a group does not hold one call for each rank, and would never finish");
  for (int rank = 0; rank < std::ssize(parts); ++rank) {
    const Part& part = parts[rank];
    emulator::Require(part.communicator.clique == first.communicator.clique &&
                          part.communicator.rank == rank && part.count == first.count &&
                          part.collective == first.collective && part.type == first.type &&
                          part.root == first.root,
                      "the ranks of a group disagree");
  }
  const auto queued = std::make_shared<Operation>(Operation{std::move(parts)});
  for (Part& part : queued->parts) {
    // The work is queued when the group ends, not when it was called for.
    part.start = emulator::EndOf(part.start.stream);
    emulator::EnqueueBlocking(part.start.stream, "an operation of NCCL",
                              [queued] { return Attempt(*queued); });
  }
}

ncclResult_t Call(const Part& part, ncclRedOp_t operation) {
  const auto lock = emulator::Lock();
  const auto& [clique, rank, gpu] = part.communicator;
  emulator::Require((part.type == ncclFloat32 || part.type == ncclInt64) && operation == ncclSum,
                    "only fp32 and int64 sums are emulated");
  emulator::Require(group_depth > 0, "a thread that drives several ranks must group its calls");
  if (part.root < 0 || part.root >= clique->size) return ncclInvalidArgument;
  emulator::Require(emulator::GpuOf(part.start.stream) == gpu,
                    "a rank was given another GPU's stream");
  const size_t element = part.type == ncclInt64 ? sizeof(int64_t) : sizeof(float);
  const size_t bytes = part.count * element;
  const bool scatters = part.collective == Collective::kReduceScatter;
  const bool gathers = part.collective == Collective::kAllGather;
  if (part.collective != Collective::kBroadcast || rank == part.root) {
    emulator::RequireMemory(gpu, part.send, bytes * (scatters ? clique->size : 1), element,
                            "NCCL's input");
  }
  if (part.collective != Collective::kReduce || rank == part.root) {
    emulator::RequireMemory(gpu, part.receive, bytes * (gathers ? clique->size : 1), element,
                            "NCCL's output");
  }
  if (scatters || gathers) {
    const auto whole = reinterpret_cast<uintptr_t>(scatters ? part.send : part.receive);
    const auto own = reinterpret_cast<uintptr_t>(scatters ? part.receive : part.send);
    emulator::Require(
        own == whole + rank * bytes || own + bytes <= whole || own >= whole + clique->size * bytes,
        "NCCL's buffers overlap, but not at the rank's own part");
  }
  grouped_parts.push_back(part);
  return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclSystemError ? "unhandled system error" : "invalid usage";
}

ncclResult_t ncclCommInitAll(ncclComm_t* communicators, int count, const int* gpus) {
  const std::set<int> distinct(gpus, gpus + count);
  if (count < 1 || *distinct.begin() < 0 || *distinct.rbegin() >= emulator::GpuCount()) {
    return ncclInvalidArgument;
  }
  if (std::ssize(distinct) != count) return ncclInvalidUsage;
  const auto clique = std::make_shared<Clique>(Clique{.size = count, .gpus = distinct});
  RequireNoStrayContext(*clique);
  for (int rank = 0; rank < count; ++rank) {
    communicators[rank] = new ncclComm{clique, rank, gpus[rank]};
  }
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  const auto lock = emulator::Lock();
  emulator::Require(communicator->clique->async_error == ncclSuccess,
                    "a communicator that has failed must be aborted");
  RequireNoStrayContext(*communicator->clique);
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  const auto lock = emulator::Lock();
  RequireNoStrayContext(*communicator->clique);
  communicator->clique->aborted = true;
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
  const auto lock = emulator::Lock();
  // Only the last rank notices, so a caller has to ask them all.
  const Clique& clique = *communicator->clique;
  *error = communicator->rank == clique.size - 1 ? clique.async_error : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const auto lock = emulator::Lock();
  if (group_depth == 0) return ncclInvalidUsage;
  if (--group_depth == 0 && !grouped_parts.empty()) Queue(std::exchange(grouped_parts, {}));
  return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type,
                           int root, ncclComm_t communicator, cudaStream_t stream) {
  return Call({Collective::kBroadcast, *communicator, send, receive, count, type, root, {stream}},
              ncclSum);
}

ncclResult_t ncclReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t communicator,
                        cudaStream_t stream) {
  return Call({Collective::kReduce, *communicator, send, receive, count, type, root, {stream}},
              operation);
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t communicator,
                               cudaStream_t stream) {
  return Call({Collective::kReduceScatter, *communicator, send, receive, count, type, 0, {stream}},
              operation);
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return Call({Collective::kAllGather, *communicator, send, receive, count, type, 0, {stream}},
              ncclSum);
}
