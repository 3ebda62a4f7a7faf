#include "worker/tasks/answering/question_reader.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "worker/io/testing/fixtures.h"

namespace shoal::answering {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr char kSquad[] = R"({
  "version": "1.1",
  "data": [{"title": "T", "paragraphs": [
    {"context": "unasked", "qas": []},
    {"context": "é😀 b c b", "qas": [
      {"id": "q\"1", "question": "Which?", "answers": [
        {"text": "b", "answer_start": 7}, {"text": "c b", "answer_start": 5}]},
      {"id": 2, "question": "And?", "answers": [{"text": " c ", "answer_start": 4}]}]}]}]
})";

constexpr char kLines[] = R"({"question": "Which?", "context": "é😀 b c b", )"
                          R"("answers": {"text": ["b", "c b"], "answer_start": [7, 5]}})"
                          "\r\n\r\n"
                          R"({"question": "And?", "context": "é😀 b c b", )"
                          R"("answers": {"text": [" c "], "answer_start": [4]}})";

class QuestionReaderTest : public testing::Test {
 protected:
  absl::StatusOr<QuestionSet> Read(std::string_view content) {
    config_.data.eval = folder_.Write("dev.json", content);
    notes_.clear();
    return ReadQuestions(config_, DataKey::kEval, notes_);
  }

  absl::StatusOr<QuestionSet> ReadAnswers(std::string_view answers) {
    return Read(
        absl::StrCat(R"({"question": "", "context": "a b a b a", "answers": )", answers, "}"));
  }

  ScratchFolder folder_;
  Config config_;
  std::vector<std::string> notes_;
};

TEST_F(QuestionReaderTest, EveryLayoutGivesTheSame) {
  const std::string list = "[" + absl::StrReplaceAll(kLines, {{"\r\n\r\n", ",\n"}}) + "]";
  for (const std::string& content : std::vector<std::string>{
           kSquad, absl::StrReplaceAll(kSquad, {{"\n", ""}}), Gzipped(kSquad),
           Zipped({{"dev.json", kSquad}}), kLines, list, "{\"data\": " + list + "}"}) {
    const QuestionSet set = Read(content).value();
    EXPECT_EQ(set.contexts.joined(), "é😀 b c b");
    EXPECT_EQ(set.allows_no_answer, false);
    ASSERT_EQ(set.questions.size(), 2);
    EXPECT_EQ(set.questions[0].text, "Which?");
    EXPECT_THAT(set.questions[0].answers, ElementsAre("b", "c b"));
    EXPECT_EQ(set.questions[0].first_answer, (TextRange{11, 12}));
    EXPECT_EQ(set.questions[1].first_answer, (TextRange{9, 10}));
    EXPECT_THAT(notes_, Not(Contains(HasSubstr("Located"))));
  }
}

TEST_F(QuestionReaderTest, LocatesAMisplacedAnswer) {
  for (const auto& [answers, begin] :
       std::map<std::string, int>{{R"([{"text": "a", "answer_start": 3}])", 4},
                                  {R"([{"text": "a", "answer_start": 5}])", 4},
                                  {R"([{"text": "b", "answer_start": 1e30}])", 6},
                                  {R"([{"text": "a", "answer_start": -1}])", 0},
                                  {R"(["b"])", 2}}) {
    EXPECT_EQ(ReadAnswers(answers).value().questions[0].first_answer.begin, begin) << answers;
    EXPECT_THAT(notes_, Contains(HasSubstr("Located 1 answer by text")));
  }
}

TEST_F(QuestionReaderTest, KnowsVersion2) {
  EXPECT_EQ(Read(absl::StrReplaceAll(kSquad, {{"1.1", "v2.0"}})).value().allows_no_answer, true);
  for (const char* none : {"[]", R"({"text": [], "answer_start": []})", R"([{"text": ""}])",
                           R"(["a"], "is_impossible": true)"}) {
    const QuestionSet set = ReadAnswers(none).value();
    EXPECT_EQ(set.allows_no_answer, true);
    EXPECT_THAT(set.questions[0].answers, IsEmpty());
  }
}

