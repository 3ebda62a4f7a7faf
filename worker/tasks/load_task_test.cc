#include "worker/tasks/load_task.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/base/files.h"
#include "common/tensors/safetensors_writer.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/testing/mock_http_server.h"
#include "worker/tasks/image/spec/image_spec.h"

namespace shoal {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Gives a tensor's stored name; an empty one leaves it out.
using Rename = std::function<std::string(const std::string&)>;

std::string SameName(const std::string& name) { return name; }

Rename Without(const std::string& part) {
  return [part](const std::string& name) { return name.find(part) == name.npos ? name : ""; };
}

std::vector<float> WeightsOf(const Task& task) {
  std::vector<float> weights(task.model->parameters().total_size(), NAN);
  EXPECT_EQ(task.load_initial_weights(absl::MakeSpan(weights)), absl::OkStatus());
  return weights;
}

std::string Safetensors(const Task& task, const Rename& rename) {
  const std::vector<float> weights = WeightsOf(task);
  ParameterList stored;
  std::string data;
  for (const Parameter& tensor : task.model->parameters().tensors()) {
    if (rename(tensor.name).empty()) continue;
    stored.Add(rename(tensor.name), tensor.shape, true);
    data.append(reinterpret_cast<const char*>(&weights[tensor.offset]), tensor.size * 4);
  }
  return SafetensorsHeader(stored) + data;
}

class TaskTest : public testing::Test {
 protected:
  // Writes the job's model as an export, and makes that the job's start, with another seed.
  Task ExportAndUse(const Rename& rename = SameName) {
    Task task = LoadTask(config_).value();
    for (const auto& [name, content] : task.export_files) folder_.Write("model/" + name, content);
    folder_.Write("model/model.safetensors", Safetensors(task, rename));
    config_.model = {.type = config_.model.type, .pretrained = folder_.path() + "/model"};
    ++config_.seed;
    return task;
  }

  absl::Status LoadStatus() const { return LoadTask(config_).status(); }

