#include "ps/coordinator/compatibility.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace shoal::ps {
namespace {

using ::testing::HasSubstr;

class CompatibilityTest : public testing::Test {
 protected:
  CompatibilityTest() {
    offer_.manifest.train_samples = 8;
    offer_.manifest.parameters.Add("weight", {4}, /*decays=*/true);
    config_.train.max_steps = 1;
  }

  Job Resolve() const { return Job::Resolve(config_, offer_).value(); }

  Config config_;
  Offer offer_;
};

TEST_F(CompatibilityTest, AWorkerMustHaveTheTraitsAndUpdateRulesOfTheFirst) {
  const Job job = Resolve();
  EXPECT_EQ(CheckOffer(job, offer_), absl::OkStatus());
  offer_.manifest.traits.collects_final_weights = true;
  EXPECT_THAT(CheckOffer(job, offer_).message(), HasSubstr("another kind of worker"));
  offer_.manifest.parameters.SetUpdateRule(0, UpdateRule::kAdd);
  EXPECT_THAT(CheckOffer(job, offer_).message(), HasSubstr("weight, which is of another kind"));
}

TEST_F(CompatibilityTest, OtherTablesAreRefusedByNameAndDifference) {
  const TableSpec users{.name = "users.weight", .width = 4};
  const TableSpec items{.name = "items.weight", .rows = 9, .width = 4};
  ParameterList& parameters = offer_.manifest.parameters;
  parameters.SetTables({users, items}, 64);
  const Job job = Resolve();
  EXPECT_EQ(CheckOffer(job, offer_), absl::OkStatus());
  const auto expect_refusal = [&](std::vector<TableSpec> tables, const std::string& words) {
    parameters.SetTables(std::move(tables), 64);
    EXPECT_THAT(CheckOffer(job, offer_).message(), HasSubstr(words));
    EXPECT_THAT(CheckResume(Resolve(), job.manifest, {}).message(), HasSubstr(words));
  };
  const auto with = [&]<typename T>(T TableSpec::* field, std::type_identity_t<T> value) {
    std::vector tables = {users, items};
    tables[0].*field = std::move(value);
    return tables;
  };
  expect_refusal(with(&TableSpec::rows, 5),
                 "users.weight, which has num_embeddings 5 rather than None");
  expect_refusal(with(&TableSpec::width, 8), "embedding_dim 8 rather than 4");
  expect_refusal(with(&TableSpec::init_std, 0.5), "init_std 0.5 rather than 0");
  expect_refusal(with(&TableSpec::padding_id, -1), "padding_idx -1 rather than None");
  expect_refusal(with(&TableSpec::min_count, 2), "min_count 2 rather than 1");
  expect_refusal(with(&TableSpec::expire_after_steps, 7), "expire_after_steps 7 rather than 0");
  expect_refusal(with(&TableSpec::frozen, true), "is frozen");
  expect_refusal(with(&TableSpec::aliases, {"b.weight"}), "is tied otherwise");
  expect_refusal({items, users}, "table users.weight, which comes in another place");
  expect_refusal({items}, "table users.weight, which is missing");
  expect_refusal({users, items, {.name = "c.weight", .width = 1}}, "table c.weight, which is new");
  expect_refusal({users, items, {.name = "weight", .width = 1}}, "tensor weight, which is a table");
  parameters.Add("users.weight", {9, 4}, /*decays=*/true);
  expect_refusal({items}, "table users.weight, which is a dense tensor");
}

TEST_F(CompatibilityTest, KeysOfTablesNeedAModelThatHasOne) {
  config_.tables.lr = 1;
  EXPECT_THAT(Job::Resolve(config_, offer_).status().message(),
              HasSubstr("tables.lr has no effect, since the model has no table"));
  offer_.manifest.parameters.SetTables({{.name = "users.weight", .width = 4}}, 1);
  EXPECT_EQ(Resolve().config.tables.optimizer, TableOptimizer::kSparseAdam);
}

TEST_F(CompatibilityTest, OnlyTheStatedFieldsOfAnExportSayWhatTheWeightsMean) {
  Manifest& now = offer_.manifest;
  now.export_files = {{"a.json", R"({"classes": 1, "note": 1})"}, {"b.json", "1"}, {"c.txt", "1"}};
  const Manifest earlier = now;
  now.train_fingerprint = 1;
  now.traits.meaning_fields = {{"a.json", "classes"}, {"b.json", ""}};
  now.export_files["a.json"] = R"({"classes": 1, "note": 2})";
  now.export_files["b.json"] = "2";
  EXPECT_FALSE(CheckResume(Resolve(), earlier, {"data.shuffle"}).ok());
  EXPECT_EQ(CheckResume(Resolve(), earlier, {"data.train"}), absl::OkStatus());
  now.export_files["a.json"] = R"({"classes": 2})";
  EXPECT_THAT(CheckResume(Resolve(), earlier, {"data.train"}).message(), HasSubstr("its classes"));
  EXPECT_EQ(CheckResume(Resolve(), earlier, {"data.labels"}), absl::OkStatus());
}

TEST_F(CompatibilityTest, AnotherBaseIsRefusedWithBothNamesButAnotherNameAloneIsNot) {
  Manifest& now = offer_.manifest;
  const Job without_base = Resolve();
  now.base_checksum = "0a";
  now.base_name = "gpt2";
  const Job job = Resolve();
  EXPECT_THAT(CheckOffer(without_base, offer_).message(),
              HasSubstr("it has gpt2 (checksum 0a), and the job none"));
  now.base_name = "/models/gpt2";
  EXPECT_EQ(CheckOffer(job, offer_), absl::OkStatus());
  EXPECT_EQ(CheckResume(Resolve(), job.manifest, {}), absl::OkStatus());
  now.weights_file = "other.safetensors";
  EXPECT_FALSE(CheckOffer(job, offer_).ok());
  EXPECT_THAT(CheckResume(Resolve(), job.manifest, {}).message(), HasSubstr("weights go to"));
  now.base_checksum = "0b";
  now.parameters.Add("more", {4}, /*decays=*/true);
  EXPECT_THAT(CheckOffer(job, offer_).message(),
              HasSubstr("it has /models/gpt2 (checksum 0b), and the job gpt2 (checksum 0a)"));
  EXPECT_THAT(CheckResume(Resolve(), job.manifest, {"data.train"}).message(),
              HasSubstr("has gpt2 (checksum 0a), and this script /models/gpt2 (checksum 0b)"));
}

TEST_F(CompatibilityTest, OfAScriptsFilesOnlyTheStatedFieldsMustStayTheSame) {
  Manifest& now = offer_.manifest;
  now.traits = {.supplies_data = true, .meaning_fields = {{"a.json", "alpha"}}};
  now.export_files = {{"a.json", R"({"alpha": 8, "modules": ["q", "v"]})"}, {"notes.txt", "1"}};
  const Job job = Resolve();
  now.export_files = {{"a.json", R"({"modules": ["v", "q"], "alpha": 8.0})"}};
  EXPECT_EQ(CheckOffer(job, offer_), absl::OkStatus());
  EXPECT_EQ(CheckResume(Resolve(), job.manifest, {}), absl::OkStatus());
  now.export_files["a.json"] = R"({"alpha": 16})";
  for (const absl::Status& refusal :
       {CheckOffer(job, offer_), CheckResume(Resolve(), job.manifest, {})}) {
    EXPECT_THAT(refusal.message(), HasSubstr("its a.json has alpha 16 rather than 8"));
  }
  now.export_files["a.json"] = R"({"alpha": 8})";
  now.train_fingerprint = 1;
  EXPECT_EQ(CheckResume(Resolve(), job.manifest, {"data.train"}), absl::OkStatus());
}

TEST_F(CompatibilityTest, AWorkerMustEvaluateTheRowsThatTheFirstDoes) {
  Manifest& now = offer_.manifest;
  now.traits = {.evaluates_by_callback = true, .evaluates_by_rows = true};
  now.eval_samples = 9;
  const Job job = Resolve();
  now.eval_samples = 1;
  EXPECT_THAT(CheckOffer(job, offer_).message(), HasSubstr("its eval_samples is 1, and"));
  now.traits.evaluates_by_rows = false;
  EXPECT_THAT(CheckOffer(job, offer_).message(),
              HasSubstr("is None, and the job's first worker had 9"));
  now.eval_samples = 0;
  EXPECT_THAT(CheckOffer(job, offer_).message(), HasSubstr("it has no evaluate callback"));
}

TEST_F(CompatibilityTest, AnotherSeedIsRefusedWhereTheFingerprintWouldHideAnotherSplit) {
  config_.data.eval_fraction = 0.1;
  EXPECT_EQ(CheckResume(Resolve(), offer_.manifest, {"seed"}), absl::OkStatus());
  offer_.manifest.traits.fingerprint_ignores_split = true;
  EXPECT_THAT(CheckResume(Resolve(), offer_.manifest, {"seed"}).message(),
              HasSubstr("with another seed"));
}

}  // namespace
}  // namespace shoal::ps
