#include "worker/io/table/labeled_table.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/base/status_macros.h"
#include "worker/io/table/numbers.h"
#include "worker/io/table/row_reader.h"
#include "worker/io/testing/fixtures.h"
#include "worker/tasks/text/spec/text_spec.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using Rows = std::vector<std::string>;

class LabeledTableTest : public testing::Test {
 protected:
  LabeledTableTest() { config_.data.text = {"text"}; }

  void UseNumbers() {
    config_.data.text = {"0"};
    config_.data.label = {"1"};
  }

  absl::StatusOr<std::vector<LabeledTable>> Open(const std::string& pattern) {
    config_.data.train = pattern;
    return ReadLabeledTables(config_, DataKey::kTrain);
  }

  // Each sample as "text|label", or for a prediction "text|id".
  absl::StatusOr<Rows> Read(std::string_view content) {
    ASSIGN_OR_RETURN(const std::vector<LabeledTable> files, Open(folder_.Write("t.tsv", content)));
    const LabeledTable& file = files.front();
    format_ = file.format;
    Rows rows;
    for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
      std::string& sample = rows.emplace_back();
      for (const int column : file.columns.text) {
        absl::StrAppend(&sample, file.table.Cell(row, column), "|");
      }
      if (!file.columns.label.empty()) sample += file.Label(row);
      if (file.columns.id) sample += file.Id(row);
    }
    return rows;
  }

  // Guesses the quoting, and gives it only when asked to.
  Rows ReadOrTell(std::string_view content, Quoting quoting) {
    config_.data.quoting = std::nullopt;
    if (testing::Value(Read(content), IsBadInput("set data.quoting to csv if so"))) {
      config_.data.quoting = quoting;
      ++times_told_;
    }
    return Read(content).value();
  }

  absl::StatusOr<std::vector<float>> Numbers(std::string_view content) {
    ASSIGN_OR_RETURN(const std::vector<LabeledTable> files, Open(folder_.Write("t.tsv", content)));
    ASSIGN_OR_RETURN(const NumberColumn column, ReadNumbers(files.front(), config_.data.decimal));
    return std::vector(column.values.begin(), column.values.end());
  }

  int times_told_ = 0;
  ScratchFolder folder_;
  Config config_;
  std::string format_;
};

TEST_F(LabeledTableTest, ReadsUntidyFiles) {
  for (const char* content :
       {"text\tlabel\na\t0\nb\t1", "\n\ntext\tlabel\n\na\t0\n\t\n \nb\t1\n\n",
        " Text \tLABEL\t\na\t 0\nb\t1\t\t\n", "\tlabel\ttext\n0\t0\ta\n1\t1\tb\n",
        "\"text\"\t\"label\"\r\n\"a\"\t\"0\"\r\n\"b\"\t\"1\"\r\n"}) {
    EXPECT_THAT(Read(content).value(), ElementsAre("a|0", "b|1")) << content;
  }
}

TEST_F(LabeledTableTest, EveryFormatGivesTheSameRows) {
  const std::string csv = "text,label\n\"a, \"\"é\"\";\nb\",0\nc,1\n";
  for (const std::string& content : std::vector<std::string>{
           csv, Gzipped(csv), Zipped({{"x.csv", csv}}), "Reviews, 2024\n\n" + csv,
           "Reviews,\nBy me\n" + csv, "From,me\nTo,you\n,\n" + csv, csv + ",\n,\n", "sep=,\n" + csv,
           "label, text\n0, \"a, \"\"é\"\";\nb\"\n1,c",
           "Label;TEXT ;\r\n0;\"a, \"\"é\"\";\r\nb\";\r\n;;\r\n1;c;\r\n",
           Utf16(u"\uFEFFReport\r\ntext\tlabel\r\n\"a, \"\"é\"\";\nb\"\t0\r\nc\t1\r\n"),
           R"({"text": "a, \"\u00e9\";\nb", "label": 0}

{"more": [{"x": {}}, {}, -1, -Infinity, NaN], "Label": " 1", "text": "c"})",
           R"(// Reviews
[{
  "text": "a, \"é\";\nb",
  "label": 0
}, {"text": "c", "label": 1}])"}) {
    const absl::StatusOr<Rows> rows = Read(content);
    ASSERT_TRUE(rows.ok()) << rows.status() << content;
    EXPECT_THAT(*rows, ElementsAre("a, \"é\";\nb|0", "c|1")) << content;
  }
}

