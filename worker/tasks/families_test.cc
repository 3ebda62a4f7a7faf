// How a job finds its encoder's family, and what it makes of that family's files.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/config/file/config_file.h"
#include "worker/io/files/json_file.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/testing/mock_http_server.h"
#include "worker/tasks/load_task.h"
#include "worker/tasks/testing/tiny_bert.h"

namespace shoal {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::Field;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pointwise;
using ::testing::SizeIs;
using Floats = std::vector<float>;
using Renamings = std::vector<std::pair<std::string, std::string>>;

constexpr ModelType kNewTypes[] = {ModelType::kRoberta, ModelType::kXlmRoberta,
                                   ModelType::kDistilBert};

Floats WeightsOf(const Task& task) {
  Floats weights(task.model->parameters().total_size(), NAN);
  CHECK_OK(task.load_initial_weights(absl::MakeSpan(weights)));
  return weights;
}

Floats PositionRow(const Task& task, int64_t row) {
  const Parameter& table = task.model->parameters().tensors()[1];
  CHECK(table.name.ends_with("position_embeddings.weight"));
  const Floats weights = WeightsOf(task);
  const auto begin = weights.begin() + table.offset + row * table.shape[1];
  return {begin, begin + table.shape[1]};
}

Json ExportedFields(const Task& task) { return Json::parse(task.export_files.at("config.json")); }

class FamiliesTest : public testing::Test {
 protected:
  // A classifier with random weights, whose pad token has the id 1.
  void Start(ModelType type) {
    config_ = TinyBertJob(&DefaultTask(), folder_);
    config_.model.type = type;
    folder_.Write("vocab.txt", "[CLS]\n[PAD]\n[SEP]\n[UNK]\n[MASK]\na\nb\n");
    config_.data.train = folder_.Write("train.tsv", "text\tlabel\na\tup\nb\tdown\n");
  }

  void UseCorpus() {
    std::string corpus;
    for (int line = 0; line < 20; ++line) corpus += "a b a b\nb b a\n\n";
    config_.task = &pretraining::Spec();
    config_.data.train = folder_.Write("train.txt", corpus);
    config_.data.cache_dir = folder_.path() + "/tokens";
    config_.data.max_length = 8;
  }

  // Makes the job's model its pretrained model, with parts of the tensors' names replaced.
  Task Pretrain(const Renamings& renamings = {}) {
    Task task = Load();
    config_.model = ExportModel(task, folder_);
    ++config_.seed;
    ParameterList stored;
    for (const Parameter& tensor : task.model->parameters().tensors()) {
      stored.Add(absl::StrReplaceAll(tensor.name, renamings), tensor.shape, true);
    }
    const Floats weights = WeightsOf(task);
    folder_.Write("model/model.safetensors",
                  SafetensorsHeader(stored).append(reinterpret_cast<const char*>(weights.data()),
                                                   weights.size() * sizeof(float)));
    return task;
  }

  // Merges `patch` into the config.json of the pretrained `task`; null removes a field.
  void Edit(const Task& task, std::string_view patch) {
    Json fields = ExportedFields(task);
    fields.merge_patch(Json::parse(patch));
    folder_.Write("model/config.json", fields.dump());
  }

  Task Load() const { return LoadTask(config_).value(); }
  absl::Status LoadStatus() const { return LoadTask(config_).status(); }

