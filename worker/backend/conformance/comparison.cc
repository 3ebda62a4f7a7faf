#include "worker/backend/conformance/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/philox.h"
#include "common/base/status_macros.h"
#include "hwy/base.h"

namespace shoal::conformance {
namespace {

absl::StatusOr<std::vector<Fixture::Tensor>> RunCase(const Case& test_case, Device& device,
                                                     Dtype dtype, Fixture::Options options) {
  Fixture fixture(device, dtype, options);
  test_case.run(fixture);
  return std::move(fixture).Finish();
}

// These two convert between a float and the bits of a 16-bit dtype.
uint16_t ToBits(float value, Dtype dtype) {
  return dtype == Dtype::kBf16 ? hwy::BitCastScalar<uint16_t>(hwy::BF16FromF32(value))
                               : hwy::BitCastScalar<uint16_t>(hwy::F16FromF32(value));
}
float FromBits(uint16_t bits, Dtype dtype) {
  return dtype == Dtype::kBf16 ? hwy::F32FromBF16(hwy::BitCastScalar<hwy::bfloat16_t>(bits))
                               : hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(bits));
}

std::vector<float> Nans(int64_t count) {
  return std::vector<float>(count, std::numeric_limits<float>::quiet_NaN());
}

}  // namespace

template <typename T>
T* Fixture::Upload(const std::vector<T>& values) {
  absl::StatusOr<DeviceMemory> memory =
      device_.Allocate((options_.offset + values.size()) * sizeof(T));
  status_.Update(memory.status());
  if (!memory.ok()) return nullptr;
  T* address = reinterpret_cast<T*>(memory->get()) + options_.offset;
  memory_.push_back(*std::move(memory));
  device_.CopyToDevice(values.data(), values.size() * sizeof(T), address);
  return address;
}

Values Fixture::AddTensor(std::string name, std::vector<float> values, bool always_fp32) {
  const Dtype rounding = DtypeOf(options_.precision);
  std::vector<uint16_t> bits(rounding == Dtype::kFp32 ? 0 : values.size());
  for (size_t i = 0; i < bits.size(); ++i) {
    // All ones are a NaN in both 16-bit dtypes.
    bits[i] = std::isnan(values[i]) ? 0xFFFF : ToBits(values[i], rounding);
    if (!std::isnan(values[i])) values[i] = FromBits(bits[i], rounding);
  }
  const bool narrow = !always_fp32 && dtype_ != Dtype::kFp32;
  addresses_.push_back(narrow ? Values(Upload(bits), dtype_) : Upload(values));
  const bool wide_sum = always_fp32 && rounding != Dtype::kFp32;
  tensors_.push_back({std::move(name), std::move(values),
                      wide_sum ? kWideSumTolerance : ToleranceOf(options_.precision)});
  return addresses_.back();
}

std::vector<float> Fixture::Random(int64_t count, float scale) {
  std::vector<float> values(count);
  PhiloxBlock bits = {};
  for (size_t i = 0; i < values.size(); ++i) {
    if (i % bits.size() == 0) bits = Philox({}, {draws_++});
    values[i] = scale * (static_cast<float>(bits[i % bits.size()] >> 8) * 0x1p-23F - 1);
  }
  return values;
}

ConstValues Fixture::Input(std::vector<float> values) {
  return AddTensor("an input", std::move(values), false);
}

Values Fixture::Output(std::string name, int64_t count) {
  return AddTensor(std::move(name), Nans(count), false);
}

Values Fixture::InOut(std::string name, int64_t count, float scale) {
  return AddTensor(std::move(name), Random(count, scale), false);
}

const float* Fixture::FloatInput(std::vector<float> values) {
  return AddTensor("an input", std::move(values), true).floats();
}

float* Fixture::FloatOutput(std::string name, int64_t count) {
  return AddTensor(std::move(name), Nans(count), true).floats();
}

float* Fixture::FloatInOut(std::string name, int64_t count, float scale) {
  return AddTensor(std::move(name), Random(count, scale), true).floats();
}

float* Fixture::AfterRounding(float* tensor) {
  const auto found = std::ranges::find(addresses_, tensor, &Values::floats);
  tensors_[found - addresses_.begin()].tolerance = ToleranceOf(options_.precision);
  return tensor;
}

void Fixture::SumsProducts(ConstValues tensor, int64_t terms) {
  constexpr int64_t kLongSum = 4096;
  if (terms < kLongSum) return;
  // A product of two numbers that are uniform in [-1, 1) has a standard deviation of 1/3. Twice
  // that of the sum is what the largest of a few dozen results reaches anyway.
  const auto found = std::ranges::find(addresses_, tensor.data(), &Values::data);
  tensors_[found - addresses_.begin()].least_scale = 2 * std::sqrt(static_cast<float>(terms)) / 3;
}

int32_t* Fixture::Indices(const std::vector<int32_t>& values) { return Upload(values); }

Values Fixture::Scratch(int64_t count) { return {Upload(Nans(count)), dtype_}; }

void Fixture::Run(const std::function<void(Device&)>& operations) {
  if (status_.ok()) operations(device_);
}

absl::StatusOr<std::vector<Fixture::Tensor>> Fixture::Finish() && {
  RETURN_IF_ERROR(status_);
  std::vector<std::vector<uint16_t>> bits(tensors_.size());
  for (size_t i = 0; i < tensors_.size(); ++i) {
    std::vector<float>& values = tensors_[i].values;
    const Dtype dtype = addresses_[i].dtype();
    if (dtype != Dtype::kFp32) bits[i].resize(values.size());
    device_.CopyToHost(addresses_[i].data(), values.size() * BytesOf(dtype),
                       bits[i].empty() ? static_cast<void*>(values.data()) : bits[i].data());
  }
  RETURN_IF_ERROR(device_.Synchronize());
  for (size_t i = 0; i < tensors_.size(); ++i) {
    std::ranges::transform(bits[i], tensors_[i].values.begin(), [&](uint16_t value) {
      // Highway reads fp16's infinities and NaNs as large numbers.
      constexpr uint16_t kExponent = 0x7C00;
      return dtype_ == Dtype::kFp16 && (value & kExponent) == kExponent ? NAN
                                                                        : FromBits(value, dtype_);
    });
  }
  return std::move(tensors_);
}

absl::Status CompareValues(absl::Span<const float> expected, absl::Span<const float> actual,
                           float tolerance, float least_scale) {
  CHECK(expected.size() == actual.size());
  float largest = least_scale;
  for (const float value : expected) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < expected.size(); ++i) {
    const float difference = std::abs(actual[i] - expected[i]);
    if (!std::isfinite(difference) || difference > tolerance * largest) {
      return absl::InternalError(
          absl::StrFormat("element %d is %.9g instead of %.9g", i, actual[i], expected[i]));
    }
  }
  return absl::OkStatus();
}

absl::Status CompareDevices(const Case& test_case, Device& reference, Device& candidate,
                            Fixture::Options options) {
  ASSIGN_OR_RETURN(const auto expected, RunCase(test_case, reference, Dtype::kFp32, options));
  const auto actual = RunCase(test_case, candidate, DtypeOf(options.precision), options);
  if (!actual.ok()) {
    return {actual.status().code(),
            absl::StrCat(test_case.description, ": ", actual.status().message())};
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    const absl::Status status = CompareValues(expected[i].values, (*actual)[i].values,
                                              expected[i].tolerance, expected[i].least_scale);
    if (!status.ok()) {
      return absl::InternalError(
          absl::StrCat(expected[i].name, " (", test_case.description, "): ", status.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace shoal::conformance
