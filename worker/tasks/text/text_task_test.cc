#include <gmock/gmock.h>

#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/testing/fixtures.h"
#include "worker/tasks/base/holdout.h"
#include "worker/tasks/testing/tiny_bert.h"

namespace shoal::text {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Batch WholeBatch(const Dataset& dataset) {
  Batch batch;
  dataset.Fill(AllRows(dataset.size()), 0, batch);
  return batch;
}

class TextTaskTest : public testing::Test {
 protected:
  TextTaskTest() { config_.data.text = {"text"}; }

  absl::StatusOr<Task> Train(std::string_view content) {
    config_.data.train = folder_.Write("train", content);
    return kLoader.load(config_);
  }

  void UseExportOf(const Task& task, Purpose purpose) {
    config_.model = ExportModel(task, folder_);
    config_.purpose = purpose;
  }

  absl::StatusOr<Task> Score(std::string_view content) {
    config_.data.train = "";
    config_.data.eval = folder_.Write("eval", content);
    return kLoader.load(config_);
  }

  ScratchFolder folder_;
  Config config_ = TinyBertJob(&ClassificationSpec(), folder_);
};

TEST_F(TextTaskTest, LabelsInAnotherSpellingGiveTheCleanData) {
  const Task clean = Train("text\tlabel\na\tup\nb\tdown\na b\tup\nb a\tup\n").value();
  const Task untidy = Train("TEXT;Label\na; up\nb;down\na b;UP\nb a;up\n").value();
  EXPECT_EQ(untidy.train->Fingerprint(), clean.train->Fingerprint());
  EXPECT_EQ(untidy.export_files, clean.export_files);
  EXPECT_THAT(untidy.notes, Contains(HasSubstr("train:4: label \"UP\" is read as \"up\"")));
  EXPECT_THAT(WholeBatch(*Train("text;label\na;1,0\nb;0.0\na;1,0\n").value().train).labels,
              ElementsAre(1, 0, 1));
}

TEST_F(TextTaskTest, ARowOfTotalsIsNoClass) {
  EXPECT_THAT(Train("text,label\na,1\nb,0\na,1\nTotal,2\n"),
              IsBadInput("train:5: this row is the"));
  EXPECT_EQ(Train("text,label\na,1\nb,0\ntotal,1\n").value().train->size(), 3);
}

TEST_F(TextTaskTest, WhatIsNoLabelBecomesNoClass) {
  EXPECT_THAT(Train("text,label\na,up\nb,down\nTotal,2\n"), IsBadInput("train:4: this row is the"));
  EXPECT_THAT(Train("text,label\n-,(class)\na,up\nb,down\n"),
              IsBadInput("train:2: this row seems"));
  EXPECT_THAT(Train("text,label\na,up\nb,#N/A\n"), IsBadInput("train:3: label \"#N/A\" marks a"));
  EXPECT_THAT(Train("text,label\n,up\n,down\n"), IsBadInput("every text is empty"));
  EXPECT_THAT(Train("text,label\nup,a b\nup,a c\nup,a d\ndown,b\ndown,c\ndown,d\n"),
              IsBadInput("swap data.text and data.label"));
  config_.task = &MultiLabelSpec();
  EXPECT_THAT(Train("text\tlabel\na\t[0, 1]\nb\t[1, 1]\n"), IsBadInput("has a 0 or 1 for each"));
  EXPECT_THAT(Train("text\tlabel\na\tx y\nb\tx\nb\ty\n"), IsBadInput("label_separator: \" \""));
  EXPECT_THAT(Train("text\tlabel\na\tx (y, z)\n"), IsBadInput("leaves a bracket open"));
  EXPECT_TRUE(Train("text\tlabel\na\t[0, 1]\nb\t[1]\n").ok());
}

TEST_F(TextTaskTest, EvaluationDataMergesNoSpellings) {
  UseExportOf(Train("text,label\na,3.1\nb,3.2\n").value(), Purpose::kEvaluate);
  EXPECT_THAT(Score("text,label\na,3.1\nb,3.10\n"),
              IsBadInput("eval:3: label \"3.10\" is the same"));
}

TEST_F(TextTaskTest, ListsAndColumnsGiveTheSameLabels) {
  config_.task = &MultiLabelSpec();
  const Task lists = Train("text\tlabel\na\ty,x\nb\t\na b\ty\n").value();
  EXPECT_THAT(WholeBatch(*lists.train).values, ElementsAre(1, 1, 0, 0, 0, 1));
  EXPECT_THAT(WholeBatch(*lists.train).labels, IsEmpty());
  const uint64_t expected = lists.train->Fingerprint();
  EXPECT_EQ(Train(R"({"text": "a", "label": ["x", "y"]} {"text": "b", "label": []}
                     {"text": "a b", "label": "y"})")
                .value()
                .train->Fingerprint(),
            expected);
  EXPECT_THAT(Train("text\tlabel\na\ty;x\nb\ty\n"), IsBadInput("data.label_separator: \";\""));
  EXPECT_THAT(Train("text\tlabel\na\t[0,1,0]\n"), IsBadInput("train:2: \"[0,1,0]\" has a 0 or 1"));

  config_.data.label = {"x", "y"};
  const Task columns = Train("Y,text,X\n1,a,1.0\n0,b,FALSE\ntrue,a b,0\n").value();
  EXPECT_EQ(columns.train->Fingerprint(), expected);
  EXPECT_EQ(columns.export_files, lists.export_files);
  EXPECT_THAT(Train("text,x,y\na,1,\n"), IsBadInput("train:2: column \"y\" must be 0 or 1"));
}

TEST_F(TextTaskTest, ColumnsFindTheirClassesByName) {
  config_.task = &MultiLabelSpec();
  config_.data.label = {"y", "x"};
  const char* const content = "text,x,y,z\na,1,0,0\n";
  config_.data.labels = {"first", "second"};
  EXPECT_THAT(WholeBatch(*Train(content).value().train).values, ElementsAre(0, 1));
  config_.data.labels = {};
  UseExportOf(Train(content).value(), Purpose::kEvaluate);
  config_.data.label = {"x", "y"};
  EXPECT_THAT(WholeBatch(*Score(content).value().eval).values, ElementsAre(0, 1));
  config_.data.label = {"x", "z"};
  EXPECT_THAT(Score(content), IsBadInput("are not one for each of the classes: y, x"));
}

TEST_F(TextTaskTest, ARegressionReadsDecimalCommas) {
  config_.task = &RegressionSpec();
  const Task task = Train("text;label\na;0,5\nb;-2\n").value();
  EXPECT_THAT(WholeBatch(*task.train).values, ElementsAre(0.5, -2));
  EXPECT_THAT(task.notes, Contains(HasSubstr("decimal comma (guessed)")));
  UseExportOf(task, Purpose::kPredict);
  EXPECT_EQ(Score("text\na\n").value().scorer->Predict(0, 1, {.logits = {1.5}}),
            "{\"value\": 1.5}\n");
}

TEST_F(TextTaskTest, HoldsOutTheSameRowsForTrainingAndEvaluation) {
  config_.task = &RegressionSpec();
  config_.data.eval_fraction = 0.25;
  for (const int file : {0, 1}) {
    std::string content = "text,label\n";
    for (int tokens = 1 + 10 * file; tokens <= 10 + 10 * file; ++tokens) {
      absl::StrAppend(&content, std::string(tokens, '!'), ",", tokens, "\n");
    }
    folder_.Write(absl::StrCat("parts/", file), content);
  }
  config_.data.train = folder_.path() + "/parts";
  const Task task = kLoader.load(config_).value();
  EXPECT_EQ(task.train->size(), 15);
  EXPECT_EQ(task.scorer->rows(), 5);
  std::set<float> seen;
  for (const Dataset* side : {task.train.get(), task.eval.get()}) {
    const Batch batch = WholeBatch(*side);
    for (int row = 0; row < batch.size(); ++row) {
      EXPECT_EQ(side->Tokens(row, 0), batch.values[row] + 2);
    }
    seen.insert(batch.values.begin(), batch.values.end());
  }
  EXPECT_EQ(seen.size(), 20);
  EXPECT_EQ(task.scorer->Score(0, 5, {.logits = std::vector<float>(5)}).actual,
            WholeBatch(*task.eval).values);

  UseExportOf(task, Purpose::kEvaluate);
  const Task evaluation = kLoader.load(config_).value();
  EXPECT_EQ(evaluation.train, nullptr);
  EXPECT_EQ(evaluation.eval->Fingerprint(), task.eval->Fingerprint());
}

// Random rows in three formats, with the arrays that their fingerprint has always been made of.
struct RandomTable {
  RandomTable(int rows, uint32_t seed) {
    constexpr int kCls = 2;
    constexpr int kSep = 3;
    constexpr int kFirstWord = 4;
    std::mt19937 random(seed);
    for (int row = 0; row < rows; ++row) {
      std::string text;
      token_ids.push_back(kCls);
      for (uint32_t words = 1 + random() % 60; words > 0; --words) {
        const auto word = static_cast<int>(random() % 2);
        text += word == 0 ? "a " : "b ";
        token_ids.push_back(kFirstWord + word);
      }
      token_ids.push_back(kSep);
      lengths.push_back(static_cast<int32_t>(std::ssize(token_ids) - offsets.back()));
      offsets.push_back(std::ssize(token_ids));
      const auto label = labels.emplace_back(static_cast<int32_t>(random() % 12));
      absl::StrAppend(&csv, row, ",\"", text, "\",", label, ".0\r\n");
      absl::StrAppend(&json, R"({"label": )", label, R"(, "text": ")", text, "\"}\n");
      if (row == 0 || random() % 2000 == 0) tsv_parts.emplace_back("text\tlabel\n");
      absl::StrAppend(&tsv_parts.back(), text, "\t", label, "\n");
    }
  }

