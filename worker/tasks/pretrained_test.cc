// What jobs make of pretrained models whose files say more than their tensors' shapes do.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <random>

#include "absl/strings/str_cat.h"
#include "worker/io/files/json_file.h"
#include "worker/io/testing/fixtures.h"
#include "worker/tasks/load_task.h"
#include "worker/tasks/testing/tiny_bert.h"

namespace shoal {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using Names = std::vector<std::string>;
using Rows = std::vector<std::vector<float>>;

// Returns each class's row of the head's weight, followed by its bias.
Rows HeadOf(const Task& task, const std::vector<float>& weights) {
  Rows rows;
  for (const Parameter& tensor : task.model->parameters().tensors()) {
    if (!tensor.name.starts_with("classifier.") && !tensor.name.starts_with("fc.")) continue;
    rows.resize(tensor.shape[0]);
    for (int64_t i = 0; i < tensor.size; ++i) {
      rows[i / (tensor.size / tensor.shape[0])].push_back(weights[tensor.offset + i]);
    }
  }
  return rows;
}

Rows InitialHead(const Task& task) {
  std::vector<float> weights(task.model->parameters().total_size());
  CHECK_OK(task.load_initial_weights(absl::MakeSpan(weights)));
  return HeadOf(task, weights);
}

class PretrainedTest : public testing::Test {
 protected:
  // Makes the job's model, with weights that all differ, the pretrained model of the job.
  void Pretrain() {
    Task task = LoadTask(config_).value();
    task.load_initial_weights = [](absl::Span<float> weights) {
      for (size_t i = 0; i < weights.size(); ++i) weights[i] = static_cast<float>(i);
      return absl::OkStatus();
    };
    stored_head_ = InitialHead(task);
    stored_fields_ = Json::parse(task.export_files.at("config.json"));
    const ModelType type = config_.model.type;
    config_.model = ExportModel(task, folder_);
    config_.model.type = type;
  }

  // Writes the pretrained model's config.json with `patch` merged in; null removes a field.
  void Edit(std::string_view patch) {
    Json fields = stored_fields_;
    fields.merge_patch(Json::parse(patch));
    folder_.Write("model/config.json", fields.dump());
  }

  Task Load() const { return LoadTask(config_).value(); }
  absl::Status LoadStatus() const { return LoadTask(config_).status(); }

  void ExpectStoredRows(const std::vector<int>& order) const {
    Rows expected;
    expected.reserve(order.size());
    for (const int row : order) expected.push_back(stored_head_[row]);
    EXPECT_EQ(InitialHead(Load()), expected);
  }

  void ExpectNewHead(const std::string& reason) const {
    const Task task = Load();
    std::vector<float> random(task.model->parameters().total_size());
    task.model->InitializeWeights(config_.seed, absl::MakeSpan(random));
    EXPECT_EQ(InitialHead(task), HeadOf(task, random));
    EXPECT_THAT(task.notes, Contains(HasSubstr(reason)));
  }

  void Evaluate() {
    config_.purpose = Purpose::kEvaluate;
    config_.data.eval = config_.data.train;
  }

  ScratchFolder folder_;
  Config config_;
  Rows stored_head_;
  Json stored_fields_;
};

class PretrainedBertTest : public PretrainedTest {
 protected:
  PretrainedBertTest() {
    config_ = TinyBertJob(&text::ClassificationSpec(), folder_);
    UseLabels({"x", "y", "z"});
  }

