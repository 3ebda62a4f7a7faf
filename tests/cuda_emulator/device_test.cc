// What the CUDA device does besides arithmetic: copies, memory, plans and failures.
#include <cmath>
#include <cstdint>
#include <memory>
#include <numeric>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cuda_emulator/machine.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/cuda/matmul.h"
#include "worker/backend/cuda/staging.h"

namespace shoal::cuda {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

float* Floats(const DeviceMemory& memory) { return reinterpret_cast<float*>(memory.get()); }

class DeviceTest : public testing::Test {
 protected:
  Device& device() { return group_->device(0); }

 private:
  const std::unique_ptr<DeviceGroup> group_ = MakeDeviceGroup({0}).value();
};

TEST_F(DeviceTest, CopiesMoreThanItsPinnedPagesHold) {
  std::vector<int32_t> values(Staging::kPages * Staging::kPageBytes / 3 + 1);
  const size_t bytes = values.size() * sizeof(int32_t);
  const DeviceMemory memory = device().Allocate(bytes).value();
  std::vector<std::vector<int32_t>> copies(2, values);
  for (int round = 0; round < 2; ++round) {
    std::iota(values.begin(), values.end(), round);
    device().CopyToDevice(values.data(), bytes, memory.get());
    device().CopyToHost(memory.get(), bytes, copies[round].data());
  }
  ASSERT_EQ(device().Synchronize(), absl::OkStatus());
  for (int round = 0; round < 2; ++round) {
    std::iota(values.begin(), values.end(), round);
    EXPECT_TRUE(copies[round] == values);
  }
}

TEST_F(DeviceTest, GoesOnAfterRunningOutOfMemory) {
  const absl::Status status = device().Allocate(size_t{1} << 40).status();
  EXPECT_EQ(status, absl::ResourceExhaustedError(
                        "allocating 1048576.0 MiB of GPU memory for cuda:0 failed: out of memory"));
  EXPECT_TRUE(device().Allocate(1).ok());
  EXPECT_EQ(device().Synchronize(), absl::OkStatus());
}

TEST_F(DeviceTest, KeepsTheFirstFailureAndThenWritesNothing) {
  const DeviceMemory x = device().Allocate(sizeof(float)).value();
  float host = 7;
  device().CopyToHost(x.get(), sizeof(host), &host);
  device().ActivationForward(Activation::kRelu, /*count=*/0, Floats(x), Floats(x));
  device().ActivationBackward(Activation::kRelu, /*count=*/0, Floats(x), Floats(x));
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(device().Synchronize().message(), HasSubstr("cuda:0: ActivationForward failed"));
  }
  EXPECT_EQ(host, 7);
}

// Or else a step that went wrong would be applied rather than skipped.
TEST_F(DeviceTest, ReluAndPoolingKeepANan) {
  const DeviceMemory memory = device().Allocate(5 * sizeof(float)).value();
  for (int place = 0; place < 4; ++place) {
    std::vector<float> x = {1, 2, 3, 4};
    x[place] = NAN;
    float y = 0;
    device().CopyToDevice(x.data(), 4 * sizeof(float), memory.get());
    device().ActivationForward(Activation::kRelu, 4, Floats(memory), Floats(memory));
    device().MaxPoolForward({{1, 2, 2, 1}}, Floats(memory), Floats(memory) + 4);
    device().CopyToHost(Floats(memory) + 4, sizeof(y), &y);
    ASSERT_EQ(device().Synchronize(), absl::OkStatus());
    EXPECT_TRUE(std::isnan(y));
  }
}

TEST_F(DeviceTest, LossesKeepANanAndArgMaxPassesOverIt) {
  struct Memory {
    float logits[4] = {NAN, 1, 2, 2};
    float values[4] = {};
    int32_t offsets[2] = {0, 2};
    int32_t labels[2] = {1, 1};
    float losses[4] = {};
    int32_t choice = -1;
  } host;
  const DeviceMemory memory = device().Allocate(sizeof(host)).value();
  auto* const gpu = reinterpret_cast<Memory*>(memory.get());
  device().CopyToDevice(&host, sizeof(host), gpu);
  device().CrossEntropy(1, 4, gpu->logits, gpu->labels, &gpu->losses[0], nullptr);
  device().SpanCrossEntropy(1, gpu->offsets, gpu->logits, gpu->labels, &gpu->losses[1], nullptr);
  device().MeanValueLoss(ValueLoss::kBinaryCrossEntropy, 1, 4, gpu->logits, gpu->values,
                         &gpu->losses[2], nullptr);
  device().MeanValueLoss(ValueLoss::kSquaredError, 1, 4, gpu->logits, gpu->values, &gpu->losses[3],
                         nullptr);
  device().ArgMax(1, 4, gpu->logits, &gpu->choice);
  device().CopyToHost(gpu, sizeof(host), &host);
  ASSERT_EQ(device().Synchronize(), absl::OkStatus());
  for (const float loss : host.losses) EXPECT_TRUE(std::isnan(loss));
  EXPECT_EQ(host.choice, 2);
}