TEST_F(LabeledTableTest, SkipsOnlyWhatIsClearlyATitle) {
  EXPECT_THAT(Read("Title\ntext;label\na;0\n").value(), ElementsAre("a|0"));
  EXPECT_THAT(format_, testing::EndsWith("1 line of title skipped (guessed)"));
  EXPECT_THAT(Read("Title\ntext;label\na;\n"), IsBadInput("t.tsv:3: the label is empty"));
  EXPECT_THAT(Read("a,0\ntext,label\nz,1\n"), IsBadInput("t.tsv:1: cannot tell whether this is a"));
  UseNumbers();
  for (const char* title : {"Title\n\n", "Title,\n,\n"}) {
    EXPECT_THAT(Read(absl::StrCat(title, "a,0\nb,1\n")).value(), ElementsAre("a|0", "b|1"));
  }
  EXPECT_THAT(Read("Title\na,0\nb,1\n"), IsBadInput("if so, set data.skip_lines: 1"));
  config_.data.skip_lines = 1;
  EXPECT_THAT(Read("Title\na,0\nb,1\n").value(), ElementsAre("a|0", "b|1"));
}

TEST_F(LabeledTableTest, GuessesTheSeparatorOfAFileWithNoHeader) {
  UseNumbers();
  EXPECT_THAT(Read("a,b\t0\nc,d\t1\n").value(), ElementsAre("a,b|0", "c,d|1"));
  EXPECT_THAT(Read("a;1,5\nb;2,5\n").value(), ElementsAre("a|1,5", "b|2,5"));
  EXPECT_THAT(Read("a, b;0\nc, d;1\n").value(), ElementsAre("a, b|0", "c, d|1"));
  EXPECT_THAT(Read("a;b,0\nc,1\n").value(), ElementsAre("a;b|0", "c|1"));
  EXPECT_THAT(Read("a;b,0\nc;d,1\n"), IsBadInput("set data.delimiter"));
  config_.data.delimiter = Delimiter::kComma;
  EXPECT_THAT(Read("a;b,0\nc;d,1\n").value(), ElementsAre("a;b|0", "c;d|1"));
}

TEST_F(LabeledTableTest, JsonErrorsNameTheLine) {
  const auto after_one = [&](const std::string& rest) {
    return Read("{\"text\": \"a\", \"label\": 0}\n\n" + rest + "\n{\"text\": \"z\", \"label\": 1}");
  };
  for (const auto& [line, message] : std::vector<std::pair<std::string, std::string>>{
           {R"({"text": "b"})", "there is no key \"label\" among: text"},
           {R"({"text": "b", "label": null})", "the label is empty"},
           {R"({"text": "b", "label": NaN})", "the label is empty"},
           {R"({"text": "b", "label": None})", "is not valid JSON"},
           {R"({"text": "b", "label": 1)", "is not valid JSON: the object is not closed"},
           {R"({"text": "b, "label": 1})", "is not valid JSON"},
           {R"({"text": ["b"], "label": 1})", "\"text\" must be a string or a number"},
           {R"({"text": "b", "label": 1, "label": 0})", "the object has a key twice"},
           {R"({"text": "b", "label": 1},)", "expected a JSON object, in { }, not \",\""},
           {R"({"text": "b", /* c */ "label": 1})", "is not valid JSON"},
           {"b,1", "expected a JSON object"},
           {"{\"a\": " + std::string(100000, '['), "is nested more than 64"},
           {"{\"a\": \"" + std::string(RowReader::kMaxRowBytes, 'a'), "the object is longer"}}) {
    EXPECT_THAT(after_one(line), IsBadInput("t.tsv:3: " + message));
  }
  EXPECT_THAT(Read(R"([{"text": "a", "label": 0},)"), IsBadInput("array is never closed"));
  EXPECT_THAT(Read("[{\"text\": 1, \"label\": 0}\n{}]"), IsBadInput("t.tsv:2: is not valid JSON"));
  EXPECT_THAT(Read("[{\"text\": 1, \"label\": 0},\n]"),
              IsBadInput("t.tsv:2: [1]: expected a JSON"));
  UseNumbers();
  EXPECT_THAT(after_one(""), IsBadInput("there is no key \"0\""));
}

