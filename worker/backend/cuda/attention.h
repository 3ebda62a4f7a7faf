#ifndef WORKER_BACKEND_CUDA_ATTENTION_H_
#define WORKER_BACKEND_CUDA_ATTENTION_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "models/device.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// Device's attention: fused on tensor cores where those kernels take it, or else by the plain ones,
// on fp32 copies if need be. Call every method from within Stream::Run.
class Attention {
 public:
  explicit Attention(Stream& stream) : stream_(stream) {}

  absl::Status Forward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                       AttentionState state);
  absl::Status Backward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                        AttentionState state, ConstValues d_context, Values d_qkv, float* d_bias);

 private:
  Stream& stream_;
  Scratch scratch_{stream_};
  Scratch qkv_{stream_};
  Scratch context_{stream_};
  Scratch d_context_{stream_};
  Scratch d_qkv_{stream_};
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_ATTENTION_H_
