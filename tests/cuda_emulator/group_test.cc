// The group of GPUs: how weights and gradients move, and how it fails.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <numeric>
#include <random>
#include <string_view>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/memory.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/cuda/buckets.h"
#include "worker/backend/cuda/cuda_device.h"

namespace shoal::cuda {
namespace {

using emulator::WithFault;
using emulator::WithGpus;
using testing::HasSubstr;

constexpr int kCount = 1001;
constexpr absl::Duration kShortTimeout = absl::Seconds(2);

float* Floats(const DeviceMemory& memory) { return reinterpret_cast<float*>(memory.get()); }

// Weights exist only once they are awaited, and the gradient is read the moment it is released.
class StrictHost final : public Flow {
 public:
  StrictHost(DeviceGroup& group, float first_weight) : group_(group), first_weight_(first_weight) {
    std::ranges::fill(group.host_weights(), NAN);
  }

  void AwaitWeights(FlatRange range) override {
    awaited += range.size();
    std::iota(group_.host_weights().begin(), group_.host_weights().begin() + range.end,
              first_weight_);
  }
  void Release(int64_t begin) override {
    const auto part = group_.host_gradient().subspan(begin, first_released - begin);
    std::ranges::copy(part, gradient.begin() + begin);
    first_released = begin;
  }

  int64_t awaited = 0;
  int64_t first_released = kCount;
  std::vector<float> gradient = std::vector<float>(kCount, NAN);

 private:
  DeviceGroup& group_;
  float first_weight_;
};

// Device i's gradient becomes i + 1 times its weights, a range at a time, as in a backward pass.
void QueuePasses(DeviceGroup& group) {
  constexpr int kRangeSize = 91;
  for (int i = 0; i < group.size(); ++i) {
    for (int begin = kCount - kRangeSize; begin >= 0; begin -= kRangeSize) {
      group.flow(i)->AwaitWeights({begin, begin + kRangeSize});
      const Values rounded(const_cast<void*>(group.rounded_weights(i)), group.dtype());
      group.device(i).Convert(kRangeSize,
                              (rounded ? ConstValues(rounded) : group.weights(i)) + begin,
                              group.gradient(i) + begin);
      group.device(i).Scale(kRangeSize, static_cast<float>(i + 1), group.gradient(i) + begin);
      group.flow(i)->Release(begin);
    }
  }
}

absl::Status RunLease(DeviceGroup& group, Flow& host, FlatRange changed = {0, kCount},
                      float factor = 1) {
  group.Begin(host, changed);
  QueuePasses(group);
  absl::Status status = group.BeginSum(factor);
  if (status.ok()) status = group.FinishSum();
  status.Update(group.Finish());
  return status;
}

std::unique_ptr<DeviceGroup> Open(const std::vector<int>& ordinals,
                                  Precision precision = Precision::kFp32,
                                  FlatRange summed = {0, kCount}) {
  auto group = MakeDeviceGroup(ordinals, precision, kShortTimeout).value();
  EXPECT_EQ(group->AllocateParameters(kCount, summed), absl::OkStatus());
  return group;
}

void ExpectStepsSum(const std::vector<int>& ordinals, Precision precision = Precision::kFp32,
                    FlatRange summed = {0, kCount}) {
  const auto group = Open(ordinals, precision, summed);
  const int size = group->size();
  ASSERT_EQ(size, std::ssize(ordinals));
  const float factor = precision == Precision::kFp16 ? 0.25F : 1;
  const int multiple = size * (size + 1) / 2;
  for (const float first : {1.0F, -500.0F}) {
    StrictHost host(*group, first);
    ASSERT_EQ(RunLease(*group, host, {0, kCount}, factor), absl::OkStatus());
    EXPECT_EQ(host.awaited, kCount) << "each weight is copied in once";
    for (int64_t i = summed.begin; i < summed.end; ++i) {
      ASSERT_EQ(host.gradient[i], (first + i) * multiple * factor) << i;
    }
  }
}

TEST(BucketsTest, PartsAreEqualAndCoverTheRangeOnce) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const int gpus = 1 + static_cast<int>(random() % 8);
    const auto begin = static_cast<int64_t>(random() % 5000);
    const FlatRange range = {begin,
                             begin + 1 + static_cast<int64_t>(random() >> (random() % 29 + 3))};
    const Buckets buckets(range, gpus);
    int64_t next = range.begin;
    for (int bucket = 0; bucket < buckets.size(); ++bucket) {
      ASSERT_EQ(buckets.Whole(bucket).size() % gpus, 0);
      ASSERT_LE(buckets.Whole(bucket).end, range.end + Buckets::Padding(gpus));
      ASSERT_GT(buckets.Content(bucket).size(), 0);
      for (int gpu = 0; gpu < gpus; ++gpu) {
        const FlatRange part = Overlap(buckets.Part(buckets.Whole(bucket), gpu), range);
        ASSERT_EQ(part.begin, next);
        next = part.end;
      }
    }
    ASSERT_EQ(next, range.end);
  }
}