  std::string csv = "id,text,label\r\n";
  std::string json;
  std::vector<std::string> tsv_parts;
  std::vector<int32_t> token_ids;
  std::vector<int64_t> offsets = {0};
  std::vector<int32_t> lengths;
  std::vector<int32_t> labels;
};

// The table is large enough for several chunks, and for its text and tokens to leave the heap.
TEST_F(TextTaskTest, ALargeTableGivesTheSameDataInAnyFormatOnAnyThreads) {
  const RandomTable table(20'000, /*seed=*/1);
  for (size_t part = 0; part < table.tsv_parts.size(); ++part) {
    folder_.Write(absl::StrCat("parts/", 100 + part), table.tsv_parts[part]);
  }
  config_.loading_threads = 0;
  for (const std::string& path :
       {folder_.Write("t.csv", table.csv), folder_.Write("t.jsonl.gz", Gzipped(table.json)),
        folder_.path() + "/parts"}) {
    config_.data.train = path;
    ++*config_.loading_threads;
    EXPECT_EQ(kLoader.load(config_).value().train->Fingerprint(),
              FingerprintOf(table.token_ids, table.offsets, table.lengths, table.labels))
        << path;
  }
  EXPECT_THAT(Train(table.csv + "7,a,\r\n"), IsBadInput("train:20002: the label is empty"));
}

TEST_F(TextTaskTest, ScoresAndPredictsWithTheModelsClasses) {
  config_.data.labels = {"up", "down"};
  UseExportOf(Train("text,label\na,up\n").value(), Purpose::kEvaluate);
  config_.data.labels = {};
  EXPECT_THAT(WholeBatch(*Score("text,label\na,down\n").value().eval).labels, ElementsAre(1));
  EXPECT_THAT(Score("text,label\na,left\n"), IsBadInput("eval:2: label \"left\" is not one of"));

  config_.purpose = Purpose::kPredict;
  config_.data.id = "key";
  const Task task = Score("key,text,label\n007,a,left\nx\\,,\n").value();
  EXPECT_THAT(task.notes, Contains("Input: 2 samples, 1 with an empty text"));
  EXPECT_EQ(task.scorer->Predict(0, 2, {.logits = {0, 0, 0, 200}}),
            R"({"id": "007", "label": "up", "scores": {"up": 0.5, "down": 0.5}}
{"id": "x\\", "label": "down", "scores": {"up": 0.0, "down": 1.0}}
)");
}

}  // namespace
}  // namespace shoal::text
