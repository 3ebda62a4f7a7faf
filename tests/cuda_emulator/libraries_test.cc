// How the CUDA device chooses among the algorithms of cuBLASLt and cuDNN, and what it does when
// they fail.
#include <memory>
#include <string_view>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/conformance/cases.h"
#include "worker/backend/conformance/comparison.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/cuda/matmul.h"

namespace shoal::cuda {
namespace {

using conformance::Case;
using conformance::ConvolutionCase;
using conformance::LinearCase;
using testing::Each;
using testing::HasSubstr;

// 34 rows are not the largest of their bucket.
constexpr LinearShape kLinear = {.rows = 34, .inputs = 16, .outputs = 8};
constexpr ConvolutionShape kConvolution = {.input = {2, 6, 7, 4}, .filters = 6, .kernel = 3};

// Compares a fresh device with the CPU.
absl::Status Compare(const Case& test_case, Precision precision = Precision::kFp32,
                     bool deterministic = true) {
  const auto gpus = MakeDeviceGroup({0}, precision, kGpuTimeout, deterministic).value();
  return conformance::CompareDevices(test_case, *cpu::MakeDevice(1), gpus->device(0), {precision});
}

TEST(LibrariesTest, ProductsAreRightWhenAlgorithmsAreRefused) {
  for (const std::string_view fault :
       {emulator::kCublasFirstChoice, emulator::kCublasOtherShape, emulator::kCublasEpilogue}) {
    const auto scoped_fault = emulator::WithFault(fault);
    for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
      EXPECT_EQ(Compare(LinearCase(kLinear), precision), absl::OkStatus()) << fault;
      EXPECT_EQ(Compare(conformance::DecodeCase(34, 18), precision), absl::OkStatus()) << fault;
    }
  }
}

TEST(LibrariesTest, AProductThatNothingRunsNamesItsShape) {
  const auto scoped_fault = emulator::WithFault(emulator::kNoCublas);
  EXPECT_THAT(Compare(LinearCase(kLinear)).message(),
              HasSubstr("cuda:0: multiplying 34x16 times 16x8: cublasLtMatmul failed"));
}

TEST(LibrariesTest, ConvolutionsAreRightWhenAlgorithmsAreRefused) {
  const auto scoped_fault = emulator::WithFault(emulator::kCudnnFirstChoice);
  for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
    EXPECT_EQ(Compare(ConvolutionCase(kConvolution), precision), absl::OkStatus());
  }
}

TEST(LibrariesTest, CudnnRunsEveryPassWithoutItsListOrItsSixteenBits) {
  const auto convolutions_with = [](std::string_view fault) {
    const auto scoped_fault = emulator::WithFault(fault);
    const int before = emulator::queued_convolutions;
    EXPECT_EQ(Compare(ConvolutionCase(kConvolution), Precision::kFp16), absl::OkStatus()) << fault;
    return emulator::queued_convolutions - before;
  };
  const int all = convolutions_with("");
  EXPECT_GE(all, 3);
  EXPECT_EQ(convolutions_with(emulator::kCudnnNoList), all);
  EXPECT_EQ(convolutions_with(emulator::kCudnn16Bits), all);
}

TEST(LibrariesTest, PlainConvolutionsAreRight) {
  const auto scoped_fault = emulator::WithFault(emulator::kCudnnRefusal);
  for (const ConvolutionShape shape :
       {kConvolution,
        {.input = {1, 9, 8, 3}, .filters = 2, .kernel = 5, .stride = 2, .padding = 3},
        {.input = {2, 1, 1, 2}, .filters = 3, .kernel = 3, .padding = 1},
        {.input = {2, 6, 5, 2}, .filters = 3, .kernel = 1, .stride = 2},
        {.input = {2, 8, 7, 5},
         .filters = 5,
         .kernel = 3,
         .stride = 2,
         .padding = 1,
         .depthwise = true}}) {
    for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
      const int before = emulator::queued_convolutions;
      EXPECT_EQ(Compare(ConvolutionCase(shape), precision), absl::OkStatus());
      EXPECT_EQ(emulator::queued_convolutions, before);
    }
  }
}

TEST(LibrariesTest, CudnnIsAskedOnceForEachPassOfAShape) {
  const auto gpus = MakeDeviceGroup({0}).value();
  const int before = emulator::algorithm_searches;
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(conformance::CompareDevices(ConvolutionCase(kConvolution), *cpu::MakeDevice(1),
                                          gpus->device(0)),
              absl::OkStatus());
    EXPECT_EQ(emulator::algorithm_searches - before, 3);
  }
}

TEST(LibrariesTest, OnlyConvolutionsNeedCudnn) {
  const auto scoped_fault = emulator::WithFault(emulator::kNoCudnn);
  EXPECT_EQ(Compare(LinearCase(kLinear)), absl::OkStatus());
  EXPECT_THAT(Compare(ConvolutionCase(kConvolution)).message(),
              HasSubstr("convolutions need cuDNN"));
}