TEST(GroupTest, SumsTheGradientsOfOneTwoAndThreeGpus) {
  const auto gpus = WithGpus(3);
  const size_t allocations = emulator::AllocationCount();
  for (const std::vector<int>& ordinals : {std::vector{0}, {2}, {0, 1}, {2, 0}, {0, 1, 2}}) {
    ExpectStepsSum(ordinals);
    ExpectStepsSum(ordinals, Precision::kFp16, {333, 770});
  }
  EXPECT_EQ(emulator::AllocationCount(), allocations);
  EXPECT_NE(std::getenv("NCCL_SOCKET_IFNAME"), nullptr);
}

// Emulated streams run no further than a wait needs, so what BeginSum releases left before the
// passes had ended.
TEST(GroupTest, TransfersRunBesideThePasses) {
  const auto gpus = WithGpus(2);
  const auto group = Open({0, 1});
  StrictHost host(*group, 1);
  group->Begin(host, {0, kCount});
  group->flow(0)->AwaitWeights({0, 1});
  EXPECT_LT(host.awaited, kCount / 4);
  QueuePasses(*group);
  EXPECT_EQ(host.first_released, kCount);
  ASSERT_EQ(group->BeginSum(1), absl::OkStatus());
  EXPECT_LT(host.first_released, kCount);
  EXPECT_EQ(host.gradient.back(), 3 * kCount);
}

TEST(GroupTest, CopiesOnlyTheWeightsThatMayHaveChanged) {
  const auto group = Open({0});
  StrictHost first(*group, 1);
  ASSERT_EQ(RunLease(*group, first, {900, kCount}), absl::OkStatus());
  EXPECT_EQ(first.awaited, kCount);
  StrictHost second(*group, 2);
  ASSERT_EQ(RunLease(*group, second, {900, kCount}), absl::OkStatus());
  EXPECT_LT(second.awaited, kCount / 4);
  EXPECT_EQ(second.gradient[0], 1);
  EXPECT_EQ(second.gradient[900], 902);
}

TEST(GroupTest, CopiesTheGradientIntoOfferedMemoryIfThatCanBePinned) {
  std::vector<float> offered(kCount);
  for (const std::string_view name : {std::string_view(), emulator::kNoPinning}) {
    const auto fault = WithFault(name);
    const auto group = MakeDeviceGroup({0}).value();
    group->OfferPushMemory(reinterpret_cast<std::byte*>(offered.data()), /*fixed_point=*/false);
    ASSERT_EQ(group->AllocateParameters(kCount, {0, kCount}), absl::OkStatus());
    StrictHost host(*group, 1);
    ASSERT_EQ(RunLease(*group, host), absl::OkStatus());
    EXPECT_EQ(group->host_gradient().data() == offered.data(), name.empty());
    EXPECT_EQ(host.gradient.back(), kCount);
  }
}

