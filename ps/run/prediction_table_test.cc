#include "ps/run/prediction_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace shoal::ps {
namespace {

using ::testing::HasSubstr;

// Returns the table of `predictions` without its byte-order mark, or else the error.
std::string Table(const std::vector<std::string>& predictions, char delimiter = ',') {
  const absl::StatusOr<std::string> table =
      PredictionTable(delimiter, ",")
          .Format(absl::StrJoin(predictions, "\n") + "\n", std::ssize(predictions));
  if (!table.ok()) return std::string(table.status().message());
  EXPECT_TRUE(table->starts_with("\xEF\xBB\xBF"));
  return table->substr(3);
}

TEST(PredictionTable, TheNameChoosesTheFormatInAnyLetterCase) {
  EXPECT_EQ(TableDelimiterOf("/a/b.CSV"), ',');
  EXPECT_EQ(TableDelimiterOf("b.Tsv"), '\t');
  EXPECT_EQ(TableDelimiterOf("a.csv/b.jsonl"), std::nullopt);
}

TEST(PredictionTable, ClassesKeepTheirOrderAndNumbersTheirSpelling) {
  EXPECT_EQ(Table({R"({"label": "z", "scores": {"z": 0.1, "row": 1e-07, "z": 0.5}})",
                   R"({"label": null, "scores": {"z": null, "row": null, "z": null}})"}),
            "row,label,score_z,score_row,score_z\n1,z,0.1,1e-07,0.5\n2,,,,\n");
  EXPECT_EQ(Table({R"({"id": -7, "value": -1.5e-05})", R"({"id": [1, {"a": 2}], "value": 2.0})",
                   R"({"id": 18446744073709551615, "value": 0.0})"},
                  '\t'),
            "row\tid\tvalue\n1\t-7\t-1.5e-05\n2\t\"[1,{\"\"a\"\":2}]\"\t2.0\n"
            "3\t18446744073709551615\t0.0\n");
}

TEST(PredictionTable, AListOfClassesIsOneCell) {
  const std::string scores = R"(, "scores": {"=a": 1.0}})";
  EXPECT_EQ(Table({R"({"labels": [])" + scores, R"({"labels": ["=a", "b"])" + scores,
                   R"({"labels": ["c,d"])" + scores}),
            "row,labels,score_=a\n1,,1.0\n2,\"'=a,b\",1.0\n3,\"[\"\"c,d\"\"]\",1.0\n");
}

TEST(PredictionTable, SentencesAndQuestionsKeepIdsThatOnlyLaterRowsHave) {
  EXPECT_EQ(Table({R"({"words":["@me","é"],"tags":["B-PER","-"]})",
                   R"({"id":"s2","words":[],"tags":[]})"}),
            "row,id,position,word,tag\n1,,1,'@me,B-PER\n1,,2,é,'-\n2,s2,,,\n");
  EXPECT_EQ(Table({R"({"answer":"-2+3","start":0,"end":4,"score":-3.5})",
                   R"({"id":"q","answer":"-1.5","start":1,"end":5,"score":2})"}),
            "row,id,answer,start,end,score\n1,,'-2+3,0,4,-3.5\n2,q,-1.5,1,5,2\n");
}

TEST(PredictionTable, LeasesGiveTheSameTableAlsoIfOneIsRepeated) {
  PredictionTable table(',', ",");
  const std::string row = "{\"value\": 1}\n";
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_EQ(table.Format(row, 1).value(), "\xEF\xBB\xBFrow,value\n1,1\n");
  }
  EXPECT_EQ(table.Format(row + row, 3).value(), "2,1\n3,1\n");
}

TEST(PredictionTable, WhatWouldLoseACellIsRefused) {
  for (const char* second : {R"({"other": 1})", R"({"id": 1, "value": 1})", R"({"value": [[]]})",
                             R"({"words": ["a"], "tags": []})", "[1]", "{"}) {
    EXPECT_THAT(Table({R"({"value": 1})", second}), HasSubstr("row 2 does not fit")) << second;
  }
}

// Splits as RFC 4180 says, but at every delimiter that a spreadsheet might choose.
std::vector<std::string> Cells(std::string_view table) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (size_t at = 0; at < table.size(); ++at) {
    if (quoted && table.substr(at, 2) == "\"\"") {
      cells.back() += table[++at];
    } else if (table[at] == '"') {
      quoted = !quoted;
    } else if (!quoted && std::string_view(",;\t\r\n").find(table[at]) != std::string_view::npos) {
      cells.emplace_back();
    } else {
      cells.back() += table[at];
    }
  }
  return cells;
}

TEST(PredictionTable, AnyTextComesBackWholeAndIsNoFormula) {
  const std::vector<std::string> starts = {"=", "+", "-", "@", "\uFF1D"};
  std::vector<std::string> pieces = {",", ";", "\t", "\"", "\r", "\n", " ", "'", "A1", "é", "語"};
  pieces.insert(pieces.end(), starts.begin(), starts.end());
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text;
    for (auto count = random() % 5; count > 0; --count) text += pieces[random() % pieces.size()];
    const std::string json = nlohmann::json(text).dump();
    SCOPED_TRACE(json);
    const std::string line =
        absl::StrCat("{\"id\":", json, ",\"label\":", json, ",\"scores\":{", json, ":-1}}");
    const std::string bare = text.substr(std::min(text.find_first_not_of("' \t\r\n"), text.size()));
    const bool is_guarded =
        std::ranges::any_of(starts, [&](const auto& start) { return bare.starts_with(start); });
    const std::string cell = is_guarded ? "'" + text : text;
    const std::vector<std::string> expected = {"row", "id", "label", "score_" + text, "1", cell,
                                               cell,  "-1", ""};
    ASSERT_EQ(Cells(Table({line}, trial % 2 == 0 ? ',' : '\t')), expected);
  }
}

}  // namespace
}  // namespace shoal::ps
