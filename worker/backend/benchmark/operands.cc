#include "worker/backend/benchmark/operands.h"

#include <algorithm>
#include <random>
#include <utility>

namespace shoal::benchmark {
namespace {

// No width of BERT-base divides this, so neighbouring rows of a matrix differ.
constexpr int64_t kNoiseCount = 8 * 8191;

}  // namespace

Operands::Operands(Device& device, Dtype dtype)
    : device_(device), dtype_(dtype), noise_(kNoiseCount) {
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : noise_) value = uniform(random);
}

int32_t* Operands::Indices(const std::vector<int32_t>& values) {
  const size_t bytes = values.size() * sizeof(int32_t);
  std::byte* memory = Allocate(bytes);
  if (status_.ok()) device_.CopyToDevice(values.data(), bytes, memory);
  return reinterpret_cast<int32_t*>(memory);
}

Values Operands::Make(int64_t count, Dtype dtype, double passes) {
  bytes_ += passes * static_cast<double>(count * BytesOf(dtype));
  const Values tensor(Allocate(count * BytesOf(dtype)), dtype);
  int64_t filled = std::min(count, kNoiseCount);
  const Values uploaded(Allocate(filled * sizeof(float)), Dtype::kFp32);
  if (!status_.ok()) return tensor;
  device_.CopyToDevice(noise_.data(), filled * sizeof(float), uploaded.data());
  device_.Convert(filled, uploaded, tensor);
  // Doubling takes few launches, each of which a profiler would stop at.
  for (; filled < count; filled *= 2) {
    device_.Convert(std::min(filled, count - filled), tensor, tensor + filled);
  }
  return tensor;
}

std::byte* Operands::Allocate(size_t bytes) {
  absl::StatusOr<DeviceMemory> memory = device_.Allocate(bytes);
  status_.Update(memory.status());
  return memory.ok() ? memory_.emplace_back(*std::move(memory)).get() : nullptr;
}

}  // namespace shoal::benchmark
