#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "models/device.h"
#include "models/testing/test_cases.h"

namespace shoal {
namespace {

// Computes nothing, and adds up what the products that it is asked for would take.
class CountingDevice final : public Device {
 public:
  double flops() const { return flops_; }

  void LinearForward(LinearShape shape, ConstValues /*x*/, LinearLayer /*layer*/,
                     Values /*y*/) override {
    Count(shape);
  }
  void LinearBackwardInput(LinearShape shape, ConstValues /*d_y*/, ConstValues /*weight*/,
                           WriteMode /*mode*/, Values /*d_x*/) override {
    Count(shape);
  }
  void LinearBackwardWeights(LinearShape shape, ConstValues /*x*/, ConstValues /*d_y*/,
                             AffineGradient d_layer) override {
    if (d_layer.weight != nullptr) Count(shape);
  }
  void AttentionForward(AttentionShape shape, ConstValues /*qkv*/, Dropout /*dropout*/,
                        AttentionState /*state*/) override {
    Count(shape, /*products=*/2);
  }
  void AttentionBackward(AttentionShape shape, ConstValues /*qkv*/, Dropout /*dropout*/,
                         AttentionState /*state*/, ConstValues /*d_context*/, Values /*d_qkv*/,
                         float* /*d_bias*/) override {
    Count(shape, /*products=*/4);
  }
  void ConvolutionForward(ConvolutionShape shape, ConstValues /*x*/, Affine /*layer*/,
                          Values /*y*/) override {
    Count(shape);
  }
  void ConvolutionBackwardInput(ConvolutionShape shape, ConstValues /*d_y*/,
                                const float* /*weight*/, WriteMode /*mode*/,
                                Values /*d_x*/) override {
    Count(shape);
  }
  void ConvolutionBackwardWeights(ConvolutionShape shape, ConstValues /*x*/, ConstValues /*d_y*/,
                                  AffineGradient d_layer) override {
    if (d_layer.weight != nullptr) Count(shape);
  }

  // Copies are real, because counting attention needs the offsets.
  void CopyToDevice(const void* host, size_t bytes, void* destination) override {
    std::memcpy(destination, host, bytes);
  }

  std::string Description() const override { return "counter"; }
  absl::StatusOr<DeviceMemory> Allocate(size_t /*bytes*/) override {
    return absl::UnimplementedError("a model does not allocate");
  }
  absl::Status Synchronize() override { return absl::OkStatus(); }
  void CopyToHost(const void* /*source*/, size_t /*bytes*/, void* /*host*/) override {}
  void Zero(Values /*x*/, int64_t /*count*/) override {}
  void Convert(int64_t /*count*/, ConstValues /*from*/, Values /*to*/) override {}
  void GatherRows(int /*rows*/, int /*columns*/, ConstValues /*table*/, const int32_t* /*indices*/,
                  WriteMode /*mode*/, Values /*y*/) override {}
  void ScatterAddRows(int /*rows*/, int /*columns*/, ConstValues /*x*/, const int32_t* /*indices*/,
                      Values /*table*/) override {}
  void Scale(int64_t /*count*/, float /*factor*/, float* /*x*/) override {}
  void ActivationForward(Activation /*activation*/, int64_t /*count*/, ConstValues /*x*/,
                         Values /*y*/) override {}
  void ActivationBackward(Activation /*activation*/, int64_t /*count*/, ConstValues /*x*/,
                          Values /*gradient*/) override {}
  void ApplyDropout(TokenMatrix /*matrix*/, Dropout /*dropout*/, ConstValues /*x*/,
                    Values /*y*/) override {}
  void LayerNormForward(TokenMatrix /*matrix*/, ConstValues /*x*/, Dropout /*dropout*/,
                        ConstValues /*residual*/, Affine /*layer*/, float /*epsilon*/,
                        LayerNormState /*state*/, Values /*y*/) override {}
  void LayerNormBackward(TokenMatrix /*matrix*/, Dropout /*dropout*/, const float* /*weight*/,
                         LayerNormState /*state*/, Values /*gradient*/, Values /*d_x*/,
                         AffineGradient /*d_layer*/, float* /*d_input_bias*/) override {}
  void MaxPoolForward(PoolShape /*shape*/, ConstValues /*x*/, Values /*y*/) override {}
  void MaxPoolBackward(PoolShape /*shape*/, ConstValues /*x*/, ConstValues /*d_y*/,
                       Values /*d_x*/) override {}
  void ScalePixels(ImageShape /*shape*/, const uint8_t* /*bytes*/, const PixelScale& /*scale*/,
                   Values /*y*/) override {}
  void AveragePoolForward(ImageShape /*input*/, ConstValues /*x*/, Values /*y*/) override {}
  void AveragePoolBackward(ImageShape /*input*/, ConstValues /*d_y*/, Values /*d_x*/) override {}
  void Add(int64_t /*count*/, ConstValues /*x*/, Values /*y*/) override {}
  void BatchStatistics(ImageShape /*shape*/, ConstValues /*x*/,
                       MeanAndVariance<float> /*statistics*/, float /*share*/,
                       MeanAndVariance<float> /*sums*/) override {}
  void BatchNormForward(const BatchNorm& /*norm*/, ConstValues /*residual*/,
                        Values /*y*/) override {}
  void BatchNormBackward(const BatchNorm& /*norm*/, ConstValues /*y*/, Values /*gradient*/,
                         Values /*d_x*/, AffineGradient /*d_layer*/) override {}
  void CrossEntropy(int /*rows*/, int /*classes*/, const float* /*logits*/,
                    const int32_t* /*labels*/, float* /*losses*/,
                    LossGradient /*gradient*/) override {}
  void SpanCrossEntropy(int /*sequences*/, const int32_t* /*offsets*/, const float* /*logits*/,
                        const int32_t* /*labels*/, float* /*losses*/,
                        LossGradient /*gradient*/) override {}
  void MeanValueLoss(ValueLoss /*loss*/, int /*rows*/, int /*columns*/, const float* /*logits*/,
                     const float* /*values*/, float* /*losses*/,
                     LossGradient /*gradient*/) override {}
  void ArgMax(int /*rows*/, int /*columns*/, const float* /*x*/, int32_t* /*choices*/) override {}

 private:
  void Count(LinearShape shape) { flops_ += 2.0 * shape.rows * shape.inputs * shape.outputs; }
  void Count(ConvolutionShape shape) {
    const ImageShape output = shape.output();
    Count(LinearShape{output.count * output.height * output.width,
                      shape.kernel * shape.kernel * shape.filter_channels(), shape.filters});
  }
  void Count(AttentionShape shape, int products) {
    for (int i = 0; i < shape.sequences; ++i) {
      const int length = shape.offsets[i + 1] - shape.offsets[i];
      Count(LinearShape{products * shape.heads * length, shape.head_size, length});
    }
  }

  double flops_ = 0;
};

TEST(FlopsTest, EqualWhatAPassAsksOfItsDevice) {
  for (const ModelCase& test : AllModelCases()) {
    const Model& model = *test.model;
    const std::vector<float> weights(model.parameters().total_size());
    std::vector<float> gradient(weights.size());
    std::vector<std::byte> workspace(model.WorkspaceBytes(test.batch.size(), test.tokens(), {}));
    CountingDevice device;
    Outputs outputs;
    model.Run(test.batch, {&device, weights.data(), gradient.data(), workspace.data()}, outputs);
    EXPECT_GT(device.flops(), 0) << test.name;
    EXPECT_EQ(model.TrainingFlops(test.batch), device.flops()) << test.name;
  }
}

}  // namespace
}  // namespace shoal
