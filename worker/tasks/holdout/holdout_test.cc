#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/config/file/config_file.h"
#include "worker/io/testing/fixtures.h"
#include "worker/tasks/holdout/key_filter.h"
#include "worker/tasks/holdout/row_subset.h"
#include "worker/tasks/holdout/training_record.h"
#include "worker/tasks/load_task.h"
#include "worker/tasks/testing/tiny_bert.h"

namespace shoal::holdout {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

constexpr int kRows = 100;
constexpr int kWords = 50;
constexpr int kWordsInRow = 20;
constexpr uint32_t kImageSide = 16;

std::vector<int> Numbers(int first, int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

// Each row of the data is a function of its number.
class HoldoutTest : public testing::TestWithParam<const TaskSpec*> {
 protected:
  HoldoutTest() : config_(TinyBertJob(GetParam(), folder_)) {
    std::string vocabulary = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n";
    for (int word = 0; word < kWords - 1; ++word) absl::StrAppend(&vocabulary, "w", word, "\n");
    vocabulary += "[unused0]\n";
    folder_.Write("vocab.txt", vocabulary);
    if (GetParam() == &image::Spec()) config_.model = {.type = ModelType::kConvnet};
    if (GetParam() == &text::ClassificationSpec()) config_.data.text = {"text"};
    config_.output_dir = folder_.path() + "/run";
    config_.data.cache_dir = folder_.path() + "/cache";
    config_.data.eval_fraction = 0.2;
    // A corpus has a sample for each row, and a sentence or a question has several.
    config_.data.max_length = GetParam() == &pretraining::Spec() ? kWordsInRow + 2 : 16;
    config_.task_settings.Of<answering::Settings>().doc_stride = 2;
    Write(Numbers(0, kRows));
  }

  // Every call makes a new file.
  void Write(const std::vector<int>& rows, int label_shift = 0) {
    const std::string name = absl::StrCat("data-", ++files_);
    std::string text = GetParam() == &text::ClassificationSpec() ? "text\tlabel\n" : "";
    std::string labels;
    for (const int row : rows) {
      const int label = (row + label_shift) % 2;
      labels.push_back(static_cast<char>(label));
      text += RowText(row, label);
    }
    if (GetParam() == &image::Spec()) {
      const auto count = static_cast<uint32_t>(rows.size());
      folder_.Write(name + "/train-images-idx3-ubyte",
                    IdxBytes({count, kImageSide, kImageSide}, text));
      folder_.Write(name + "/train-labels-idx1-ubyte", IdxBytes({count}, labels));
      config_.data.train = folder_.path() + "/" + name;
    } else {
      config_.data.train = folder_.Write(name + ".txt", text);
    }
  }

  static std::string RowText(int row, int label) {
    std::mt19937 random(row);
    std::vector<std::string> words(kWordsInRow);
    for (std::string& word : words) word = absl::StrCat("w", random() % kWords);
    const std::string text = absl::StrJoin(words, " ");
    if (GetParam() == &text::ClassificationSpec()) return absl::StrCat(text, "\t", label, "\n");
    if (GetParam() == &pretraining::Spec()) return text + "\n";
    if (GetParam() == &tagging::Spec()) {
      return absl::StrCat(absl::StrJoin(words, " O\n"), label == 0 ? " B-x" : " B-y", "\n\n");
    }
    if (GetParam() == &answering::Spec()) {
      return absl::StrCat(R"({"question": "w1", "context": ")", text,
                          R"(", "answers": {"text": [")", words[label], R"("], "answer_start": [)",
                          label * (words[0].size() + 1), "]}}\n");
    }
    std::string pixels(kImageSide * kImageSide, '\0');
    for (char& pixel : pixels) pixel = static_cast<char>(random());
    return pixels;
  }

  // Exports the job's model, and makes that the model of later jobs.
  Task Train() {
    config_.purpose = Purpose::kTrain;
    Task task = LoadTask(config_).value();
    const ModelType type = config_.model.type;
    config_.model = ExportModel(task, folder_);
    config_.model.type = type;
    return task;
  }

  absl::StatusOr<Task> Evaluate() {
    config_.purpose = Purpose::kEvaluate;
    return LoadTask(config_);
  }

  void ExpectRefusals(const std::string& part) {
    for (const Purpose purpose : {Purpose::kTrain, Purpose::kEvaluate}) {
      config_.purpose = purpose;
      const absl::Status status = LoadTask(config_).status();
      EXPECT_THAT(status, IsBadInput(part));
      EXPECT_THAT(status, IsBadInput("name unseen rows in data.eval"));
    }
  }

  ScratchFolder folder_;
  Config config_;
  int files_ = 0;
};

TEST_P(HoldoutTest, MovedDataHoldsOutTheSameRows) {
  const Task training = Train();
  Write(Numbers(0, kRows));
  const Task evaluation = Evaluate().value();
  EXPECT_EQ(evaluation.scorer->rows(), 20);
  EXPECT_EQ(evaluation.eval->Fingerprint(), training.eval->Fingerprint());
  EXPECT_EQ(Train().export_files.at(kTrainingRecordFile),
            training.export_files.at(kTrainingRecordFile));
}

TEST_P(HoldoutTest, RefusesAnotherSplitOfTheSameRows) {
  Train();
  std::vector<int> reversed = Numbers(0, kRows);
  std::ranges::reverse(reversed);
  for (const std::vector<int>& rows : {reversed, Numbers(1, kRows - 1), Numbers(-7, kRows + 7)}) {
    Write(rows, /*label_shift=*/101);
    ExpectRefusals("other rows would be held out");
  }
  Write(Numbers(0, kRows));
  config_.data.eval_fraction = 0.5;
  ExpectRefusals("other rows would be held out");
  config_.data.eval_fraction = 0.2;
  config_.seed = 1;
  ExpectRefusals("other rows would be held out");
  config_.data.max_length = 32;
  ExpectRefusals("other rows would be held out");
}

TEST_P(HoldoutTest, KnowsItsRowsThroughAnotherTokenizer) {
  Train();
  config_.seed = 1;
  std::string vocabulary = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n";
  for (int word = 0; word < kWords; ++word) absl::StrAppend(&vocabulary, "w", word, "\n");
  if (config_.model.family().input == Modality::kText) {
    config_.model.vocab = folder_.Write("with_one_more_word.txt", vocabulary);
  }
  ExpectRefusals("data.eval_fraction: ");
}

TEST_P(HoldoutTest, AllowsChangesThatHoldOutNoTrainingRow) {
  Train();
  Write(Numbers(0, kRows), /*label_shift=*/1);
  config_.data.eval_fraction = 0.1;
  if (GetParam() != &pretraining::Spec()) config_.data.max_length = 32;
  EXPECT_EQ(Evaluate().value().scorer->rows(), 10);
}

TEST_P(HoldoutTest, RemembersEveryTrainingOfTheWeights) {
  config_.data.eval_fraction.reset();
  Train();
  config_.data.eval_fraction = 0.2;
  Write(Numbers(1000, kRows));
  EXPECT_EQ(Train().scorer->rows(), 20);
  EXPECT_EQ(Evaluate().value().scorer->rows(), 20);
  Write(Numbers(0, kRows));
  ExpectRefusals("in a run that held none out");
  config_.data.eval_fraction.reset();
  config_.data.eval = config_.data.train;
  if (config_.model.family().input == Modality::kImages) {
    config_.data.eval += "/train-images-idx3-ubyte";
  }
  EXPECT_EQ(Evaluate().value().scorer->rows(), kRows);
}

TEST_P(HoldoutTest, LeavesOutTheFewRowsThatOtherDataShares) {
  config_.data.eval_fraction.reset();
  Train();
  Write(Numbers(kRows - 10, kRows));
  // Of the two rows that are not held out, neither is among the ten that are shared.
  config_.data.eval_fraction = 0.98;
  const Task task = Evaluate().value();
  EXPECT_EQ(task.scorer->rows(), 88);
  EXPECT_THAT(task.notes, Contains(HasSubstr("Left out of the evaluation: 10 of 98")));
}

TEST_P(HoldoutTest, AnExportWithNoRecordIsRefusedAndAForeignModelIsNot) {
  std::string model_config = Train().export_files.at("config.json");
  std::remove((config_.model.pretrained + "/" + kTrainingRecordFile).c_str());
  ExpectRefusals("has no record of its training rows");
  folder_.Write("model/config.json", model_config.insert(1, R"("transformers_version": "5.0",)"));
  EXPECT_EQ(Evaluate().value().scorer->rows(), 20);
}

// The outputs of a row are a function of its samples' numbers in the whole data set.
Outputs OutputsFor(const Task& task, const TaskSpec* kind, const std::vector<int>& rows) {
  Outputs outputs;
  for (const int row : rows) {
    for (int64_t at = task.scorer->FirstSample(row); at < task.scorer->FirstSample(row + 1); ++at) {
      std::mt19937 random(at);
      const int targets = task.eval->Targets(at, 0);
      const int logits = kind == &answering::Spec()     ? 2 * task.eval->Tokens(at, 0)
                         : kind == &tagging::Spec()     ? 3 * targets
                         : kind == &pretraining::Spec() ? 0
                                                        : 2;
      for (int i = 0; i < logits; ++i) outputs.logits.push_back(random() % 100);
      for (int i = 0; i < targets; ++i) outputs.losses.push_back(random() % 100);
      if (kind == &pretraining::Spec()) outputs.choices.resize(outputs.losses.size(), 7);
    }
  }
  return outputs;
}

TEST_P(HoldoutTest, TheRowsThatRemainScoreAsTheyDidAmongAll) {
  const Task whole = LoadTask(config_).value();
  Task part = LoadTask(config_).value();
  const std::vector<int> kept = {1, 2, 5, 11, 19};
  std::vector<bool> left_out(20, true);
  for (const int row : kept) left_out[row] = false;
  LeaveOutRows(left_out, part);

  Scores expected;
  for (const int row : {2, 5, 11}) {
    expected.Append(whole.scorer->Score(row, row + 1, OutputsFor(whole, GetParam(), {row})));
  }
  EXPECT_EQ(part.scorer->Score(1, 4, OutputsFor(whole, GetParam(), {2, 5, 11})), expected);
  Batch ours;
  Batch theirs;
  part.eval->Fill({static_cast<int32_t>(part.scorer->FirstSample(3))}, 0, ours);
  whole.eval->Fill({static_cast<int32_t>(whole.scorer->FirstSample(11))}, 0, theirs);
  EXPECT_EQ(ours.token_ids, theirs.token_ids);
  EXPECT_EQ(ours.pixels, theirs.pixels);
  EXPECT_EQ(ours.labels, theirs.labels);
}

INSTANTIATE_TEST_SUITE_P(EveryInput, HoldoutTest,
                         testing::Values(&text::ClassificationSpec(), &tagging::Spec(),
                                         &answering::Spec(), &pretraining::Spec(), &image::Spec()));

class RepeatedRowsTest : public HoldoutTest {
 protected:
  // The inputs of the first sample of each of `rows`, or of all samples without a scorer.
  static std::set<std::string> Inputs(const Dataset& data, const Scorer* rows = nullptr) {
    std::set<std::string> inputs;
    Batch batch;
    for (int32_t at = 0; at < (rows ? rows->rows() : data.size()); ++at) {
      data.Fill({rows ? static_cast<int32_t>(rows->FirstSample(at)) : at}, 0, batch);
      inputs.insert(absl::StrJoin(batch.token_ids, " ") +
                    std::string(batch.pixels.begin(), batch.pixels.end()));
    }
    return inputs;
  }
};

TEST_P(RepeatedRowsTest, NoRowThatIsScoredHasTheInputOfATrainingRow) {
  const ModelConfig untrained = config_.model;
  std::mt19937 random(1);
  for (config_.seed = 0; config_.seed < 5; ++config_.seed) {
    std::vector<int> rows(kRows);
    for (int& row : rows) row = static_cast<int>(random() % kRows);
    Write(rows);
    config_.model = untrained;
    const Task training = Train();
    EXPECT_LT(training.scorer->rows(), 20);
    const std::set<std::string> trained = Inputs(*training.train);
    for (const std::string& input : Inputs(*training.eval, training.scorer.get())) {
      EXPECT_FALSE(trained.contains(input));
    }
    EXPECT_EQ(Evaluate().value().eval->Fingerprint(), training.eval->Fingerprint());
  }
}

TEST_P(RepeatedRowsTest, RefusesASplitThatLeavesNone) {
  std::vector<int> rows(kRows, 0);
  std::fill_n(rows.begin(), kRows / 2, 1);
  Write(rows);
  EXPECT_THAT(LoadTask(config_), IsBadInput("every held-out row has the same input"));
}

INSTANTIATE_TEST_SUITE_P(SplitByRow, RepeatedRowsTest,
                         testing::Values(&text::ClassificationSpec(), &tagging::Spec(),
                                         &image::Spec()));

class ResumeTest : public HoldoutTest {};

TEST_P(ResumeTest, ARunThatHasScoredRepeatsKeepsItsEvaluationData) {
  std::vector<int> rows = Numbers(0, kRows);
  for (int& row : rows) row %= 70;
  Write(rows);
  EXPECT_LT(LoadTask(config_).value().scorer->rows(), 20);
  const Task all = image::kLoader.load(config_).value();
  const std::string yaml = absl::StrCat("output_dir: ", config_.output_dir,
                                        "\nmodel: {type: convnet}\ndata: {eval_fraction: 0.2, ",
                                        "train: ", config_.data.train, "}");
  folder_.Write("run/checkpoints/step-1/checkpoint.json",
                absl::StrFormat(R"({"train_samples": 80, "train_fingerprint": "%x", )"
                                R"("eval_fingerprint": "%x", "config": "%s"})",
                                all.train->Fingerprint(),
                                all.eval->Fingerprint() + 3 * all.scorer->Fingerprint(),
                                absl::Base64Escape(ConfigYaml(ParseConfig(yaml, "job").value()))));
  const Task resumed = LoadTask(config_).value();
  EXPECT_EQ(resumed.eval->Fingerprint(), all.eval->Fingerprint());
  EXPECT_THAT(resumed.notes, Contains(HasSubstr("Kept in the evaluation")));
}

INSTANTIATE_TEST_SUITE_P(Images, ResumeTest, testing::Values(&image::Spec()));

std::vector<uint64_t> RandomKeys(int count, uint64_t seed) {
  std::vector<uint64_t> keys(count);
  std::ranges::generate(keys, std::mt19937_64(seed));
  return keys;
}

TEST(KeyFilterTest, MissesNoKeyAndStatesItsFalseMatches) {
  const std::vector<uint64_t> keys = RandomKeys(1000, 1);
  const std::vector<uint64_t> others = RandomKeys(10'000, 2);
  KeyFilter filter = KeyFilter::Of(keys);
  EXPECT_LT(filter.FalseMatchRate(), 1e-5);
  const auto contains = [&filter](uint64_t key) { return filter.Contains(key); };
  for (; std::ssize(filter.bits()) > KeyFilter::kMinBytes; filter.Halve()) {
    EXPECT_TRUE(std::ranges::all_of(keys, contains));
    EXPECT_NEAR(std::ranges::count_if(others, contains) / 1e4, filter.FalseMatchRate(), 0.02);
  }
}

TEST(TrainingRecordTest, ALongHistoryStaysBoundedAndKeepsEveryKey) {
  const std::vector<uint64_t> keys = RandomKeys(700'000, 1);
  std::vector<Training> trainings(6, {.cut = {.max_length = 8}, .keys = KeyFilter::Of(keys)});
  for (int i = 0; i < 6; ++i) trainings[i].samples = i;
  const std::string text = TrainingRecordText(trainings);
  EXPECT_LT(text.size(), 11 << 20);
  const std::vector<Training> parsed = ParseTrainingRecord(text, "record").value();
  ASSERT_EQ(parsed.size(), 6);
  for (const Training& training : parsed) {
    for (int i = 0; i < 100; ++i) EXPECT_TRUE(training.keys->Contains(keys[i]));
  }
}

TEST(TrainingRecordTest, DamageIsReadOrBlamedOnTheFile) {
  const std::string whole = TrainingRecordText(
      {{.cut = {.max_length = 8}, .eval_fraction = 0.5, .keys = KeyFilter::Of(RandomKeys(9, 1))}});
  EXPECT_EQ(TrainingRecordText(ParseTrainingRecord(whole, "record").value()), whole);
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text = whole;
    text[random() % text.size()] = R"(0-9e"x{[,)"[random() % 9];
    const absl::Status status = ParseTrainingRecord(text, "record").status();
    if (status.ok()) continue;
    ++refused;
    EXPECT_THAT(status, IsBadInput("record"));
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace shoal::holdout