  ScratchFolder folder_;
  Config config_;
};

class TextTaskTest : public TaskTest {
 protected:
  TextTaskTest() {
    config_.model.vocab = folder_.Write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\na\nb\n");
    config_.model.config = {{"hidden_size", "4"},
                            {"num_attention_heads", "2"},
                            {"num_hidden_layers", "2"},
                            {"intermediate_size", "8"}};
    config_.data.train = folder_.Write("train.tsv", "x\ty\tlabel\na\tb b\tup\nB a\t\tdown\n");
    config_.data.text = {"x", "y"};
  }
};

TEST_F(TextTaskTest, PacksPairs) {
  const Task task = LoadTask(config_).value();
  EXPECT_EQ(task.eval, nullptr);
  EXPECT_EQ(task.train->Tokens(0, 0), 6);
  Batch batch;
  task.train->Fill({0}, 0, batch);
  task.train->Fill({1, 0}, 0, batch);
  EXPECT_THAT(batch.samples, ElementsAre(1, 0));
  EXPECT_THAT(batch.labels, ElementsAre(0, 1));
  EXPECT_THAT(batch.offsets, ElementsAre(0, 5, 11));
  EXPECT_THAT(batch.token_ids, ElementsAre(2, 5, 4, 3, 3, 2, 4, 3, 5, 5, 3));
  EXPECT_THAT(batch.token_types, ElementsAre(0, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1));

  config_.data.max_length = 5;
  const Task cut = LoadTask(config_).value();
  EXPECT_THAT(cut.notes,
              Contains("Training data: 2 samples, 1 cut to 5 tokens, 1 with an empty text"));
  EXPECT_NE(cut.train->Fingerprint(), task.train->Fingerprint());
}

TEST_F(TextTaskTest, SeveralFilesAreOneDataSet) {
  folder_.Write("parts/1.tsv", "x\ty\tlabel\na\tb b\tup\n");
  folder_.Write("parts/2.tsv.gz", Gzipped("label\tx\ty\r\ndown\tb A\t\r\n"));
  config_.data.eval = folder_.path() + "/parts";
  const Task task = LoadTask(config_).value();
  EXPECT_EQ(task.eval->Fingerprint(), task.train->Fingerprint());
  EXPECT_THAT(task.notes, Contains(HasSubstr("data.eval has the same samples as data.train")));
  folder_.Write("parts/3.tsv", "x\ty\tlabel\n\na\tb\tupp\n");
  EXPECT_THAT(LoadStatus(), IsBadInput("3.tsv:3: label \"upp\" is not one of: down, up"));
}

TEST_F(TextTaskTest, PointsOutALabelThatOneRowHas) {
  std::string content = "x\ty\tlabel\n";
  for (int row = 0; row < 20; ++row) absl::StrAppend(&content, "a\tb\t", row % 2, "\n");
  folder_.Write("train.tsv", content + "a\tb\t7\n");
  EXPECT_THAT(LoadTask(config_).value().notes,
              Contains(HasSubstr("train.tsv:22: no other row has label \"7\"")));
}

TEST_F(TextTaskTest, OpensItsOwnExport) {
  config_.data.labels = {"up", "down"};
  config_.model.dropout = 0;
  const Task first = ExportAndUse();
  EXPECT_THAT(first.export_files.at("config.json"), HasSubstr("\"hidden_dropout_prob\": 0.0,"));
  config_.data.labels = {};
  const Task second = LoadTask(config_).value();
  EXPECT_EQ(WeightsOf(second), WeightsOf(first));
  EXPECT_EQ(second.export_files, first.export_files);
  EXPECT_EQ(second.train->Fingerprint(), first.train->Fingerprint());
  EXPECT_THAT(second.notes, AllOf(Contains("New tensors: none"), Contains("Unused tensors: none")));
  config_.data.labels = {"down", "up"};
  EXPECT_THAT(LoadTask(config_).value().notes, Contains(HasSubstr("the head is reordered")));
}

TEST_F(TextTaskTest, ReadsOldTensorNames) {
  const Task first = ExportAndUse([](const std::string& name) {
    return absl::StrReplaceAll(
        name, {{"bert.", ""}, {"Norm.weight", "Norm.gamma"}, {"Norm.bias", "Norm.beta"}});
  });
  EXPECT_EQ(WeightsOf(LoadTask(config_).value()), WeightsOf(first));
}

TEST_F(TextTaskTest, ReadsShards) {
  const Task first = ExportAndUse();
  std::remove((config_.model.pretrained + "/model.safetensors").c_str());
  EXPECT_THAT(LoadStatus(), IsBadInput("has no model.safetensors"));
  folder_.Write("model/model.safetensors.index.json", R"({"weight_map": {"a": "1", "b": "2"}})");
  folder_.Write("model/1", Safetensors(first, Without("weight")));
  EXPECT_THAT(LoadStatus(), IsBadInput("has no 2"));
  folder_.Write("model/2", Safetensors(first, Without("bias")));
  EXPECT_EQ(WeightsOf(LoadTask(config_).value()), WeightsOf(first));
  folder_.Write("model/model.safetensors.index.json", R"({"weight_map": {"a": "../1"}})");
  EXPECT_THAT(LoadStatus(), IsBadInput("is not a file in the model's folder"));
}

TEST_F(TextTaskTest, OnlyPoolerAndHeadMayBeNew) {
  const Task first = ExportAndUse(Without("pooler"));
  config_.data.labels = {"down", "up", "level"};
  const Task second = LoadTask(config_).value();
  EXPECT_THAT(second.notes, Contains(AllOf(HasSubstr("New tensors: bert.pooler.dense.weight"),
                                           HasSubstr("is [2, 4], and this job needs [3, 4]"))));
  const std::vector<float> before = WeightsOf(first);
  const std::vector<float> after = WeightsOf(second);
  std::vector<float> expected(after.size());
  second.model->InitializeWeights(config_.seed, absl::MakeSpan(expected));
  for (const Parameter& tensor : second.model->parameters().tensors()) {
    if (tensor.name.starts_with("bert.e")) {
      std::copy_n(&before[tensor.offset], tensor.size, &expected[tensor.offset]);
    }
  }
  EXPECT_EQ(after, expected);

  config_.model.config = {{"num_hidden_layers", "1"}};
  EXPECT_THAT(LoadTask(config_).value().notes,
              Contains(AllOf(HasSubstr("Unused tensors: "), HasSubstr("layer.1."))));
  config_.model.config = {{"num_hidden_layers", "3"}};
  EXPECT_THAT(LoadStatus(), IsBadInput("lacks 16 tensors of the model: bert.encoder.layer.2."));
  config_.model.config = {{"intermediate_size", "6"}};
  EXPECT_THAT(LoadStatus(), IsBadInput("has shape [8, 4], but the model needs [6, 4]"));
}

TEST_F(TextTaskTest, RefusesWeightsThatAreNotFinite) {
  std::string bytes = Safetensors(ExportAndUse(), SameName);
  folder_.Write("model/model.safetensors", bytes.replace(bytes.size() - 4, 4, "\xFF\xFF\xFF\xFF"));
  const Task task = LoadTask(config_).value();
  std::vector<float> weights(task.model->parameters().total_size());
  EXPECT_THAT(task.load_initial_weights(absl::MakeSpan(weights)), IsBadInput("not finite"));
}

TEST_F(TextTaskTest, RefusesSettingsThatItCannotFollow) {
  config_.origins["model.config"] = "job.yaml:3";
  for (const auto& [key, value, message] : std::vector<std::array<std::string, 3>>{
           {"hiden_size", "4", "is not one of: "},
           {"hidden_size", "5", "5 must be a multiple of num_attention_heads"},
           {"num_hidden_layers", "1.5", "1.5 must be a whole number"},
           {"hidden_act", "\"swish\"", "\"swish\" is not one of: gelu"},
           {"hidden_dropout_prob", "1", "1 must be a number from 0 to below 1"},
           {"position_embedding_type", "\"relative_key\"", "\"relative_key\" is not supported"},
           {"is_decoder", "true", "true is not supported"},
           {"vocab_size", "5", "5 is too small"},
           {"type_vocab_size", "1", "1 is too small"},
           {"pad_token_id", "6", "6 must be a whole number from 0 to 5"}}) {
    Config config = config_;
    config.model.config[key] = value;
    EXPECT_THAT(LoadTask(config).status(),
                IsBadInput(absl::StrCat("job.yaml:3: model.config.", key, ": ", message)));
  }
  config_.data.max_length = 513;
  EXPECT_THAT(LoadStatus(), IsBadInput("data.max_length: 513 is more than the model's 512"));
  config_.model.pretrained = folder_.path();
  folder_.Write("config.json", R"({"model_type": "electra"})");
  EXPECT_THAT(LoadStatus(), IsBadInput("has the model_type \"electra\""));
  config_.model.type = ModelType::kConvnet;
  EXPECT_THAT(LoadStatus(), IsBadInput("task classification needs model.type auto"));
}

TEST_F(TextTaskTest, WhatWasFetchedLoadsWithoutTheHub) {
  const Task first = ExportAndUse();
  const std::string commit(40, 'a');
  MockHttpServer hub([&](const MockHttpServer::Request& request) -> MockHttpServer::Reply {
    const auto content =
        ReadFile(folder_.path() + "/model" + request.path.substr(request.path.rfind('/')), 1 << 20);
    return {content.ok() ? 200 : 404, content.value_or(""), {{"X-Repo-Commit", commit}}};
  });
  setenv("HF_ENDPOINT", hub.url().c_str(), 1);
  setenv("HF_HUB_CACHE", (folder_.path() + "/cache").c_str(), 1);
  setenv("HF_HUB_OFFLINE", "0", 1);
  setenv("HF_TOKEN", "mock", 1);
  config_.model.pretrained = "org/tiny";
  config_.model.revision = FetchInputs(config_).value();
  hub.TakeRequests();
  const Task second = LoadTask(config_).value();
  EXPECT_THAT(hub.TakeRequests(), testing::IsEmpty());
  EXPECT_EQ(second.revision, commit);
  EXPECT_EQ(WeightsOf(second), WeightsOf(first));
}

class ImageTaskTest : public TaskTest {
 protected:
  ImageTaskTest() {
    config_.task = &image::Spec();
    config_.model.type = ModelType::kConvnet;
    config_.data.train = config_.data.eval = folder_.path();
    WriteSplit("train", 16, "\x0A\x09\x0A");
    WriteSplit("t10k", 16, "\x09");
  }

