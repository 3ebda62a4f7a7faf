#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "common/tensors/safetensors_writer.h"
#include "worker/io/testing/fixtures.h"
#include "worker/tasks/base/task.h"
#include "worker/tasks/pretraining/spec/pretraining_spec.h"

namespace shoal::pretraining {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

class PretrainingTaskTest : public testing::Test {
 protected:
  PretrainingTaskTest() {
    config_.task = &Spec();
    config_.model.vocab =
        folder_.Write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\nc\n");
    config_.model.config = {{"hidden_size", "4"},
                            {"num_attention_heads", "2"},
                            {"num_hidden_layers", "1"},
                            {"intermediate_size", "8"}};
    for (const char* name : {"text/1.txt", "text/2.txt"}) {
      folder_.Write(name, "a b c a b c a b\nc c\n\nb b a a c c b a x\n");
    }
    config_.data.train = folder_.path() + "/text";
    config_.data.cache_dir = folder_.path() + "/cache";
    config_.data.max_length = 10;
  }

  absl::Status LoadStatus() const { return kLoader.load(config_).status(); }

  int CachedCorpora(const std::string& cache = "/cache") const {
    std::error_code missing;
    int count = 0;
    for (const auto& entry :
         std::filesystem::directory_iterator(folder_.path() + cache + "/corpora", missing)) {
      if (entry.path().extension() == ".tokens") ++count;
    }
    return count;
  }

  void ExportAndUse(const Task& task) {
    for (const auto& [name, content] : task.export_files) folder_.Write("model/" + name, content);
    const ParameterList& parameters = task.model->parameters();
    folder_.Write("model/model.safetensors",
                  SafetensorsHeader(parameters) + std::string(4 * parameters.total_size(), '\0'));
    config_.model = {.pretrained = folder_.path() + "/model"};
  }

  ScratchFolder folder_;
  Config config_;
};

TEST_F(PretrainingTaskTest, LoadsAndDescribesFolder) {
  const Task task = kLoader.load(config_).value();
  EXPECT_EQ(task.eval, nullptr);
  EXPECT_EQ(task.train->size(), 6);  // 38 tokens and 3 document ends, 8 to a sample.
  EXPECT_THAT(task.notes, Contains(HasSubstr("2 files, 4 documents, 38 tokens (5.26% unknown)")));
  EXPECT_THAT(task.notes, Contains("Training data: 6 samples of up to 10 tokens"));
  EXPECT_THAT(task.export_files.at("config.json"), HasSubstr("BertForMaskedLM"));
}

TEST_F(PretrainingTaskTest, SecondPhaseFindsTheCacheOfTheFirst) {
  config_.task_settings.Of<Settings>().next_sentence = true;
  ASSERT_EQ(kLoader.fetch(config_).status(), absl::OkStatus());
  EXPECT_EQ(CachedCorpora(), 1);
  const Task task = kLoader.load(config_).value();
  EXPECT_THAT(task.export_files.at("config.json"), HasSubstr("BertForPreTraining"));
  ExportAndUse(task);
  config_.data.max_length = 32;
  config_.seed = 1;
  EXPECT_EQ(kLoader.load(config_).value().train->size(), 2);
  EXPECT_EQ(CachedCorpora(), 1);
}

TEST_F(PretrainingTaskTest, DefaultsToTheUsersCacheFolder) {
  setenv("XDG_CACHE_HOME", folder_.path().c_str(), 1);
  config_.data.cache_dir.clear();
  ASSERT_EQ(kLoader.fetch(config_).status(), absl::OkStatus());
  EXPECT_EQ(CachedCorpora("/shoal"), 1);
}

TEST_F(PretrainingTaskTest, EvaluationReadsTrainOnlyToHoldOut) {
  config_.data.eval_fraction = 0.3;
  const Task training = kLoader.load(config_).value();
  EXPECT_EQ(training.train->size(), 4);
  EXPECT_EQ(training.scorer->rows(), 2);
  ExportAndUse(training);
  config_.purpose = Purpose::kEvaluate;
  const Task scoring = kLoader.load(config_).value();
  EXPECT_EQ(scoring.train, nullptr);
  EXPECT_EQ(scoring.eval->Fingerprint(), training.eval->Fingerprint());

  config_.data.eval_fraction.reset();
  config_.data.train = "/no/such/file";
  config_.data.eval = folder_.Write("eval.txt", "a b");
  EXPECT_EQ(kLoader.load(config_).value().eval->Tokens(0, 0), 4);
}

TEST_F(PretrainingTaskTest, ScoresTargetsAndPairs) {
  config_.data.eval = config_.data.train;
  config_.task_settings.Of<Settings>().mask_probability = 0.3;
  for (const bool paired : {false, true}) {
    config_.task_settings.Of<Settings>().next_sentence = paired;
    const Task task = kLoader.load(config_).value();
    Batch batch;
    task.eval->Fill({2, 3, 4}, 0, batch);
    Outputs outputs = {.losses = {1, 2, 3, 4, 5, 6.5}, .choices = batch.labels};
    ASSERT_EQ(batch.labels.size(), outputs.losses.size());
    outputs.choices[4] = 0;
    for (const int32_t label : batch.next_sentence) {
      outputs.logits.insert(outputs.logits.end(), {0.5F, static_cast<float>(label)});
    }
    Scores expected = {.means = {{"masked_lm_loss", {21.5, 6}}, {"accuracy", {5, 6}}}};
    if (paired) {
      std::swap(outputs.logits[2], outputs.logits[3]);
      expected.means["next_sentence_accuracy"] = {2, 3};
    }
    EXPECT_EQ(task.scorer->Score(2, 5, outputs), expected);
  }
}

TEST_F(PretrainingTaskTest, RefusesBeforeTokenising) {
  const Config good = config_;
  config_.purpose = Purpose::kPredict;
  EXPECT_THAT(LoadStatus(), IsBadInput("task: pretraining has nothing to predict"));
  config_ = good;
  config_.model.vocab = folder_.Write("no-mask.txt", "[UNK]\n[CLS]\n[SEP]\na\n");
  EXPECT_THAT(LoadStatus(), IsBadInput("model.vocab: the vocabulary has no [MASK]"));
  config_ = good;
  config_.data.eval = folder_.path() + "/typo.txt";
  EXPECT_THAT(LoadStatus(), IsBadInput("typo.txt does not exist"));
  config_ = good;
  config_.task_settings.Of<Settings>().next_sentence = true;
  config_.model.config["type_vocab_size"] = "1";
  EXPECT_THAT(LoadStatus(), IsBadInput("type_vocab_size"));
  config_ = good;
  config_.data.train = folder_.Write("c4.JSONL.gz", Gzipped(R"({"text": "a b"})"));
  EXPECT_THAT(LoadStatus(), IsBadInput("c4.JSONL.gz: is named like a table"));
  EXPECT_EQ(CachedCorpora(), 0);
  config_.data.format = "text";
  EXPECT_EQ(LoadStatus(), absl::OkStatus());
}

}  // namespace
}  // namespace shoal::pretraining
