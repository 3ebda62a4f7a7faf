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

TEST_F(CompatibilityTest, AnotherSeedIsRefusedWhereTheFingerprintWouldHideAnotherSplit) {
  config_.data.eval_fraction = 0.1;
  EXPECT_EQ(CheckResume(Resolve(), offer_.manifest, {"seed"}), absl::OkStatus());
  offer_.manifest.traits.fingerprint_ignores_split = true;
  EXPECT_THAT(CheckResume(Resolve(), offer_.manifest, {"seed"}).message(),
              HasSubstr("with another seed"));
}

}  // namespace
}  // namespace shoal::ps
