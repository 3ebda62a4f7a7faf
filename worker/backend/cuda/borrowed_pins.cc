#include "worker/backend/cuda/borrowed_pins.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace shoal::cuda {
namespace {

absl::Status CheckSupport(GpuStreams& streams) {
  for (int gpu = 0; gpu < streams.size(); ++gpu) {
    const int ordinal = streams.compute(gpu).ordinal();
    cudaDeviceProp properties = {};
    RETURN_IF_ERROR(CUDA_CALL(cudaGetDeviceProperties, &properties, ordinal));
    if (properties.hostRegisterReadOnlySupported == 0) {
      return absl::UnimplementedError(absl::StrCat("cuda:", ordinal, " pins no read-only memory"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool BorrowedPins::Pin(const BorrowedWeights& weights) {
  if (const auto found = entries_.find(weights.values.data()); found != entries_.end()) {
    Entry& entry = found->second;
    // A pin holds physical pages. If the server has others there now, a GPU would read the old
    // ones.
    const bool holds = entry.weights.page_generation == weights.page_generation &&
                       entry.weights.values.size() == weights.values.size();
    entry.used |= holds;
    return holds;
  }
  if (refused_ || !streams_.transfer(0).status().ok()) return false;
  if (const absl::Status status = Add(weights); !status.ok()) {
    refused_ = true;
    notices_.push_back(absl::StrCat("cannot pin a server's shared memory (", status.message(),
                                    "), so weights are copied once more on their way to the GPU"));
    return false;
  }
  if (!std::exchange(has_pinned_, true)) {
    notices_.emplace_back("weights are copied to the GPU straight from a server's shared memory");
  }
  return true;
}

absl::Status BorrowedPins::Add(const BorrowedWeights& weights) {
  if (!has_pinned_) RETURN_IF_ERROR(CheckSupport(streams_));
  ASSIGN_OR_RETURN(Owned<std::byte> pin,
                   streams_.transfer(0).PinReadOnly(weights.values.data(),
                                                    weights.values.size() * sizeof(float)));
  entries_.emplace(weights.values.data(), Entry{weights, std::move(pin)});
  return absl::OkStatus();
}

void BorrowedPins::EndLease() {
  std::erase_if(entries_, [](const auto& pair) { return !pair.second.used; });
  for (auto& [address, entry] : entries_) entry.used = false;
}

}  // namespace shoal::cuda