  void UseLabels(const Names& labels) {
    const bool tags = config_.task == &tagging::Spec();
    std::string content = tags ? "" : "text\tlabel\n";
    for (const std::string& label : labels) {
      absl::StrAppend(&content, "a\t", label, tags ? "\n\n" : "\n");
    }
    config_.data.train = folder_.Write("train", content);
  }
};

TEST_F(PretrainedBertTest, AHeadFollowsItsClassesIntoAnyOrder) {
  const Names names = {"v", "w", "x", "y", "z"};
  std::vector<int> order = {0, 1, 2, 3, 4};
  std::mt19937 random(1);
  for (const TaskSpec* task :
       {&text::ClassificationSpec(), &text::MultiLabelSpec(), &tagging::Spec()}) {
    config_ = TinyBertJob(task, folder_);
    UseLabels(names);
    Pretrain();
    for (int round = 0; round < 5; ++round) {
      std::ranges::shuffle(order, random);
      config_.data.labels.clear();
      for (const int row : order) config_.data.labels.push_back(names[row]);
      ExpectStoredRows(order);
    }
  }
}

TEST_F(PretrainedBertTest, AHeadForOtherClassesIsNew) {
  Pretrain();
  config_.data.labels = {"Z", "X", "Y"};
  ExpectStoredRows({2, 0, 1});
  config_.data.labels = {};
  UseLabels({"x", "y", "other"});
  ExpectNewHead("the stored head is for other classes: x, y, z");
}

TEST_F(PretrainedBertTest, AHeadWithoutNamesIsKeptOnlyWhereItsOrderIsKnown) {
  Pretrain();
  Edit(R"({"id2label": null, "label2id": {"x": 1, "y": 2, "z": 0}})");
  ExpectStoredRows({1, 2, 0});
  Edit(R"({"id2label": {"0": "LABEL_0", "1": "LABEL_1", "2": "LABEL_2"}, "label2id": null})");
  ExpectNewHead("list them in its order in data.labels");
  config_.data.labels = {"z", "y", "x"};
  ExpectStoredRows({0, 1, 2});
  UseLabels({"0", "1", "2"});
  config_.data.labels = {};
  ExpectStoredRows({0, 1, 2});
  config_.data.labels = {"1", "2", "0"};
  ExpectStoredRows({1, 2, 0});
}

TEST_F(PretrainedBertTest, AHeadOfAnotherTaskIsNewInTrainingAndIsNotScored) {
  Pretrain();
  const std::map<std::string, std::string> reasons = {
      {R"({"architectures": ["BertForTokenClassification"]})", "the model is a"},
      {R"({"architectures": ["BertForMultipleChoice"]})", "the model is a"},
      {R"({"problem_type": "regression"})", "was trained for \"regression\""}};
  for (const auto& [patch, reason] : reasons) {
    Edit(patch);
    ExpectNewHead(reason);
  }
  Evaluate();
  for (const auto& [patch, reason] : reasons) {
    Edit(patch);
    EXPECT_THAT(LoadStatus(), IsBadInput(reason));
  }
  Edit(R"({"architectures": ["BertForMaskedLM"]})");
  ExpectStoredRows({0, 1, 2});
}

TEST_F(PretrainedBertTest, NumLabelsCountsTheClassesWhereNothingNamesThem) {
  UseLabels({"0", "1", "2"});
  Pretrain();
  Edit(R"({"id2label": null, "label2id": null, "num_labels": 3})");
  Evaluate();
  ASSERT_EQ(LoadStatus(), absl::OkStatus());
  ExpectStoredRows({0, 1, 2});
}

TEST_F(PretrainedBertTest, RefusesModelsThatComputeSomethingElse) {
  Pretrain();
  for (const char* patch : {R"({"is_causal": true})", R"({"auto_map": {"AutoModel": "own.Model"}})",
                            R"({"per_layer_config": {"0": {"hidden_act": "relu"}}})",
                            R"({"transformers_weights": "other.safetensors"})"}) {
    Edit(patch);
    EXPECT_THAT(LoadStatus(), IsBadInput("is not supported")) << patch;
  }
  Edit(R"({"is_causal": false, "finetuning_task": "mine", "tie_word_embeddings": false})");
  EXPECT_EQ(LoadStatus(), absl::OkStatus());
}

TEST_F(PretrainedBertTest, AFieldOfModelConfigWorksOrIsRefused) {
  for (const auto& [key, kept, refused] : std::vector<std::array<std::string, 3>>{
           {"tie_word_embeddings", "true", "false"},
           {"dtype", "\"float32\"", "\"bfloat16\""},
           {"torch_dtype", "\"float32\"", "\"float16\""},
           {"gradient_checkpointing", "false", "true"},
           {"architectures", R"(["BertForSequenceClassification"])", R"(["BertForMaskedLM"])"}}) {
    config_.model.config[key] = refused;
    EXPECT_THAT(LoadStatus(), IsBadInput("has no effect")) << key;
    config_.model.config[key] = kept;
    EXPECT_EQ(LoadStatus(), absl::OkStatus());
  }
  config_.model.config["eos_token_id"] = "3";
  EXPECT_THAT(Load().export_files.at("config.json"), HasSubstr("\"eos_token_id\": 3"));
}

TEST_F(PretrainedBertTest, AGivenVocabularyMustBeTheModels) {
  const std::string special = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n";
  const auto with_words = [&](const std::string& words) {
    config_.model.vocab = folder_.Write("given.txt", special + words);
    return LoadStatus();
  };
  config_.model.config["vocab_size"] = "12";
  ASSERT_EQ(with_words("a\nb\nc\nd\n[unused0]\n"), absl::OkStatus());
  Pretrain();
  EXPECT_EQ(LoadStatus(), absl::OkStatus());
  EXPECT_EQ(with_words("a\nb\nc\nd\nnew\n"), absl::OkStatus());
  EXPECT_THAT(with_words("a\nb\n"), IsBadInput("has 6 tokens, and the pretrained model 9"));
  EXPECT_THAT(with_words("b\na\nc\nd\ne\n"), IsBadInput("its token 4 is \"b\", but"));

  // Without the model's own vocabulary, 12 rows are 9 padded to a multiple of 4, but are not 8.
  std::remove((config_.model.pretrained + "/tokenizer.json").c_str());
  std::remove((config_.model.pretrained + "/vocab.txt").c_str());
  EXPECT_EQ(with_words("a\nb\nc\nd\ne\n"), absl::OkStatus());
  EXPECT_THAT(with_words("a\nb\nc\nd\n"), IsBadInput("has 8 tokens, and the pretrained model 12"));
}

TEST_F(PretrainedBertTest, QuestionsNeedNoTokenTypes) {
  Pretrain();
  folder_.Write("model/tokenizer_config.json", R"({"model_input_names": ["input_ids"]})");
  EXPECT_EQ(LoadStatus(), absl::OkStatus());
  config_.task = &answering::Spec();
  EXPECT_EQ(FetchInputs(config_).status(), absl::OkStatus());
}

class PretrainedImageTest : public PretrainedTest {
 protected:
  // The images' labels are 0, 1 and 2.
  PretrainedImageTest() {
    config_.task = &image::Spec();
    config_.model = {.type = ModelType::kResNet50, .config = {{"depths", "[2]"}}};
    config_.data.train =
        folder_.Write("images", IdxBytes({3, 16, 16}, std::string(3 * 16 * 16, 'x')));
    folder_.Write("labels", IdxBytes({3}, std::string_view("\0\1\2", 3)));
    config_.data.labels = {"x", "y", "z"};
  }
};

TEST_F(PretrainedImageTest, HeadsFollowTheirClasses) {
  for (const ModelConfig& model : {config_.model, ModelConfig{.type = ModelType::kConvnet}}) {
    config_.model = model;
    config_.data.labels = {"x", "y", "z"};
    Pretrain();
    config_.data.labels = {"z", "x", "y"};
    ExpectStoredRows({2, 0, 1});
    config_.data.labels = {"x", "y", "other"};
    ExpectNewHead("the stored head is for other classes");
  }
}

TEST_F(PretrainedImageTest, TimmsLabelNamesNameTheHead) {
  Pretrain();
  Edit(R"({"id2label": null, "label2id": null, "label_names": ["p", "q", "r"]})");
  ExpectNewHead("the stored head is for other classes: p, q, r");
  Edit(R"({"id2label": null, "label2id": null, "label_names": {"0": "y", "1": "z", "2": "x"}})");
  ExpectStoredRows({2, 0, 1});
  Evaluate();
  EXPECT_THAT(LoadStatus(), IsBadInput("the model's classes are, in order: y, z, x"));
  config_.data.labels = {};
  EXPECT_THAT(Load().scorer->Predict(0, 1, {.logits = {9, 0, 0}}), HasSubstr(R"("label": "y")"));
}

TEST_F(PretrainedImageTest, FollowsTimmsConfigOrRefusesIt) {
  Pretrain();
  Edit(R"({"architecture": "resnet50", "pretrained_cfg": null, "input_size": [3, 20, 20],
           "mean": [0.5, 0.5, 0.5]})");
  EXPECT_THAT(Load().notes, Contains(HasSubstr("20x20 with 3 channels, bicubic, center fraction "
                                               "0.875, mean 0.5 0.5 0.5")));
  for (const auto& [patch, message] : std::map<std::string, std::string>{
           {R"({"model_args": {"output_stride": 16}})", "model_args.output_stride is 16"},
           {R"({"model_args": {"act_layer": "silu"}})", "model_args.act_layer"},
           {R"({"model_args": {"drop_path_rate": 0.1}})", "model_args.drop_path_rate"},
           {R"({"global_pool": "max"})", "global_pool is \"max\""},
           {R"({"pretrained_cfg": {"label_offset": 1}})", "label_offset is 1"},
           {R"({"pretrained_cfg": {"crop_mode": "squash"}})", "crop_mode is \"squash\""}}) {
    Edit(patch);
    EXPECT_THAT(LoadStatus(), IsBadInput(message));
  }
  Edit(R"({"depths": null, "model_args": {"layers": [2, 0, 0, 0], "channels": [64, 64, 64, 64]}})");
  ASSERT_EQ(LoadStatus(), absl::OkStatus());
  ExpectStoredRows({0, 1, 2});
}

TEST_F(PretrainedImageTest, AnExportNamesTimmsArchitecture) {
  EXPECT_THAT(Load().export_files.at("config.json"), HasSubstr(R"("architecture": "resnet50")"));
}

}  // namespace
}  // namespace shoal