// The forward pass, which sets its result, goes on to the second choice. The pass that adds stops.
TEST(LibrariesTest, AConvolutionThatMayHaveAddedIsNotRepeated) {
  const auto scoped_fault = emulator::WithFault(emulator::kLateFailure);
  const auto convolutions_until_failure = [](bool deterministic) {
    const int before = emulator::queued_convolutions;
    EXPECT_THAT(Compare(ConvolutionCase(kConvolution), Precision::kFp32, deterministic).message(),
                HasSubstr("CUDNN_STATUS_EXECUTION_FAILED"));
    return emulator::queued_convolutions - before;
  };
  EXPECT_EQ(convolutions_until_failure(/*deterministic=*/true), 1);
  EXPECT_GT(convolutions_until_failure(/*deterministic=*/false), 2);
}

// Multiplies a column of ones by 1, into a column that starts as ones.
class OnesProduct {
 public:
  explicit OnesProduct(Matmul::Options options) : matmul_(*stream_, options) {
    EXPECT_EQ(matmul_.Open(), absl::OkStatus());
  }

  absl::Status Run(int rows, WriteMode mode) {
    result_.assign(rows, 1);
    for (const DeviceMemory* memory : {&in_, &out_}) {
      device_->CopyToDevice(result_.data(), rows * sizeof(float), memory->get());
    }
    const int before = emulator::queued_products;
    const ConstValues ones(in_.get(), Dtype::kFp32);
    absl::Status status =
        matmul_.Multiply({rows, 1, 1}, ones, ones, mode, {out_.get(), Dtype::kFp32});
    products_ = emulator::queued_products - before;
    device_->CopyToHost(out_.get(), rows * sizeof(float), result_.data());
    status.Update(device_->Synchronize());
    return status;
  }

  // What the last Run left, and how many products it queued.
  const std::vector<float>& result() const { return result_; }
  int products() const { return products_; }

 private:
  const std::unique_ptr<Stream> stream_ = Stream::Create(0, absl::Minutes(1)).value();
  const std::unique_ptr<Device> device_ = MakeDevice(*stream_).value();
  const DeviceMemory in_ = stream_->Allocate(1024).value();
  const DeviceMemory out_ = stream_->Allocate(1024).value();
  Matmul matmul_;
  std::vector<float> result_;
  int products_ = 0;
};

constexpr Matmul::Options kTimesAll = {.deterministic = false, .min_timed_flops = 0};

TEST(LibrariesTest, ABucketIsTimedOnceAndKeepsTheFastest) {
  for (const WriteMode mode : {WriteMode::kSet, WriteMode::kAdd}) {
    OnesProduct product(kTimesAll);
    for (const int rows : {130, 130, 144}) {
      const bool is_first = product.products() == 0;
      ASSERT_EQ(product.Run(rows, mode), absl::OkStatus());
      EXPECT_EQ(product.products() > 1, is_first);
      EXPECT_EQ(emulator::last_product_rank, 1);
      EXPECT_THAT(product.result(), Each(mode == WriteMode::kAdd ? 2 : 1));
    }
  }
}

TEST(LibrariesTest, TimingPassesOverAnAlgorithmThatFails) {
  for (const std::string_view fault : {emulator::kCublasFirstChoice, emulator::kLateFailure}) {
    const auto scoped_fault = emulator::WithFault(fault);
    OnesProduct product(kTimesAll);
    ASSERT_EQ(product.Run(130, WriteMode::kAdd), absl::OkStatus()) << fault;
    EXPECT_THAT(product.result(), Each(2));
  }
}

TEST(LibrariesTest, DeterministicAndSmallProductsTakeTheFirstChoiceUntimed) {
  for (const Matmul::Options options :
       {Matmul::Options{.deterministic = true, .min_timed_flops = 0}, {.deterministic = false}}) {
    OnesProduct product(options);
    ASSERT_EQ(product.Run(130, WriteMode::kSet), absl::OkStatus());
    EXPECT_EQ(product.products(), 1);
    EXPECT_EQ(emulator::last_product_rank, 0);
  }
}

TEST(LibrariesTest, ARefusalDoesNotChangeLaterChoices) {
  OnesProduct product({});
  {
    const auto scoped_fault = emulator::WithFault(emulator::kCublasFirstChoice);
    ASSERT_EQ(product.Run(130, WriteMode::kAdd), absl::OkStatus());
    EXPECT_EQ(emulator::last_product_rank, 1);
    EXPECT_THAT(product.result(), Each(2));
  }
  ASSERT_EQ(product.Run(132, WriteMode::kAdd), absl::OkStatus());
  EXPECT_EQ(emulator::last_product_rank, 0);
}

TEST(LibrariesTest, AProductThatMayHaveAddedIsNotRepeated) {
  const auto scoped_fault = emulator::WithFault(emulator::kLateFailure);
  OnesProduct product({.deterministic = false});
  EXPECT_EQ(product.Run(130, WriteMode::kSet), absl::OkStatus());
  EXPECT_THAT(product.result(), Each(1));
  EXPECT_THAT(product.Run(130, WriteMode::kAdd).message(), HasSubstr("failed to launch"));
  EXPECT_EQ(product.products(), 1);
  // Another run of a deterministic job might not meet the failure, and so give other bits.
  EXPECT_FALSE(OnesProduct({.deterministic = true}).Run(130, WriteMode::kSet).ok());
}

}  // namespace
}  // namespace shoal::cuda