  ScratchFolder folder_;
  Config config_;
};

TEST_F(FamiliesTest, TheTypeFollowsThePretrainedModelUnlessItIsContradicted) {
  for (const ModelType type : kNewTypes) {
    Start(type);
    const std::string_view name = config_.model.family().name;
    const Task first = Pretrain();
    EXPECT_EQ(ExportedFields(first)["model_type"], Json(name));
    ASSERT_EQ(config_.model.type, ModelType::kAuto);
    EXPECT_EQ(WeightsOf(Load()), WeightsOf(first));
    EXPECT_EQ(ExportedFields(Load()), ExportedFields(first));
    Edit(first, R"({"model_type": null})");
    EXPECT_EQ(ExportedFields(Load()), ExportedFields(first));
    config_.model.type = type;
    EXPECT_EQ(LoadStatus(), absl::OkStatus());
    config_.model.type = ModelType::kBert;
    EXPECT_THAT(LoadStatus(), AllOf(IsBadInput("model.type: is bert, but model.pretrained"),
                                    IsBadInput(absl::StrCat(name, "; remove model.type"))));
  }
}

TEST_F(FamiliesTest, ReadsBaseModelsOldNamesAndEitherOfTwoTiedTensors) {
  const Renamings renamings = {{"roberta.embeddings.word_embeddings", "lm_head.decoder"},
                               {"distilbert.embeddings.word_embeddings", "vocab_projector"},
                               {"lm_head.bias", "lm_head.decoder.bias"},
                               {"roberta.", ""},
                               {"distilbert.", ""},
                               {"Norm.weight", "Norm.gamma"},
                               {"Norm.bias", "Norm.beta"},
                               {"norm.weight", "norm.gamma"},
                               {"norm.bias", "norm.beta"}};
  for (const ModelType type : kNewTypes) {
    Start(type);
    UseCorpus();
    const Task first = Pretrain(renamings);
    const Task second = Load();
    EXPECT_EQ(WeightsOf(second), WeightsOf(first));
    EXPECT_THAT(second.notes, Contains("New tensors: none"));
    EXPECT_THAT(second.notes, Contains("Unused tensors: none"));
  }
}

TEST_F(FamiliesTest, OtherClassesRenewOnlyTheLastLayer) {
  Start(ModelType::kXlmRoberta);
  const Task first = Pretrain();
  Edit(first, R"({"architectures": ["RobertaForSequenceClassification"]})");
  EXPECT_THAT(Load().notes, Contains("New tensors: none"));
  config_.data.labels = {"down", "up", "level"};
  EXPECT_THAT(Load().notes, Contains(HasSubstr("New tensors: classifier.out_proj.weight, "
                                               "classifier.out_proj.bias (")));
}

TEST_F(FamiliesTest, RobertasPositionsBeginAfterThePadToken) {
  Start(ModelType::kRoberta);
  config_.data.max_length = 510;
  const Task task = Load();
  EXPECT_THAT(PositionRow(task, 1), Each(0));
  EXPECT_THAT(PositionRow(task, 2), Each(Not(0)));
  EXPECT_EQ(Json::parse(task.export_files.at("tokenizer_config.json"))["model_max_length"], 510);
  config_.data.max_length = 511;
  EXPECT_THAT(LoadStatus(), IsBadInput("511 is more than the model's 510 positions"));
  config_.model.config["pad_token_id"] = "null";
  EXPECT_THAT(LoadStatus(), IsBadInput("null must be a token's id, since RoBERTa counts"));
}

TEST_F(FamiliesTest, DistilBertHasFieldsOfItsOwn) {
  Start(ModelType::kDistilBert);
  config_.model.config["sinusoidal_pos_embds"] = "true";
  config_.model.dropout = 0.25;
  const Task first = Pretrain();
  const Floats sinusoids = {std::sin(3.0F), std::cos(3.0F), std::sin(0.03F), std::cos(0.03F)};
  EXPECT_THAT(PositionRow(first, 3), Pointwise(FloatNear(1e-6), sinusoids));
  const Json fields = ExportedFields(first);
  EXPECT_EQ(fields["hidden_dim"], 8);
  for (const char* rate : {"dropout", "attention_dropout", "seq_classif_dropout", "qa_dropout"}) {
    EXPECT_EQ(fields[rate], 0.25) << rate;
  }
  for (const char* key : {"hidden_size", "type_vocab_size", "layer_norm_eps"}) {
    EXPECT_FALSE(fields.contains(key)) << key;
  }

  // transformers reads only three of BERT's names in such a file.
  Edit(first, R"({"dim": null, "hidden_size": 4, "intermediate_size": 9, "hidden_act": "relu"})");
  EXPECT_EQ(ExportedFields(Load()), fields);
  config_.model.config = {{"layer_norm_eps", "1e-5"}};
  EXPECT_THAT(LoadStatus(), IsBadInput("layer_norm_eps: is not one of: activation"));
  config_.model.config = {{"n_layers", "1"}, {"num_hidden_layers", "2"}};
  EXPECT_THAT(LoadStatus(), IsBadInput("is DistilBERT's n_layers, which model.config gives"));
  config_.model.config = {{"n_heads", "3"}};
  EXPECT_THAT(LoadStatus(), IsBadInput("must be a multiple of n_heads"));
}

TEST_F(FamiliesTest, OnlyBertPredictsTheNextSentence) {
  for (const ModelType type : kNewTypes) {
    Start(type);
    UseCorpus();
    config_.task_settings.Of<pretraining::Settings>().next_sentence = true;
    EXPECT_THAT(FetchInputs(config_), IsBadInput("data.next_sentence: needs BERT"));
  }
}

TEST_F(FamiliesTest, AnotherModelIsRefusedBeforeItsWeightsAreFetched) {
  Start(ModelType::kAuto);
  MockHttpServer hub([](const MockHttpServer::Request&) -> MockHttpServer::Reply {
    return {200, R"({"model_type": "deberta-v2"})", {{"X-Repo-Commit", std::string(40, 'a')}}};
  });
  setenv("HF_ENDPOINT", hub.url().c_str(), 1);
  setenv("HF_HUB_CACHE", (folder_.path() + "/cache").c_str(), 1);
  setenv("HF_HUB_OFFLINE", "0", 1);
  setenv("HF_TOKEN", "mock", 1);
  config_.model = {.pretrained = "org/other"};
  EXPECT_THAT(FetchInputs(config_), AllOf(IsBadInput("org/other has the model_type \"deberta-v2\""),
                                          IsBadInput("docs/trainer.md")));
  EXPECT_THAT(hub.TakeRequests(),
              Each(Field(&MockHttpServer::Request::path, testing::EndsWith("/config.json"))));
}

TEST(StatedTypeTest, IsNoChangeWhereAutoMeansIt) {
  const auto differences = [](const ModelConfig& before, const ModelConfig& after) {
    return ResultDifferences({.model = before}, {.model = after});
  };
  EXPECT_THAT(differences({.type = ModelType::kBert}, {}), IsEmpty());
  EXPECT_THAT(differences({}, {.type = ModelType::kRoberta}), SizeIs(1));
  EXPECT_THAT(differences({.pretrained = "a"}, {.type = ModelType::kRoberta, .pretrained = "a"}),
              IsEmpty());
  EXPECT_THAT(differences({.pretrained = "a"}, {.type = ModelType::kConvnet, .pretrained = "a"}),
              SizeIs(1));
}

}  // namespace
}  // namespace shoal