TEST_F(QuestionReaderTest, APredictionTakesIdsAndIgnoresAnswers) {
  config_.purpose = Purpose::kPredict;
  const QuestionSet squad = Read(kSquad).value();
  EXPECT_EQ(squad.questions[0].id, R"("q\"1")");
  EXPECT_EQ(squad.questions[1].id, "2");
  EXPECT_EQ(squad.allows_no_answer, false);
  EXPECT_EQ(ReadAnswers("17").value().allows_no_answer, std::nullopt);
  config_.data.text = {"q", "c"};
  config_.data.id = "key";
  EXPECT_EQ(Read(R"({"q": "", "c": "", "key": [1]})").value().questions[0].id, "[1]");
  EXPECT_THAT(Read(R"({"q": "", "c": ""})"), IsBadInput("no field \"key\" (see data.id)"));
}

TEST_F(QuestionReaderTest, SaysWhatIsWrongAndWhere) {
  EXPECT_THAT(Read(absl::StrReplaceAll(kSquad, {{" c \"", "x\""}})),
              IsBadInput("dev.json:1: data[0].paragraphs[1].qas[1]: answer \"x\" is not in its"));
  EXPECT_THAT(Read(absl::StrReplaceAll(kSquad, {{"\"T\",", "\"T\""}})),
              IsBadInput("dev.json:3: is not valid JSON"));
  EXPECT_THAT(Read(absl::StrCat(kLines, "\n{oops\n")), IsBadInput("dev.json:4: is not valid JSON"));
  EXPECT_THAT(Read(absl::StrCat(kLines, "\n7\n")),
              IsBadInput("dev.json:4: expected a JSON object"));
  EXPECT_THAT(Read(R"({"question": "", "context": ""})"), IsBadInput("no field \"answers\""));
  EXPECT_THAT(Read(R"({"question": 1, "context": ""})"), IsBadInput("is 1, not a string"));
  EXPECT_THAT(Read(R"({"data": [{"paragraphs": 1}]})"), IsBadInput("has no list \"paragraphs\""));
  EXPECT_THAT(Read(R"({"data": []})"), IsBadInput("has no questions"));
  EXPECT_THAT(ReadAnswers(R"({"text": ["a"], "answer_start": []})"), IsBadInput("one for each"));
  EXPECT_THAT(Read("{\"context\": \"" + std::string(kMaxPassageBytes + 1, 'a') + "\"}"),
              IsBadInput("limit of 4 MiB"));
}

TEST_F(QuestionReaderTest, HoldsOutWholeContexts) {
  std::string lines;
  for (int i = 0; i < 60; ++i) {
    absl::StrAppend(&lines, R"({"question": ")", i % 20, R"(", "context": ")", i % 20,
                    R"(", "answers": []})", "\n");
  }
  config_.data.eval_fraction = 0.25;
  const QuestionSplit split = HoldOutQuestions(config_, Read(lines).value()).value();
  EXPECT_EQ(split.eval.questions.size(), 15);
  EXPECT_EQ(split.train.questions.size(), 45);
  std::set<std::string_view> contexts;
  for (const QuestionSet* side : {&split.train, &split.eval}) {
    for (const std::string_view text : side->contexts) EXPECT_TRUE(contexts.insert(text).second);
    for (const Question& one : side->questions) EXPECT_EQ(side->contexts[one.context], one.text);
  }
  EXPECT_EQ(HoldOutQuestions(config_, Read(kSquad).value()).value().eval.questions.size(), 1);
}

TEST_F(QuestionReaderTest, ReadsPublishedSquad) {
  const char* const folder = std::getenv("SHOAL_DATA");
  if (folder == nullptr || *folder == '\0') GTEST_SKIP() << "SHOAL_DATA is not set";
  config_.data.eval = absl::StrCat(folder, "/squad/dev-v1.1.json.zip");
  const QuestionSet set = ReadQuestions(config_, DataKey::kEval, notes_).value();
  EXPECT_EQ(set.questions.size(), 10'570);
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("SQuAD 1.1, UTF-8")));
}

}  // namespace
}  // namespace shoal::answering
