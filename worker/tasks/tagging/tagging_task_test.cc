#include <gmock/gmock.h>

#include "worker/io/testing/fixtures.h"
#include "worker/tasks/testing/tiny_bert.h"

namespace shoal::tagging {
namespace {

class TaggingTaskTest : public testing::Test {
 protected:
  TaggingTaskTest() {
    config_.data.train = folder_.Write("train.conll", "a O\nb B-x\n\nb I-x\n\na O\n\na O\nb O\n");
  }

  ScratchFolder folder_;
  Config config_ = TinyBertJob(&Spec(), folder_);
};

TEST_F(TaggingTaskTest, ScoringUsesTheModelsTags) {
  config_.data.labels = {"O", "I-x", "B-x"};
  config_.model = ExportModel(kLoader.load(config_).value(), folder_);
  config_.data = {.eval = folder_.Write("dev.conll", "a O\nb B-y\n")};
  config_.purpose = Purpose::kEvaluate;
  EXPECT_THAT(kLoader.load(config_), IsBadInput("dev.conll:2: label \"B-y\" is not one of: O,"));
  config_.purpose = Purpose::kPredict;
  const Task task = kLoader.load(config_).value();
  EXPECT_EQ(task.train, nullptr);
  EXPECT_EQ(task.scorer->Predict(0, 1, {.logits = {0, 0, 1, 0, 1, 0}}),
            "{\"words\":[\"a\",\"b\"],\"tags\":[\"B-x\",\"I-x\"]}\n");
  config_.data.labels = {"O", "B-x", "I-x"};
  EXPECT_THAT(kLoader.load(config_), IsBadInput("data.labels"));
}

TEST_F(TaggingTaskTest, AnEvaluationHoldsOutWhatTrainingDid) {
  config_.data.eval_fraction = 0.25;
  const Task training = kLoader.load(config_).value();
  EXPECT_EQ(training.train->size(), 3);
  EXPECT_EQ(training.scorer->rows(), 1);
  config_.model = ExportModel(training, folder_);
  config_.purpose = Purpose::kEvaluate;
  const Task evaluation = kLoader.load(config_).value();
  EXPECT_EQ(evaluation.eval->Fingerprint(), training.eval->Fingerprint());
  EXPECT_EQ(evaluation.scorer->Fingerprint(), training.scorer->Fingerprint());
}

TEST_F(TaggingTaskTest, ATypedZeroIsNoTag) {
  folder_.Write("train.conll", "a O\nb B-x\na 0\n");
  EXPECT_THAT(kLoader.load(config_), IsBadInput("train.conll:3: the tag is the digit 0"));
}

TEST_F(TaggingTaskTest, NumbersNeedNamesToBeScored) {
  config_.data.train =
      folder_.Write("train.jsonl", R"({"tokens": ["a", "b"], "ner_tags": [1, 0]})");
  config_.data.eval = folder_.Write("dev.conll", "a 1\nb 0\n");
  EXPECT_THAT(kLoader.load(config_), IsBadInput("the tags are numbers"));
  config_.data.labels = {"O", "B-x"};
  folder_.Write("dev.conll", "a B-x\nb O\n");
  const Task task = kLoader.load(config_).value();
  EXPECT_EQ(task.train->Fingerprint(), task.eval->Fingerprint());
}

}  // namespace
}  // namespace shoal::tagging
