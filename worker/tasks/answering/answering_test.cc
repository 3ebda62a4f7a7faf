#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "worker/io/files/json_file.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/testing/tiny_tokenizers.h"
#include "worker/io/tokenizer/spec_reader.h"
#include "worker/tasks/answering/answer_metrics.h"
#include "worker/tasks/answering/answering_scorer.h"
#include "worker/tasks/answering/encoded_questions.h"

namespace shoal::answering {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

TEST(AnswerMetricsTest, FindsWordsAsPythonDoes) {
  EXPECT_THAT(AnswerWords(" The U.S.\u00A0an\x1F"
                          "A-team, t.h.e"),
              ElementsAre("us", "ateam"));
  EXPECT_THAT(AnswerWords("“the”théa a² é–a a\u0301"),
              ElementsAre("“", "”théa", "a²", "é–", "\u0301"));
  EXPECT_THAT(AnswerWords("ΟΔΟΣ. Σ ΑΣ'Α İ"), ElementsAre("οδος", "σ", "ασα", "i\u0307"));
}

TEST(AnswerMetricsTest, TakesTheBestRightAnswer) {
  EXPECT_THAT(MatchAnswer("the Cat!", {"dog", "cat"}), FieldsAre(1, 1));
  EXPECT_THAT(MatchAnswer("y x", {"x y"}), FieldsAre(0, 1));
  EXPECT_THAT(MatchAnswer("x x x", {"x y", "z"}), FieldsAre(0, 0.4));
  EXPECT_THAT(MatchAnswer("", {".", "x"}), FieldsAre(0, 0));
  EXPECT_THAT(MatchAnswer("the", {}), FieldsAre(1, 1));
  EXPECT_THAT(MatchAnswer("x", {}), FieldsAre(0, 0));
}

TEST(AnswerMetricsTest, CountsScriptsWithoutSpacesByCharacter) {
  EXPECT_THAT(MatchAnswer("北京大学", {"北京"}), FieldsAre(0, 2.0 / 3));
  EXPECT_THAT(MatchAnswer("《红楼梦》。", {"红楼梦"}), FieldsAre(1, 1));
  EXPECT_THAT(MatchAnswer("東京タワー", {"タワー"}), FieldsAre(0, 0.75));
  EXPECT_THAT(MatchAnswer("คนไทย", {"ไทย"}), FieldsAre(0, 0.75));
  EXPECT_THAT(MatchAnswer("1998年", {"1998"}, "他生于1998年。"), FieldsAre(0, 2.0 / 3));
  EXPECT_THAT(MatchAnswer("서울에서", {"서울"}), FieldsAre(0, 0));
}

TEST(AnswerMetricsTest, EnglishIsScoredAsInSquadWhateverItQuotes) {
  const char* const context = "The capital was Dadu (大都) in 1271–1368.";
  EXPECT_THAT(MatchAnswer("Dadu (大都)", {"Dadu"}, context), FieldsAre(0, 2.0 / 3));
  EXPECT_THAT(MatchAnswer("1271", {"1271–1368"}, context), FieldsAre(0, 0));
}

TEST(WindowsTest, CoverTheContextAndFit) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
  for (int round = 0; round < 5000; ++round) {
    const int separators = 1 + round % 2;
    const int64_t max_length = Windows::MinLength(separators) + below(40);
    const Settings data = {.doc_stride = below(40), .max_question_length = 1 + below(40)};
    const int64_t question = below(40);
    const int64_t context = below(100);
    const Windows windows(data, max_length, separators, question, context);
    const int64_t last = windows.count() - 1;
    ASSERT_EQ(windows.End(last), context);
    ASSERT_LE(windows.SampleTokens(last), max_length);
    ASSERT_EQ(windows.question_tokens() > 0, question > 0);
    const int64_t kept = std::min(question, data.max_question_length);
    for (int64_t window = 0; window < last; ++window) {
      ASSERT_EQ(windows.SampleTokens(window), max_length);
      ASSERT_LT(windows.End(window), context);
      ASSERT_EQ(windows.End(window) - windows.Begin(window + 1), windows.overlap());
      ASSERT_GE(windows.overlap(), 0);
      if (kept + 2 + separators + data.doc_stride < max_length) {
        ASSERT_EQ(windows.overlap(), data.doc_stride);
        ASSERT_EQ(windows.question_tokens(), kept);
      }
    }
  }
}

