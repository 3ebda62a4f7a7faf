// Runs the same operations on the same inputs on two devices and compares what they leave.
#ifndef WORKER_BACKEND_CONFORMANCE_COMPARISON_H_
#define WORKER_BACKEND_CONFORMANCE_COMPARISON_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "models/device.h"
#include "models/dtypes.h"

namespace shoal::conformance {

// How far two results may differ, as a share of the largest magnitude in the tensor. Summing in
// another order costs a few units of fp32's 1.2e-7; TF32 would cost about 3e-4.
inline constexpr float kComparisonTolerance = 2e-5F;

// The tolerance of a result that went through the dtype or the products of `precision`. The longest
// chain, in attention's backward pass, rounds four times.
constexpr float ToleranceOf(Precision precision) {
  return kComparisonTolerance + 4 * RoundoffOf(precision);
}

// The tolerance of an fp32 sum of 16-bit numbers or their products. Tensor cores cut off their
// partial sums, which adds up over many rows; one rounding to fp16 would still cost more.
inline constexpr float kWideSumTolerance = 1e-4F;

// The tensors of one case on one device. Each tensor is an allocation of its own, and random
// contents depend only on the order of the calls. A tensor's `name` should name the operation that
// writes it.
class Fixture {
 public:
  struct Tensor {
    std::string name;
    std::vector<float> values;
    float tolerance;
    float least_scale = 0;  // See CompareValues.
  };

  struct Options {
    // All contents start as numbers that this precision's dtype holds exactly.
    Precision precision = Precision::kFp32;
    int offset = 0;  // Tensors start so many elements after an aligned address.
  };

  // Values are stored as `dtype`, which is fp32 or that of the precision.
  Fixture(Device& device, Dtype dtype, Options options)
      : device_(device), dtype_(dtype), options_(options) {}

  // An input is uniform in [-scale, scale). It is compared too, so a device may not change its
  // inputs.
  ConstValues Input(int64_t count, float scale = 1) { return Input(Random(count, scale)); }
  ConstValues Input(std::vector<float> values);
  // An output starts as NaN, for an operation to set.
  Values Output(std::string name, int64_t count);
  // An in-out tensor starts as an input does, for an operation to change or add to.
  Values InOut(std::string name, int64_t count, float scale = 1);

  // The Float forms are the same, but in fp32 whatever the dtype.
  const float* FloatInput(int64_t count, float scale = 1) {
    return FloatInput(Random(count, scale));
  }
  const float* FloatInput(std::vector<float> values);
  float* FloatOutput(std::string name, int64_t count);
  float* FloatInOut(std::string name, int64_t count, float scale = 1);
  // Marks an fp32 tensor as computed from rounded Values, which gives it their tolerance.
  float* AfterRounding(float* tensor);
  // Marks a tensor whose elements each add up `terms` products of two inputs. The error of a long
  // sum follows the size of its partial sums, whereas a few results may all be small by chance.
  void SumsProducts(ConstValues tensor, int64_t terms);

  // Indices and scratch are not compared. To check indices that were written, gather by them.
  int32_t* Indices(const std::vector<int32_t>& values);
  Values Scratch(int64_t count);

  std::vector<float> Random(int64_t count, float scale);

  // Calls `operations` unless a tensor could not be allocated.
  void Run(const std::function<void(Device&)>& operations);

  // Waits for the device and returns every tensor that is compared, in the order of creation.
  absl::StatusOr<std::vector<Tensor>> Finish() &&;

 private:
  template <typename T>
  T* Upload(const std::vector<T>& values);
  Values AddTensor(std::string name, std::vector<float> values, bool always_fp32);

  Device& device_;
  Dtype dtype_;
  Options options_;
  uint32_t draws_ = 0;
  absl::Status status_;
  std::vector<DeviceMemory> memory_;
  std::vector<Tensor> tensors_;
  std::vector<Values> addresses_;  // Where each of tensors_ lies on the device.
};

struct Case {
  std::string description;  // The shape, for messages.
  std::function<void(Fixture&)> run;
};

// Fails at the first value that is not finite, or is further from the expected one than `tolerance`
// times the largest expected magnitude, or times `least_scale` if that is more.
absl::Status CompareValues(absl::Span<const float> expected, absl::Span<const float> actual,
                           float tolerance, float least_scale = 0);

// Fails with the name of the first tensor in which `candidate` differs from `reference`, which
// computes in fp32.
absl::Status CompareDevices(const Case& test_case, Device& reference, Device& candidate,
                            Fixture::Options options = {});

}  // namespace shoal::conformance

#endif  // WORKER_BACKEND_CONFORMANCE_COMPARISON_H_
