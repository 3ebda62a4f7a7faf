#include <gmock/gmock.h>

#include "worker/io/testing/fixtures.h"
#include "worker/tasks/testing/tiny_bert.h"

namespace shoal::answering {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

constexpr char kAnswerable[] = R"({"question": "a", "context": "a b", "answers": ["b"]}
{"question": "b", "context": "b a", "answers": ["a"]}
)";
constexpr char kUnanswerable[] = R"({"question": "a", "context": "b", "answers": []})";

class AnsweringTaskTest : public testing::Test {
 protected:
  // What a model that was trained on `train` says to a question when [CLS] has the best logits.
  std::string PredictAfter(const std::string& train, std::optional<bool> allow_no_answer = {}) {
    config_.data.train = folder_.Write("train.jsonl", train);
    Config predict = {
        .task = config_.task,
        .model = ExportModel(kLoader.load(config_).value(), folder_),
        .data = {.eval = folder_.Write("input.jsonl", R"({"question": "", "context": "B"})")},
        .purpose = Purpose::kPredict};
    predict.task_settings.Of<Settings>().allow_no_answer = allow_no_answer;
    const Task task = kLoader.load(predict).value();
    EXPECT_EQ(task.train, nullptr);
    return task.scorer->Predict(0, 1, {.logits = {1, 1, 0, 0, 0, 0, 0, 0}});
  }

  ScratchFolder folder_;
  Config config_ = TinyBertJob(&Spec(), folder_);
};

TEST_F(AnsweringTaskTest, APredictionFollowsWhatTheModelLearnt) {
  const std::string both = std::string(kAnswerable) + kUnanswerable;
  EXPECT_THAT(PredictAfter(kAnswerable), HasSubstr(R"("answer":"B")"));
  EXPECT_THAT(PredictAfter(both), HasSubstr(R"("answer":"")"));
  EXPECT_THAT(PredictAfter(both, false), HasSubstr(R"("answer":"B")"));
}

TEST_F(AnsweringTaskTest, AnEvaluationHoldsOutWhatTrainingDid) {
  config_.data.train = folder_.Write("train.jsonl", std::string(kAnswerable) + kUnanswerable);
  EXPECT_EQ(kLoader.load(config_).value().scorer, nullptr);
  config_.data.eval_fraction = 0.3;
  const Task training = kLoader.load(config_).value();
  EXPECT_EQ(training.train->size(), 2);
  EXPECT_THAT(training.notes, Contains(HasSubstr("may get no answer (guessed from the data")));
  config_.model = ExportModel(training, folder_);
  config_.purpose = Purpose::kEvaluate;
  const Task evaluation = kLoader.load(config_).value();
  EXPECT_EQ(evaluation.train, nullptr);
  EXPECT_EQ(evaluation.eval->Fingerprint(), training.eval->Fingerprint());
  EXPECT_EQ(evaluation.scorer->Fingerprint(), training.scorer->Fingerprint());
}

TEST_F(AnsweringTaskTest, NeedsTwoTokenTypes) {
  config_.data.train = folder_.Write("train.jsonl", kAnswerable);
  config_.model.config["type_vocab_size"] = "1";
  EXPECT_THAT(kLoader.load(config_), IsBadInput("is too small"));
}

}  // namespace
}  // namespace shoal::answering
