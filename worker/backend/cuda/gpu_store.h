#ifndef WORKER_BACKEND_CUDA_GPU_STORE_H_
#define WORKER_BACKEND_CUDA_GPU_STORE_H_

#include <cstddef>
#include <memory>

#include "ps/shard/shard_store.h"
#include "worker/backend/cuda/gpu_streams.h"

namespace shoal::cuda {

// Makes a store that is split among a worker's GPUs. It has streams of its own and never calls
// NCCL, so the worker may compute meanwhile on another thread. It waits for the GPUs only to return
// norms or values to the host, or for room to upload, and as long at most as the worker would.
std::unique_ptr<ps::ShardStore> MakeGpuStore(const ps::StoreSpec& spec, const GpuStreams& worker);

// Implements ShardHost::StoreBytes.
size_t GpuStoreBytes(const ps::StoreSpec& spec, int gpus, int open_steps);

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_GPU_STORE_H_
