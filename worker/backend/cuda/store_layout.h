#ifndef WORKER_BACKEND_CUDA_STORE_LAYOUT_H_
#define WORKER_BACKEND_CUDA_STORE_LAYOUT_H_

#include <cstdint>
#include <vector>

#include "common/tensors/flat_range.h"
#include "ps/shard/shard_store.h"

namespace shoal::cuda {

// Deals a shard's chunks to GPUs, so that each needs about the same memory. A GPU gets one run of
// whole chunks in the order of the flat space. So if the shard is the job's only one, the GPU's
// weights are a range of that space.
class StoreLayout {
 public:
  // Where a chunk lies.
  struct Place {
    FlatRange flat;
    int gpu = 0;
    int64_t weights_at = 0;  // The place in the GPU's weights.
    int64_t trained_at = 0;  // The place in the GPU's moments and sums, if the chunk is trained.
  };
  // What a GPU holds. All is empty if there are too few chunks.
  struct Share {
    FlatRange flat;  // It reaches from the start of the first chunk to the end of the last.
    int64_t weights = 0;
    int64_t trained = 0;
  };

  StoreLayout(const ps::StoreSpec& spec, int gpus);

  const Place& place(int index) const { return places_[index]; }
  const Share& share(int gpu) const { return shares_[gpu]; }

 private:
  std::vector<Place> places_;
  std::vector<Share> shares_;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_STORE_LAYOUT_H_
