#ifndef WORKER_BACKEND_CUDA_BORROWED_PINS_H_
#define WORKER_BACKEND_CUDA_BORROWED_PINS_H_

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "models/device_group.h"
#include "worker/backend/cuda/gpu_streams.h"

namespace shoal::cuda {

// Pins the weights that leases borrow, so that GPUs can copy them from a server's memory. A server
// updates a chunk where it lies, so a pin usually serves many steps. Only such chunks are pinned,
// never the whole segment, of which most has no pages.
class BorrowedPins {
 public:
  // Both arguments must outlive the pins. The first success and the first refusal add a notice.
  BorrowedPins(GpuStreams& streams, std::vector<std::string>& notices)
      : streams_(streams), notices_(notices) {}

  // Returns whether GPUs may copy from `weights` until EndLease.
  bool Pin(const BorrowedWeights& weights);

  // Lets go of what this lease did not use, such as a dead server's memory. No stream may be busy.
  void EndLease();

 private:
  struct Entry {
    BorrowedWeights weights;
    Owned<std::byte> pin;  // Declared after `weights`, so that it ends while they are mapped.
    bool used = true;
  };

  absl::Status Add(const BorrowedWeights& weights);

  GpuStreams& streams_;
  std::vector<std::string>& notices_;
  std::map<const float*, Entry> entries_;
  bool has_pinned_ = false;
  bool refused_ = false;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_BORROWED_PINS_H_
