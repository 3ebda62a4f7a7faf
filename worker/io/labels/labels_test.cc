#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "worker/io/labels/census.h"
#include "worker/io/labels/label_list.h"
#include "worker/tasks/base/row_scorer.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Pair;

TEST(LabelListTest, ReadsListsAsProgramsPrintThem) {
  for (const char* cell : {"a b,c", " a b , c,", R"(["a b", "c"])", "['a b', 'c']", "['a b' \"c\"]",
                           "[a b, c]", "('a b', 'c')", "{'a b', 'c'}"}) {
    EXPECT_THAT(SplitLabelList(cell, ","), ElementsAre("a b", "c")) << cell;
  }
  for (const char* cell : {"4 | 27", "[4, 27]", "[ 4 27]"}) {
    EXPECT_THAT(SplitLabelList(cell, "|"), ElementsAre("4", "27")) << cell;
  }
  EXPECT_THAT(SplitLabelList("[a],[b]", ","), ElementsAre("[a]", "[b]"));
  EXPECT_THAT(SplitLabelList("[3.1, 3.10]", ","), ElementsAre("3.1", "3.10"));
  EXPECT_THAT(SplitLabelList("(other)", ","), ElementsAre("(other)"));
  for (const char* cell : {"", "[]", "[ ]", "()", "set()"}) {
    EXPECT_THAT(SplitLabelList(cell, ","), IsEmpty());
  }
}

TEST(LabelCensusTest, TheCommonestSpellingNamesAClass) {
  LabelCensus census;
  int line = 0;
  for (const char* label : {"POS", "Pos", "Pos", "neg.", "neg", "Neg"}) {
    census.Add(label, [&line] { return "t:" + std::to_string(++line); });
  }
  EXPECT_THAT(census.Labels(), ElementsAre(Pair("Pos", "t:2"), Pair("neg", "t:4")));
  std::vector<std::string> notes;
  census.AddNotes(Classes::Choose(Config(), census.Labels(), {}).value(), notes);
  EXPECT_THAT(notes,
              ElementsAre("t:5: label \"Neg\" is read as \"neg\"; likewise 2 other spellings"));
  for (const char* label : {"a", "A"}) census.Add(label, [] { return "t:9"; });
  EXPECT_THAT(census.Labels(), ElementsAre(Key("A"), Key("Pos"), Key("a"), Key("neg")));
}

TEST(RowScorerTest, ScoresAndPredictsClasses) {
  RowLabels labels(LabelKind::kClass, 2);
  for (const int32_t label : {0, 1, 1}) labels.AddClass(label);
  const auto scorer = MakeRowScorer({labels, {"no", "\"yes\""}, {"1", "2", "\"c\""}});
  const Scores scores = scorer->Score(0, 3, {.logits = {1, 0, 0, 1, 2, 2}});
  EXPECT_THAT(scores.means, ElementsAre(Pair("accuracy", (Mean{.sum = 2, .count = 3}))));
  EXPECT_THAT(scores.classes,
              ElementsAre(Pair("\"yes\"", FieldsAre(2, 1, 1)), Pair("no", FieldsAre(1, 2, 1))));
  EXPECT_EQ(scores.positive_class, "\"yes\"");
  EXPECT_EQ(scorer->Predict(1, 3, {.logits = {1000, 1001, 0, NAN}}),
            R"({"id": 2, "label": "\"yes\"", "scores": {"no": 0.26894143, "\"yes\"": 0.7310586}}
{"id": "c", "label": null, "scores": {"no": null, "\"yes\"": null}}
)");
  EXPECT_NE(scorer->Fingerprint(), MakeRowScorer({labels, {"no", "\"yes\""}})->Fingerprint());
}

TEST(RowScorerTest, PredictsTheLabelsAboveTheThreshold) {
  RowLabels labels(LabelKind::kList, 2);
  labels.AddList({1, 0, 1});
  labels.AddList({});
  const Outputs outputs = {.logits = {200, 0, 0, -200}};
  const auto scorer = MakeRowScorer({labels, {"a", "b"}});
  EXPECT_EQ(scorer->Predict(0, 2, outputs), R"({"labels": ["a"], "scores": {"a": 1.0, "b": 0.5}}
{"labels": [], "scores": {"a": 0.5, "b": 0.0}}
)");
  EXPECT_THAT(scorer->Score(0, 2, outputs).means,
              ElementsAre(Pair("accuracy", (Mean{.sum = 1, .count = 2}))));
  EXPECT_THAT(MakeRowScorer({labels, {"a", "b"}, {}, 0.4})->Score(0, 2, outputs).classes,
              ElementsAre(Pair("a", FieldsAre(1, 2, 1)), Pair("b", FieldsAre(1, 1, 1))));
}

TEST(RowScorerTest, PairsValues) {
  RowLabels labels(LabelKind::kValue, 1);
  for (const float value : {1.F, 2.F, 3.F}) labels.AddValue(value);
  const auto scorer = MakeRowScorer({labels, {"value"}});
  const Outputs outputs = {.logits = {0.1F, INFINITY}};
  EXPECT_THAT(scorer->Score(1, 3, outputs).actual, ElementsAre(2, 3));
  EXPECT_EQ(scorer->Score(1, 3, outputs).predicted, outputs.logits);
  EXPECT_EQ(scorer->Predict(1, 3, outputs), "{\"value\": 0.1}\n{\"value\": null}\n");
}

TEST(RowScorerTest, HowRowsAreDividedDoesNotMatter) {
  constexpr int kRows = 50;
  std::mt19937 random(1);
  for (const LabelKind kind : {LabelKind::kClass, LabelKind::kList}) {
    RowLabels labels(kind, 3);
    for (int row = 0; row < kRows; ++row) {
      const auto label = static_cast<int32_t>(random() % 3);
      kind == LabelKind::kList ? labels.AddList({label, row % 3}) : labels.AddClass(label);
    }
    Outputs all = {.logits = std::vector<float>(3 * kRows)};
    for (float& logit : all.logits) logit = std::normal_distribution<float>(0, 9)(random);
    const auto scorer = MakeRowScorer({labels, {"a", "b", "c"}});
    Scores joined;
    std::string lines;
    for (int row = 0; row < kRows; ++row) {
      const auto first = all.logits.begin() + 3 * row;
      const Outputs one = {.logits = std::vector<float>(first, first + 3)};
      joined.Append(scorer->Score(row, row + 1, one));
      const std::string line = scorer->Predict(row, row + 1, one);
      EXPECT_LE(std::ssize(line), scorer->PredictionBytes());
      lines += line;
    }
    EXPECT_TRUE(joined == scorer->Score(0, kRows, all));
    EXPECT_EQ(lines, scorer->Predict(0, kRows, all));
  }
}

}  // namespace
}  // namespace shoal