TEST(GroupTest, AllocatesNoGradientsIfNothingIsSummed) {
  const auto gpus = WithGpus(2);
  const auto group = MakeDeviceGroup({0, 1}).value();
  const size_t allocations = emulator::AllocationCount();
  ASSERT_EQ(group->AllocateParameters(kCount, {}), absl::OkStatus());
  // The weights of each GPU and of the host.
  EXPECT_EQ(emulator::AllocationCount(), allocations + 3);
  EXPECT_TRUE(group->host_gradient().empty());
}

TEST(GroupTest, MayBeUsedByAnotherThreadThanOpenedIt) {
  const auto gpus = WithGpus(2);
  const auto group = MakeDeviceGroup({1}).value();
  Device& device = group->device(0);
  const DeviceMemory x = device.Allocate(sizeof(float)).value();
  float value = -2;
  device.CopyToDevice(&value, sizeof(value), x.get());
  std::thread([&] {
    device.ActivationForward(Activation::kTanh, 1, Floats(x), Floats(x));
    device.CopyToHost(x.get(), sizeof(value), &value);
    EXPECT_EQ(device.Synchronize(), absl::OkStatus());
  }).join();
  EXPECT_FLOAT_EQ(value, std::tanh(-2.0F));
}

TEST(GroupTest, OneGpuNeedsNoNccl) {
  const auto fault = WithFault(emulator::kNcclError);
  ExpectStepsSum({0});
}

TEST(GroupTest, RefusesToOpenIfNcclAddsWrongly) {
  const auto gpus = WithGpus(2);
  const auto fault = WithFault(emulator::kNcclWrongSum);
  EXPECT_THAT(MakeDeviceGroup({0, 1}).status().message(), HasSubstr("sum across the GPUs"));
}

absl::Status SumWithFault(std::string_view name) {
  const auto gpus = WithGpus(3);
  const auto group = Open({0, 1, 2});
  const auto fault = WithFault(name);
  StrictHost host(*group, 1);
  const absl::Status status = RunLease(*group, host);
  EXPECT_FALSE(group->device(2).Synchronize().ok());
  EXPECT_FALSE(RunLease(*group, host).ok());
  EXPECT_EQ(host.first_released, kCount);
  return status;
}

// The first GPU is stuck in NCCL, and must not wait out its deadline.
TEST(GroupTest, NamesTheGpuThatCrashed) {
  EXPECT_EQ(SumWithFault(emulator::kCrash).message(),
            "cuda:2: work on the GPU failed: an illegal memory access was encountered");
}

TEST(GroupTest, ReleasesNothingAfterALaunchHasFailed) {
  const auto group = Open({0});
  group->device(0).Scale(/*count=*/0, 1, group->gradient(0));
  StrictHost host(*group, 1);
  EXPECT_THAT(RunLease(*group, host).message(), HasSubstr("cuda:0: Scale failed"));
  EXPECT_EQ(host.first_released, kCount);
}

TEST(GroupTest, ReportsAnErrorThatOneRankOfNcclSees) {
  EXPECT_THAT(SumWithFault(emulator::kNcclError).message(), HasSubstr("unhandled system error"));
}

TEST(GroupTest, GivesUpOnASumThatHangs) {
  EXPECT_EQ(SumWithFault(emulator::kNcclHang).code(), absl::StatusCode::kDeadlineExceeded);
}

// The test has a process of its own, since what a hung GPU holds is leaked on purpose.
TEST(GroupDeathTest, GivesUpOnAGpuThatHangsAndStillCloses) {
  const auto hang = [] {
    auto group = Open({0});
    const auto fault = WithFault(emulator::kHang);
    IdleFlow host;
    const absl::Status status = RunLease(*group, host);
    group.reset();
    std::cerr << status;
    std::_Exit(0);
  };
  EXPECT_EXIT(hang(), testing::ExitedWithCode(0), "cuda:0: the GPU did not finish within 2s");
}

}  // namespace
}  // namespace shoal::cuda