  void WriteSplit(const std::string& split, uint32_t side, const std::string& labels) {
    const auto count = static_cast<uint32_t>(labels.size());
    folder_.Write(split + "-images-idx3-ubyte",
                  IdxBytes({count, side, side}, std::string(count * side * side, 'x')));
    folder_.Write(split + "-labels-idx1-ubyte", IdxBytes({count}, labels));
  }
};

TEST_F(ImageTaskTest, OpensItsOwnExport) {
  const Task first = ExportAndUse();
  EXPECT_EQ(first.eval->size(), 1);
  Batch batch;
  first.train->Fill({0, 1, 2}, 0, batch);
  EXPECT_THAT(batch.labels, ElementsAre(1, 0, 1));
  EXPECT_EQ(WeightsOf(LoadTask(config_).value()), WeightsOf(first));
  config_.model.pretrained = "";
  EXPECT_NE(WeightsOf(LoadTask(config_).value()), WeightsOf(first));
}

TEST_F(ImageTaskTest, RefusesImagesThatDoNotFit) {
  WriteSplit("t10k", 16, "\x09\x01");
  EXPECT_THAT(LoadStatus(), IsBadInput("image 2: label \"1\" is not one of: 9, 10"));
  WriteSplit("t10k", 17, "\x09");
  EXPECT_THAT(LoadStatus(), IsBadInput("but the training images are 16x16"));
  WriteSplit("train", 15, "\x09\x0A");
  EXPECT_THAT(LoadStatus(), IsBadInput("needs sides of at least 16"));
  config_.model.type = ModelType::kBert;
  EXPECT_THAT(FetchInputs(config_),
              IsBadInput("task image_classification needs model.type convnet"));
}

}  // namespace
}  // namespace shoal
