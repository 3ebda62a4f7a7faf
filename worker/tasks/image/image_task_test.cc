#include <gmock/gmock.h>

#include <set>

#include "worker/io/testing/fixtures.h"
#include "worker/tasks/base/holdout.h"
#include "worker/tasks/testing/tiny_bert.h"

namespace shoal::image {
namespace {

constexpr uint32_t kImages = 8;
constexpr uint32_t kSide = 16;

class ImageTaskTest : public testing::Test {
 protected:
  // The pixels of image i are all i, and its label is 5 or 6 as i is even or odd.
  ImageTaskTest() {
    config_.task = &Spec();
    config_.model.type = ModelType::kConvnet;
    std::string pixels;
    std::string labels;
    for (uint32_t image = 0; image < kImages; ++image) {
      pixels.append(kSide * kSide, static_cast<char>(image));
      labels.push_back(static_cast<char>(5 + image % 2));
    }
    config_.data.train = folder_.Write("images", IdxBytes({kImages, kSide, kSide}, pixels));
    folder_.Write("labels", IdxBytes({kImages}, labels));
  }

  ScratchFolder folder_;
  Config config_;
};

TEST_F(ImageTaskTest, HoldsOutImagesWithTheirLabels) {
  config_.data.eval_fraction = 0.25;
  const Task task = kLoader.load(config_).value();
  EXPECT_EQ(task.train->size(), 6);
  EXPECT_EQ(task.scorer->rows(), 2);
  std::set<int64_t> seen;
  for (const Dataset* side : {task.train.get(), task.eval.get()}) {
    Batch batch;
    side->Fill(AllRows(side->size()), 0, batch);
    for (int row = 0; row < batch.size(); ++row) {
      const int64_t image = batch.pixels[row * kSide * kSide];
      EXPECT_EQ(batch.labels[row], image % 2);
      seen.insert(image);
    }
  }
  EXPECT_EQ(seen.size(), kImages);

  config_.model.pretrained = ExportModel(task, folder_).pretrained;
  config_.purpose = Purpose::kEvaluate;
  const Task evaluation = kLoader.load(config_).value();
  EXPECT_EQ(evaluation.train, nullptr);
  EXPECT_EQ(evaluation.eval->Fingerprint(), task.eval->Fingerprint());
}

TEST_F(ImageTaskTest, PredictsImagesThatHaveNoLabels) {
  config_.model.pretrained = ExportModel(kLoader.load(config_).value(), folder_).pretrained;
  config_.purpose = Purpose::kPredict;
  config_.data.train = "";
  config_.data.eval = folder_.Write("new", IdxBytes({1, 16, 16}, std::string(16 * 16, 'x')));
  EXPECT_EQ(kLoader.fetch(config_).status(), absl::OkStatus());
  EXPECT_EQ(kLoader.load(config_).value().scorer->Predict(0, 1, {.logits = {0, 200}}),
            "{\"label\": \"6\", \"scores\": {\"5\": 0.0, \"6\": 1.0}}\n");
  folder_.Write("new", IdxBytes({1, 17, 16}, std::string(17 * 16, 'x')));
  EXPECT_THAT(kLoader.load(config_), IsBadInput("but the model's are 16x16"));
}

}  // namespace
}  // namespace shoal::image