TEST_F(LabeledTableTest, APredictionNeedsOnlyTexts) {
  config_.purpose = Purpose::kPredict;
  EXPECT_THAT(Read("Text\na, b\n\nc\td\n\"\"\n\n").value(),
              ElementsAre("a, b|", "|", "c\td|", "|"));
  EXPECT_THAT(Read("label,text\n,a\n?,\n").value(), ElementsAre("a|", "|"));
  config_.data.text = {"0"};
  EXPECT_THAT(Read("Yes, it is.\nNo, never\n").value(), ElementsAre("Yes, it is.|", "No, never|"));
  EXPECT_THAT(Read("sentence\nIt is.\n").value(), ElementsAre("It is.|"));
  EXPECT_THAT(Read("Great\nIt is.\n"), IsBadInput("set data.header"));
  config_.data.text = {};
  config_.data.id = "id";
  EXPECT_THAT(Read("id,x\n\"0\"\"7\",a\n").value(), ElementsAre(R"(a|"0\"7")"));
  EXPECT_THAT(Read(R"({"id": 7, "x": null} {"id": "\u2028", "x": 1})").value(),
              ElementsAre("|7", R"(1|"\u2028")"));
  EXPECT_THAT(Read("x\na\n"), IsBadInput("data.id: there is no column \"id\""));
}

TEST_F(LabeledTableTest, PlainLinesAreNotCutAtACommaInSilence) {
  config_.purpose = Purpose::kPredict;
  config_.data.text = {"0"};
  const auto read = [&](const char* name, const char* line) {
    return Open(folder_.Write(name, line));
  };
  EXPECT_EQ(read("a.txt", "It made 1,000 cry\n").value()[0].table.Cell(0, 0), "It made 1,000 cry");
  EXPECT_THAT(read("a.csv", "Well, this is good\n"), IsBadInput("one text or several columns"));
}

TEST_F(LabeledTableTest, ReadsNumbersOfAnyLocale) {
  for (const char* rows : {"a;1234.5\nb;-.25", "a;1,234.5\nb;-2.5E-1", "a;1.234,5\nb;-0,25",
                           "a;1\u00A0234,5\nb;\u22120,250", "a;+1'234.5\nb;-0.25"}) {
    EXPECT_THAT(Numbers(absl::StrCat("text;label\n", rows)).value(), ElementsAre(1234.5, -0.25));
  }
  EXPECT_THAT(Numbers("text;label\na;1,250").value(), ElementsAre(1.25));
  EXPECT_THAT(Numbers("text\tlabel\na\t1.250").value(), ElementsAre(1.25));
  EXPECT_THAT(Numbers("text\tlabel\na\t1,250"), IsBadInput("t.tsv:2: cannot tell whether the"));
  EXPECT_THAT(Numbers("text;label\na;1.5\nb;2,5"),
              IsBadInput("t.tsv:3: label \"2,5\" has a decimal comma, unlike \"1.5\""));
  for (const char* cell : {"NaN", "inf", "1e39", "n/a", "1,2,3", "0x10", "5%", "-", "1 2"}) {
    EXPECT_THAT(Numbers(absl::StrCat("text;label\na;1,5\nb;", cell)),
                IsBadInput(absl::StrCat("t.tsv:3: label \"", cell, "\" is not a finite number")));
  }
  EXPECT_THAT(Numbers("text;label\na;1\nb;2\nTotal;3"),
              IsBadInput("t.tsv:4: this row is the total"));
  config_.data.decimal = DecimalMark::kPoint;
  EXPECT_THAT(Numbers("text;label\na;1,250").value(), ElementsAre(1250));
  config_.data.decimal = DecimalMark::kComma;
  EXPECT_THAT(Numbers(R"({"text": "a", "label": 1.125})").value(), ElementsAre(1.125));
}

TEST_F(LabeledTableTest, APointThatMayMarkThousandsIsNotGuessed) {
  for (const char* content : {"text;label\na;1.255\nb;12.501", "text\tlabel\na\t1.250\nb\t980",
                              "text;label\na;1,250\nb;980", "text\tlabel\na\t1.255\nb\t1,255"}) {
    EXPECT_THAT(Numbers(content), IsBadInput("set data.decimal")) << content;
  }
  EXPECT_THAT(Numbers("text,label\na,1.125\nb,2").value(), ElementsAre(1.125, 2));
  EXPECT_THAT(Numbers("text;label\na;1.250E+02").value(), ElementsAre(125));
}

TEST_F(LabeledTableTest, JsonKeepsTheSpellingOfNumbers) {
  EXPECT_THAT(
      Read(R"({"text": 1.50, "label": 3.10, "x": [{"y": []}, 1]} {"text": "b", "label": 3.1})")
          .value(),
      ElementsAre("1.50|3.10", "b|3.1"));
}

TEST_F(LabeledTableTest, AnAbsentListIsEmptyUnlessItsKeyIsMisspelled) {
  config_.task = &text::MultiLabelSpec();
  const std::string labeled = R"({"text": "b", "label": ["x"], "seen": [1]})";
  EXPECT_THAT(Read(R"({"text": "a", "seen": [2], "n": 1})" + labeled + R"({"text": "c"})").value(),
              ElementsAre("a|", "b|[\"x\"]", "c|"));
  for (const char* other : {R"({"text": "a", "labels": "x"})", R"({"text": "a", "tags": ["x"]})"}) {
    EXPECT_THAT(Read(labeled + other), IsBadInput("there is no key \"label\" among"));
  }
  EXPECT_THAT(Read(R"({"text": "a"})"), IsBadInput("data.label: there is no key"));
}

TEST_F(LabeledTableTest, NoRowIsLostOrCutInSilence) {
  EXPECT_THAT(Read("a,0,\ntext,label,note\nz,0,\n"), IsBadInput("whether this is a title"));
  EXPECT_THAT(Read("text,label\na,0\nText,Label\n"), IsBadInput("t.tsv:3: the header appears"));
  config_.task = &text::MultiLabelSpec();
  EXPECT_THAT(Read("text,label\nHello, world,\n"), IsBadInput("must be in double quotes"));
}

TEST_F(LabeledTableTest, AHeaderIsNeitherASampleNorTheOtherWayRound) {
  UseNumbers();
  for (const char* content : {"utterance,mood\nIt is.,up\nIt was.,down\n", "text,2024\na,1\n"}) {
    EXPECT_THAT(Read(content), IsBadInput("set data.header")) << content;
  }
  EXPECT_EQ(Read("I shop there.,target\nSo do I.,target\n").value().size(), 2);
  config_.purpose = Purpose::kPredict;
  EXPECT_EQ(Read("Is it?,question\nWhy?,question\n").value().size(), 2);
  EXPECT_THAT(Read("Review Text\nIt is.\n"), IsBadInput("set data.header"));
}

TEST_F(LabeledTableTest, ReadsPublishedSetsAsTheyAre) {
  const char* const folder = std::getenv("SHOAL_DATA");
  if (folder == nullptr || *folder == '\0') GTEST_SKIP() << "SHOAL_DATA is not set";
  struct Set {
    std::string name;
    Rows text;
    std::string label;
    int64_t train_rows;
    int64_t dev_rows;
    std::string quoting = "no quoting";
    const TaskSpec* task = &text::ClassificationSpec();
  };
  for (const Set& set : std::vector<Set>{
           {"sst2", {"sentence"}, "label", 67349, 872},
           {"cola", {"3"}, "1", 8551, 1043},
           {"mrpc", {"#1 String", "#2 String"}, "Quality", 3668, 408},
           {"stsb", {"sentence1", "sentence2"}, "score", 5749, 1500},
           {"goemotions", {"0"}, "1", 43410, 5426, "CSV quoting", &text::MultiLabelSpec()}}) {
    config_.task = set.task;
    config_.data.text = set.text;
    config_.data.label = {set.label};
    for (const auto& [split, rows] : {std::pair("train", set.train_rows), {"dev", set.dev_rows}}) {
      const std::string path = absl::StrCat(folder, "/", set.name, "/", split, ".tsv");
      const LabeledTable file = Open(path).value().front();
      EXPECT_EQ(file.samples(), rows) << path;
      EXPECT_THAT(file.format, testing::HasSubstr(set.quoting)) << path;
    }
  }
}

TEST_F(LabeledTableTest, ReadsPairsInTheOrderAsked) {
  config_.data.text = {"b", "0"};
  EXPECT_THAT(Read("a\tb\tlabel\nx\ty\t1\n").value(), ElementsAre("y|x|1"));
}

TEST_F(LabeledTableTest, TakesTheOnlyOtherColumnAsText) {
  config_.data.text = {};
  EXPECT_THAT(Read("label\tsentence\n1\tx\n").value(), ElementsAre("x|1"));
  EXPECT_THAT(Read("label\ta\tb\n1\tx\ty\n"), IsBadInput("data.text: must name one or two"));
}

TEST_F(LabeledTableTest, UnbalancedQuotesAreText) {
  EXPECT_THAT(Read("text\tlabel\n\" a \" b\t0\n\"c\t1\n").value(),
              ElementsAre("\" a \" b|0", "\"c|1"));
  EXPECT_EQ(format_, "TSV (guessed), UTF-8, header (guessed), no quoting (guessed)");
  // The file is two valid rows without quoting, and one with it.
  EXPECT_THAT(Read("text\tlabel\n\"a\t0\nb\"\t1\n"), IsBadInput("t.tsv:2: cannot tell whether"));
}

TEST_F(LabeledTableTest, GivenQuotingWins) {
  config_.data.quoting = Quoting::kNone;
  EXPECT_THAT(Read("text\tlabel\n\"a\"\t0\n").value(), ElementsAre("\"a\"|0"));
  config_.data.quoting = Quoting::kCsv;
  EXPECT_THAT(Read("text\tlabel\n\"a\t0\n"), IsBadInput("t.tsv:2: a quoted cell is never closed"));
}

TEST_F(LabeledTableTest, GuessesAHeaderFromTheLabels) {
  UseNumbers();
  for (const char* content :
       {"a\t1\nb\t0\n", "review\tstars\na\t1\nb\t0\n", "0\t1\na\t1\nb\t0\n"}) {
    EXPECT_THAT(Read(content).value(), ElementsAre("a|1", "b|0")) << content;
  }
  EXPECT_THAT(Read("a\tgood\nb\tbad\n").value(), ElementsAre("a|good", "b|bad"));
  EXPECT_THAT(Read("x\tClass\na\tgood\n").value(), ElementsAre("a|good"));
  EXPECT_THAT(Read("It was fine.\tn/a\na\t1\n"), IsBadInput("t.tsv:1: cannot tell whether"));
  for (const char* label : {"NaN", "n/a", "#DIV/0!", "about 1", "１"}) {
    EXPECT_THAT(Read(absl::StrCat("fine\t", label, "\na\t1\n")), IsBadInput("cannot tell whether"));
  }
  const char* const unclear = "x\tmood\na\tup\nb\tup\nc\tup\nd\tup\n";
  EXPECT_THAT(Read(unclear), IsBadInput("set data.header"));
  config_.data.header = true;
  EXPECT_EQ(Read(unclear).value().size(), 4);
}

TEST_F(LabeledTableTest, BlamesTheQuotingThatSplitsAQuotedCell) {
  config_.data.quoting = Quoting::kNone;
  for (const char* content : {"text,label\n\"a, b\",0\n", "text\tlabel\n\"a\tb\"\t0\n"}) {
    EXPECT_THAT(Read(content), IsBadInput("set data.quoting to csv"));
  }
}

TEST_F(LabeledTableTest, ErrorsNameTheFileAndLine) {
  EXPECT_THAT(Read("text\tlabel\n\n\"a\nb\"\t0\nc\n"),
              IsBadInput("t.tsv:5: the row has 1 column,"));
  EXPECT_THAT(Read("text\tlabel\na\tb\t0\n"), IsBadInput("t.tsv:2: the row has 3 columns"));
  EXPECT_THAT(Read("text\tlabel\na\t\n"), IsBadInput("t.tsv:2: the label is empty"));
  EXPECT_THAT(Read("text\tlabel\na\t0\ntext\tlabel\n"), IsBadInput("t.tsv:3: the header appears"));
  EXPECT_THAT(Read("text\ttext\tlabel\na\tb\t0\n"), IsBadInput("t.tsv:1: the header has 2"));
  EXPECT_THAT(Read("text,label\na, b,0\n"), IsBadInput("holds a comma must be in double quotes"));
  EXPECT_THAT(Read("\"text\",label\n\"a\"b,0\n"), IsBadInput("t.tsv:2: text follows the closing"));
  EXPECT_THAT(Read("text label\na 0\n"), IsBadInput("t.tsv:1: has one column"));
  EXPECT_THAT(Read("text\tlabel\n"), IsBadInput("no rows"));
  EXPECT_THAT(Read(""), IsBadInput("no rows"));
  config_.origins["data.text"] = "job.yaml:7";
  EXPECT_THAT(Read("sentence\tlabel\na\t0\n"),
              IsBadInput("job.yaml:7: data.text: there is no column \"text\""));
}

TEST_F(LabeledTableTest, RefusesRowsBeyondTheLimits) {
  EXPECT_THAT(Read("text\tlabel\n" + std::string(RowReader::kMaxRowBytes, 'a') + "\t0\n"),
              IsBadInput("t.tsv:2: the row is longer than the limit"));
  EXPECT_THAT(Read("a" + std::string(RowReader::kMaxColumns, '\t')), IsBadInput("16,384 columns"));
  config_.data.quoting = Quoting::kCsv;
  EXPECT_THAT(Read("text,label\n\"" + std::string(RowReader::kMaxRowBytes + 9, '\n') + "\",0\n"),
              IsBadInput("t.tsv:2: the row is longer than the limit"));
}

TEST_F(LabeledTableTest, FilesKeepTheirOwnRowsWhenOneIsReadTwice) {
  folder_.Write("parts/1.csv", "text,label,note\na,0,x\n");
  // This file's quotes turn out to be text only after some rows were read the other way.
  folder_.Write("parts/2.tsv", "text\tlabel\n\"b\"\t1\n\"c\t0\n");
  folder_.Write("parts/3.jsonl", R"({"label": 1, "text": "d"})");
  const std::vector<LabeledTable> files = Open(folder_.path() + "/parts").value();
  Rows rows;
  ForEachSample(files, {0, 1, 2, 3}, [&](const LabeledTable& file, int64_t row) {
    rows.push_back(absl::StrCat(file.table.Place(row).substr(folder_.path().size()), " ",
                                file.table.Cell(row, 0), file.Label(row), file.table.Cell(row, 2)));
  });
  EXPECT_THAT(rows, ElementsAre("/parts/1.csv:2 a0x", "/parts/2.tsv:2 \"b\"1",
                                "/parts/2.tsv:3 \"c0", "/parts/3.jsonl:1 d1"));
}

TEST_F(LabeledTableTest, ADamagedArchiveIsNamedBeforeTheBytesThatItYields) {
  std::string packed = Gzipped("text,label\n\xFF,0\nb,1\n");
  EXPECT_THAT(Read(packed), IsBadInput("t.tsv:2: byte \\xff is not UTF-8"));
  packed = Gzipped("text,label\n\xFF" + std::string(1 << 20, 'a'));
  packed.resize(packed.size() - 4);
  EXPECT_THAT(Read(packed), IsBadInput("the gzip file was cut short"));
}

std::string RandomText(std::mt19937& random, std::string_view alphabet, int max_size) {
  std::string text(random() % (max_size + 1), ' ');
  for (char& c : text) c = alphabet[random() % alphabet.size()];
  return text;
}

TEST_F(LabeledTableTest, ReadsWhatASpreadsheetWrites) {
  std::mt19937 random(1);
  for (int round = 0; round < 900; ++round) {
    const std::string separator(1, "\t,;"[round % 3]);
    std::string content = "text" + separator + "label\n";
    Rows expected;
    for (int row = 0; row < 8; ++row) {
      const std::string text = RandomText(random, "ab \"\"\t\n,;", 8);
      const bool quote = text.find_first_of("\"\n" + separator) != std::string::npos;
      absl::StrAppend(&content,
                      quote ? "\"" + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + "\"" : text,
                      separator, row, "\n");
      expected.push_back(absl::StrCat(text, "|", row));
    }
    ASSERT_EQ(ReadOrTell(content, Quoting::kCsv), expected) << content;
  }
  EXPECT_LT(times_told_, 10);
}

TEST_F(LabeledTableTest, NeverLosesARowOfAnUnquotedFile) {
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    std::string content = "text\tlabel\n";
    for (int row = 0; row < 4; ++row) {
      absl::StrAppend(&content, RandomText(random, "a\"", 3), "\t1\n");
    }
    ASSERT_EQ(ReadOrTell(content, Quoting::kNone).size(), 4) << content;
  }
}

TEST_F(LabeledTableTest, NoiseIsReadOrRefusedInOneLine) {
  UseNumbers();
  std::mt19937 random(3);
  for (int round = 0; round < 4000; ++round) {
    config_.purpose = round % 4 < 2 ? Purpose::kTrain : Purpose::kPredict;
    const absl::StatusOr<Rows> rows = Read(RandomText(
        random, round % 2 == 0 ? "a1 \"\t\t\r\n\xC3\xA9\xFF\xFE" : "a1\"\",;\n\n{}[]:", 24));
    ASSERT_TRUE(rows.ok() ? !rows->empty() : testing::Value(rows, IsBadInput("t.tsv")))
        << rows.status();
  }
}

}  // namespace
}  // namespace shoal
