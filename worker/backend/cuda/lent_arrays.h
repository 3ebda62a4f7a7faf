// What the payloads of Packing::on_devices hold. Each describes memory on the GPUs of one worker.
#ifndef WORKER_BACKEND_CUDA_LENT_ARRAYS_H_
#define WORKER_BACKEND_CUDA_LENT_ARRAYS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/log/check.h"
#include "common/base/mutex.h"
#include "common/protocol/payload.h"
#include "common/tensors/flat_range.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// A store's weights. The payload keeps them alive and unchanged, so whoever has queued work that
// reads them must keep the payload until that work has ended.
struct LentWeights {
  struct Part {
    FlatRange range;  // What the GPU holds of the flat space. It may be empty.
    const float* values;
    Event written;
  };
  std::vector<Part> gpus;
};

// A lease's complete gradient. Each GPU has the sum of the range whose weights it lent. The memory
// stays the worker's, so the store queues its reading while it holds `mutex`, and only if the
// gradient has not been taken back.
struct LentGradient {
  struct Part {
    const std::byte* values;
    const Event* read;  // The store records this after its reading.
  };
  std::vector<Part> gpus;
  int64_t first = 0;  // The place of each part's `values` in the flat space.
  bool fixed_point = false;
  float factor = 1;  // The gradient is this multiple of the values.

  mutable Mutex mutex;
  bool taken_back ABSL_GUARDED_BY(mutex) = false;
};

template <typename Lent>
Payload AsPayload(const std::shared_ptr<const void>& owner, const Lent& lent) {
  return {owner, absl::MakeConstSpan(&lent, 1)};
}

template <typename Lent>
const Lent& FromPayload(const Payload& payload) {
  CHECK_EQ(payload.size(), sizeof(Lent));
  return payload.As<Lent>().front();
}

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_LENT_ARRAYS_H_
