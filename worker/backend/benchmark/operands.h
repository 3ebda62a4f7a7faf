#ifndef WORKER_BACKEND_BENCHMARK_OPERANDS_H_
#define WORKER_BACKEND_BENCHMARK_OPERANDS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "models/device.h"

namespace shoal::benchmark {

// The tensors of one timed operation. They hold random numbers in [-1, 1), because a GPU draws less
// power on zeros and then runs faster.
class Operands {
 public:
  Operands(Device& device, Dtype dtype);

  // Each returns a new tensor, and adds to bytes() its size times `passes`: 1 for a tensor that the
  // operation reads or writes, 2 for one that it changes, and 0 for scratch space.
  Values Tensor(int64_t count, double passes = 1) { return Make(count, dtype_, passes); }
  float* Floats(int64_t count, double passes = 1) {
    return Make(count, Dtype::kFp32, passes).floats();
  }
  int32_t* Indices(const std::vector<int32_t>& values);

  // The least traffic to memory that the operation needs.
  double bytes() const { return bytes_; }
  // After a failure, the tensors may be null.
  const absl::Status& status() const { return status_; }

 private:
  Values Make(int64_t count, Dtype dtype, double passes);
  std::byte* Allocate(size_t bytes);

  Device& device_;
  Dtype dtype_;
  std::vector<DeviceMemory> memory_;
  std::vector<float> noise_;  // Every tensor repeats these numbers.
  double bytes_ = 0;
  absl::Status status_;
};

}  // namespace shoal::benchmark

#endif  // WORKER_BACKEND_BENCHMARK_OPERANDS_H_