// An infinity is how an overflow of fp16 comes to skip its step.
TEST_F(DeviceTest, RoundsToTheNearestEvenAndOverflowsToInfinity) {
  const DeviceMemory memory = device().Allocate(64).value();
  const auto rounded = [&](Dtype dtype, std::vector<float> values) {
    const Values narrow(memory.get() + 32, dtype);
    device().CopyToDevice(values.data(), values.size() * sizeof(float), memory.get());
    device().Convert(std::ssize(values), Floats(memory), narrow);
    device().Convert(std::ssize(values), narrow, Floats(memory));
    device().CopyToHost(memory.get(), values.size() * sizeof(float), values.data());
    EXPECT_EQ(device().Synchronize(), absl::OkStatus());
    return values;
  };
  EXPECT_THAT(rounded(Dtype::kBf16, {257, 259, 257.5F, -0x1p100F}),
              ElementsAre(256, 260, 258, -0x1p100F));
  EXPECT_THAT(rounded(Dtype::kFp16, {2049, 2051, 65519, -65520, 0x1p-24F}),
              ElementsAre(2048, 2052, 65504, -INFINITY, 0x1p-24F));
}

class MatmulTest : public testing::Test {
 protected:
  static constexpr int kMaxRows = Matmul::kMaxPlans + 10;

  void SetUp() override { ASSERT_EQ(matmul_.Open(), absl::OkStatus()); }
  void TearDown() override { EXPECT_EQ(stream_->Wait(), absl::OkStatus()); }

  // Multiplies, and returns how many plans the test has made so far.
  int PlansAfter(Product product) {
    EXPECT_EQ(matmul_.Multiply(product, Floats(in_), Floats(in_), WriteMode::kSet, Floats(out_)),
              absl::OkStatus());
    return emulator::algorithm_searches - earlier_searches_;
  }

 private:
  const int earlier_searches_ = emulator::algorithm_searches;
  const std::unique_ptr<Stream> stream_ = Stream::Create(0, absl::Minutes(1)).value();
  const DeviceMemory in_ = stream_->Allocate(kMaxRows * sizeof(float)).value();
  const DeviceMemory out_ = stream_->Allocate(kMaxRows * sizeof(float)).value();
  Matmul matmul_{*stream_, {}};
};

TEST_F(MatmulTest, OnePlanServesABucketOfTokenCounts) {
  for (int tokens = 2050; tokens <= 2304; tokens += 2) ASSERT_EQ(PlansAfter({tokens, 1, 1}), 1);
  EXPECT_EQ(PlansAfter({2306, 1, 1}), 2);
  for (const int tokens : {2050, 2304}) {
    EXPECT_EQ(PlansAfter({1, 1, tokens, /*transpose_a=*/true}), 3);
  }
  // The emulated library refuses the bucket's algorithm for an odd count.
  EXPECT_EQ(PlansAfter({2051, 1, 1}), 4);
  EXPECT_EQ(PlansAfter({2051, 1, 1}), 4);
}

TEST_F(MatmulTest, BoundsTheNumberOfPlans) {
  for (int columns = 1; columns <= kMaxRows; ++columns) {
    ASSERT_EQ(PlansAfter({1, columns, 1}), columns);
  }
  // The cache has kept only the plans that came after it was full.
  constexpr int kLastDropped = Matmul::kMaxPlans;
  EXPECT_EQ(PlansAfter({1, kLastDropped + 1, 1}), kMaxRows);
  EXPECT_EQ(PlansAfter({1, kLastDropped, 1}), kMaxRows + 1);
}

}  // namespace
}  // namespace shoal::cuda