class AnsweringTest : public testing::Test {
 protected:
  AnsweringTest() {
    config_.data.max_length = 8;
    config_.task_settings.Of<Settings>() = {.doc_stride = 2, .max_question_length = 1};
  }

  absl::StatusOr<std::shared_ptr<const EncodedQuestions>> Encode(QuestionSet set) {
    const Tokenizer tokenizer(TokenizerSpec{
        .vocabulary = {"[UNK]", "[CLS]", "[SEP]", "q", "b", "c", "d", "e", "##f", "\""},
        .added = {{"[UNK]", 0}, {"[CLS]", 1}, {"[SEP]", 2}}});
    return EncodeQuestions(config_, tokenizer, std::move(set), "Data", notes_);
  }

  // The example's windows are "b c d É", "d É ##f \"" and "##f \" b".
  std::shared_ptr<const EncodedQuestions> Example() {
    return Encode({{"b c  d Éf\" b"}, {{"7", "q q", 0, {"Éf"}, {7, 10}}}}).value();
  }

  static void Raise(Outputs& outputs, int window, int start, int end, float by) {
    outputs.logits.resize(2 * (8 + 8 + 7));
    outputs.logits[2 * (8 * window + start)] += by;
    outputs.logits[2 * (8 * window + end) + 1] += by;
  }

  Config config_;
  std::vector<std::string> notes_;
};

TEST_F(AnsweringTest, OnlyAWindowWithTheWholeAnswerPointsAtIt) {
  const AnsweringDataset dataset(Example());
  EXPECT_THAT(notes_, ElementsAre("Data: 1 question in 3 windows, 1 question cut short"));
  ASSERT_EQ(dataset.size(), 3);
  EXPECT_EQ(dataset.Tokens(2, 0), 7);
  Batch batch;
  dataset.Fill({0, 1, 2}, 0, batch);
  EXPECT_THAT(batch.labels, ElementsAre(0, 0, 4, 5, 0, 0));
  dataset.Fill({2, 1}, 0, batch);
  EXPECT_THAT(batch.offsets, ElementsAre(0, 7, 15));
  EXPECT_THAT(batch.token_ids, ElementsAre(1, 3, 2, 8, 9, 4, 2, 1, 3, 2, 6, 7, 8, 9, 2));
  EXPECT_THAT(batch.token_types, ElementsAre(0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 1));
  config_.task_settings.Of<Settings>().doc_stride = 1;
  EXPECT_NE(AnsweringDataset(Example()).Fingerprint(), dataset.Fingerprint());
}

TEST_F(AnsweringTest, BpeHasTwoSeparatorsNoTypesAndSeveralTokensForACharacter) {
  const ScratchFolder folder;
  const std::string path = folder.Write("tokenizer.json", TinyBpeJson());
  const Tokenizer tokenizer(ReadTokenizerFile(path, std::nullopt).value().spec);
  config_.data.max_length = 12;
  QuestionSet set = {{"a ébé"}, {{"", " b", 0, {"ébé"}, {2, 7}}, {"", "b", 0, {"é"}, {2, 4}}}};
  const AnsweringDataset dataset(
      EncodeQuestions(config_, tokenizer, std::move(set), "Data", notes_).value());
  Batch batch;
  dataset.Fill({0}, 0, batch);
  EXPECT_THAT(batch.token_ids, ElementsAre(0, 6, 2, 2, 5, 9, 11, 12, 6, 11, 12, 2));
  EXPECT_THAT(batch.token_types, testing::Each(0));
  dataset.Fill({0, 1}, 0, batch);
  EXPECT_THAT(batch.labels, ElementsAre(7, 9, 7, 7));
}

TEST_F(AnsweringTest, SaysWhatDoesNotFit) {
  config_.task_settings.Of<Settings>().doc_stride = 128;
  EXPECT_EQ(Example()->first_samples.back(), 3);
  EXPECT_THAT(notes_.back(), HasSubstr("data.doc_stride 128 does not fit"));
  ASSERT_TRUE(Encode({{"b b b b b"}, {{"", "q", 0, {"b b b b b"}, {0, 9}}}}).ok());
  EXPECT_THAT(notes_, testing::Contains(HasSubstr("1 answer whole in no window")));
  EXPECT_THAT(Encode({{std::string(30'000, '"')}, {{"", "q"}}}), IsBadInput("limit is 10000"));
  config_.data.max_length = 4;
  EXPECT_THAT(Encode({{""}, {{"", "q"}}}), IsBadInput("the least is 5"));
}

TEST_F(AnsweringTest, TheBestSpanIsShortForwardAndInTheContext) {
  Outputs outputs;
  Raise(outputs, 1, 4, 6, 3);
  Raise(outputs, 0, 1, 7, 50);  // The question and [SEP].
  Raise(outputs, 2, 5, 3, 4);   // Backwards.
  EXPECT_EQ(AnsweringScorer(Example(), {}).Predict(0, 1, outputs),
            R"({"id":7,"answer":"Éf\"","start":7,"end":10,"score":6})"
            "\n");
  EXPECT_EQ(AnsweringScorer(Example(), {}).Score(0, 1, outputs).means.at("exact_match").sum, 1);
  EXPECT_THAT(AnsweringScorer(Example(), {.max_answer_length = 2}).Predict(0, 1, outputs),
              HasSubstr(R"("answer":"f","start":8,"end":9,"score":4})"));
}

TEST_F(AnsweringTest, NoAnswerMustWinInEveryWindow) {
  Outputs outputs;
  Raise(outputs, 0, 4, 5, 1);
  for (int window = 0; window < 3; ++window) Raise(outputs, window, 0, 0, window == 1 ? 2 : 9);
  const auto predict = [&](double threshold) {
    return AnsweringScorer(Example(), {.no_answer_threshold = threshold}).Predict(0, 1, outputs);
  };
  EXPECT_THAT(predict(1.9), HasSubstr(R"("answer":"","start":0,"end":0,"score":4,)"));
  EXPECT_THAT(predict(2), HasSubstr(R"("c  d","start":2,"end":6,"score":2,"no_answer_score":4})"));
  outputs.logits.assign(outputs.logits.size(), NAN);
  EXPECT_EQ(Json::parse(predict(0))["answer"], "");
}

TEST_F(AnsweringTest, LogitsAtTheLabelsGiveTheAnswersHoweverRowsAreDivided) {
  std::mt19937 random(2);
  const std::vector<std::string> words = {"b", "C", "Éf", "中", "😀", "dff"};
  QuestionSet set = {{""}, {{"", "q"}}};
  for (int32_t row = 1; row < 200; ++row) {
    std::string context;
    Question question = {.text = "q", .context = row};
    for (size_t count = 1 + random() % 20; count > 0; --count) {
      const std::string& word = words[random() % words.size()];
      if (question.answers.empty() && random() % 8 == 0) {
        question.answers = {word};
        const auto begin = static_cast<int32_t>(context.size());
        question.first_answer = {begin, begin + static_cast<int32_t>(word.size())};
      }
      context += word + (random() % 2 == 0 ? " " : "\u00A0\n");
    }
    set.contexts.push_back(context);
    set.questions.push_back(question);
  }
  const auto data = Encode(set).value();
  const AnsweringDataset dataset(data);
  const AnsweringScorer scorer(data, {.no_answer_threshold = 0});
  const auto outputs_of = [&](int64_t begin, int64_t end) {
    std::vector<int32_t> samples(scorer.FirstSample(end) - scorer.FirstSample(begin));
    std::iota(samples.begin(), samples.end(), scorer.FirstSample(begin));
    Batch batch;
    dataset.Fill(samples, 0, batch);
    Outputs outputs = {.logits = std::vector<float>(2 * batch.token_ids.size())};
    for (int i = 0; i < 2 * batch.size(); ++i) {
      outputs.logits[2 * (batch.offsets[i / 2] + batch.labels[i]) + i % 2] = 1;
    }
    return outputs;
  };
  Scores scores;
  std::string lines;
  for (int64_t row = 0; row < scorer.rows(); ++row) {
    scores.Append(scorer.Score(row, row + 1, outputs_of(row, row + 1)));
    const std::string line = scorer.Predict(row, row + 1, outputs_of(row, row + 1));
    const std::vector<std::string> answers = set.questions[row].answers;
    ASSERT_EQ(Json::parse(line)["answer"], answers.empty() ? "" : answers.front());
    ASSERT_LE(std::ssize(line), scorer.PredictionBytes());
    lines += line;
  }
  EXPECT_EQ(scores.means.at("f1").sum, 200);
  EXPECT_EQ(scorer.Score(0, 200, outputs_of(0, 200)), scores);
  EXPECT_EQ(scorer.Predict(0, 200, outputs_of(0, 200)), lines);
}

}  // namespace
}  // namespace shoal::answering
