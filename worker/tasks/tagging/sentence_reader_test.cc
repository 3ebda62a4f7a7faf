#include "worker/tasks/tagging/sentence_reader.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "worker/io/testing/fixtures.h"
#include "worker/tasks/tagging/conll_lines.h"

namespace shoal::tagging {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SentenceReaderTest : public testing::Test {
 protected:
  absl::StatusOr<SentenceSet> Read(std::string_view content) {
    config_.data.eval = folder_.Write("dev", content);
    notes_.clear();
    return ReadSentences(config_, DataKey::kEval, notes_);
  }

  // Each sentence as "id(words)(tags)".
  std::string Show(std::string_view content) {
    const absl::StatusOr<SentenceSet> set = Read(content);
    if (!set.ok()) return set.status().ToString();
    std::string shown;
    for (const Sentence& one : set->sentences) {
      absl::StrAppend(&shown, one.id, "(", absl::StrJoin(one.words, "|"), ")(",
                      absl::StrJoin(one.tags, "|"), ")");
    }
    return shown;
  }

  ScratchFolder folder_;
  Config config_;
  std::vector<std::string> notes_;
};

TEST_F(SentenceReaderTest, EveryLayoutGivesTheSame) {
  for (const std::string& content : std::vector<std::string>{
           "{\tO\nÉ\tB-x\n\n#\tO\n", Gzipped("\xEF\xBB\xBF{\tO\r\nÉ\tB-x \r\n\t\r\n \r\n#\tO"),
           "-DOCSTART- -X- O\n\n{ P O\nÉ   N B-x\n-DOCSTART- -X- O\n# P O\n\n\n",
           "# id 1\n{\tO\nÉ\tB-x\n\u00A0\n# text = #\n#\tO\n",
           absl::StrCat(R"({"tokens": ["{", "É"], "ner_tags": ["O", "B-x"]})", "\n\n",
                        R"({"words": ["#"], "labels": ["O"]})", "\n"),
           R"([{"text": "{ É", "tags": "O B-x"}, {"tokens": ["#"], "label": ["O"]}])"}) {
    EXPECT_EQ(Show(content), "({|É)(O|B-x)(#)(O)") << content;
  }
}

TEST_F(SentenceReaderTest, TakesTheColumnsAndFieldsThatAreGiven) {
  config_.data.text = {"1"};
  config_.data.label = {"2"};
  config_.data.skip_lines = 1;
  EXPECT_EQ(Show("title\n1\tNew York\tX\t_\n2\t\tY\t_\n"), "(New York|)(X|Y)");
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("CoNLL, words in column 1, tags in column 2, UTF-8")));
  EXPECT_THAT(Read("title\na b\n"), IsBadInput("dev:2: has 2 columns, counted from 0, but data.l"));
  config_.data.text = {"w"};
  config_.data.label = {"pos"};
  EXPECT_EQ(Show(R"({"w": ["a", 7], "pos": [0, 1], "tags": 5})"), "(a|7)(0|1)");
}

TEST_F(SentenceReaderTest, OnlyAPredictionKeepsAnEmptyRow) {
  const std::string lines = "{\"tokens\": [], \"tags\": []}\n{\"tokens\": [\"a\"], \"tags\": [1]}";
  EXPECT_EQ(Show(lines), "(a)(1)");
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("1 row with no words left out")));
  config_.purpose = Purpose::kPredict;
  EXPECT_EQ(Show(lines), "()()(a)()");
}

TEST_F(SentenceReaderTest, APredictionTakesIdsAndNeedsNoTags) {
  config_.purpose = Purpose::kPredict;
  EXPECT_EQ(Show("a\n\u200B\n\nc\n"), "(a|\u200B)()(c)()");
  EXPECT_EQ(Show("a O\nb ?\n"), "(a|b)()");
  EXPECT_EQ(Show(R"({"id": 4, "words": ["a"], "tags": 5})"), "4(a)()");
  config_.data.id = "1";
  EXPECT_EQ(Show("a s1\nb s1\n\nc s2\n"), "\"s1\"(a|b)()\"s2\"(c)()");
  config_.data.id = "key";
  EXPECT_THAT(Read("a\n"), IsBadInput("CoNLL columns have numbers"));
}

TEST_F(SentenceReaderTest, APredictionTellsPlainSentencesFromColumns) {
  config_.purpose = Purpose::kPredict;
  EXPECT_EQ(Show("Ada sang .\nHello there Bob\n"), "(Ada|sang|.)()(Hello|there|Bob)()");
  EXPECT_EQ(Show("Ada NNP B-PER\nsang VBD O\n"), "(Ada|sang)()");
  EXPECT_EQ(Show("a DT\nb NN\nc VB\n\nd DT\ne NN\nf VB\n"), "(a|b|c)()(d|e|f)()");
  config_.data.format = "conll";
  EXPECT_EQ(Show("Ada NNP\nsang VBD\n"), "(Ada|sang)()");
}

TEST_F(SentenceReaderTest, AHeaderIsNotTakenForAWord) {
  EXPECT_THAT(Read("word\ttag\nAda\tB-PER\n"), IsBadInput("set data.skip_lines: 1"));
}

TEST_F(SentenceReaderTest, ATitleIsNotTakenForAWord) {
  for (const char* content :
       {"Corpus\tv1\nAda\tB-PER\nsang\tO\n", "Token\tPOS\nAda\tNNP\nsang\tVBD\n",
        "My corpus\tTRAIN\n\nAda\tNNP\nsang\tVBD\n", "Exported\t2024\nAda\tNNP\nsang\tVBD\n",
        "A corpus of songs\nAda B-PER\nsang O\n"}) {
    EXPECT_THAT(Read(content), IsBadInput("set data.skip_lines: 1")) << content;
  }
  EXPECT_EQ(Show("Hello\tUH\n\nAda\tNNP\nsang\tVBD\n"), "(Hello)(UH)(Ada|sang)(NNP|VBD)");
}

TEST_F(SentenceReaderTest, TellsCommentsFromTheWordHash) {
  for (const char* comment :
       {"#\tsource\t[2020]\t\n", "#\tpart 1\n", "#\tx\n", "#id = 1\n", "# a b\n"}) {
    EXPECT_EQ(Show(absl::StrCat(comment, "a\tB-x\n\n", comment, "#\tO\n#b\tO\n")),
              "(a)(B-x)(#|#b)(O|O)")
        << comment;
  }
  EXPECT_EQ(Show("# part one\na B-x\n\n# two\n# O\n"), "(a)(B-x)(#)(O)");
  for (const char* comment : {"// a note\n", "# a note\n"}) {
    EXPECT_EQ(Show(absl::StrCat(comment, R"({"tokens": [1.50], "tags": [3.10]})")), "(1.50)(3.10)");
  }
  config_.data.text = {"1"};
  config_.data.label = {"2"};
  EXPECT_EQ(Show("#\tu\t[1]\t\n1\ta\tX\tO\n\n#\tv\tw\tx\n1\t#\tY\tO\n"), "(a)(X)(#)(Y)");
}

TEST_F(SentenceReaderTest, ReadsConllu) {
  const auto row = [](const char* id, const char* form, const char* upos) {
    return absl::StrCat(id, "\t", form, "\t_\t", upos, "\tx", form, "\t_\t_\t_\t_\t_\n");
  };
  const std::string first = "# text = au #\n" + row("1-2", "au", "_") + row("1", "à", "ADP") +
                            row("2", "le", "DET") + row("2.1", "va", "VERB") + row("3", "#", "SYM");
  const std::string second = row("1", "10 000", "NUM");
  for (const char* between : {"\n", "\n\uFEFF# newdoc\n", ""}) {
    EXPECT_EQ(Show(absl::StrCat(first, between, second)), "(à|le|#)(ADP|DET|SYM)(10 000)(NUM)");
  }
  EXPECT_THAT(Read(first + row("4-May", "du", "_")), IsBadInput("dev:7: \"4-May\" is not an ID"));
  EXPECT_THAT(Read(first + row("4", "a", "_")), IsBadInput("dev:7: the tag is empty"));
  EXPECT_THAT(Read(row("ID", "FORM", "UPOS") + first), IsBadInput("set data.skip_lines: 1"));
  config_.data.label = {"xpos"};
  EXPECT_EQ(Show(first), "(à|le|#)(xà|xle|x#)");
  EXPECT_EQ(Show("# global.columns = ID XPOS FORM\n1-2\t_\tab\n1\tX\ta\n2\tY\tb\n"), "(a|b)(X|Y)");
  config_.purpose = Purpose::kPredict;
  EXPECT_EQ(Show(first), "(à|le|#)()");
}

TEST_F(SentenceReaderTest, AsksForTheColumnsWhereTheFirstHasNoWords) {
  for (const char* content : {"1 a O\n2 b B-x\n", "O a\nB-x b\nI-x c\nO d\n",
                              "s a O\ns b O\ns c B-x\ns d O\n", "a, O\nb, B-x\nc, O\nd, O\n"}) {
    EXPECT_THAT(Read(content), IsBadInput("set data.text")) << content;
  }
  EXPECT_THAT(Read("a O fine\nb B-x check\n"), IsBadInput("column 1 has entity tags"));
  config_.data.label = {"pos_tags"};
  EXPECT_THAT(Read("a DT O\nb NN B-x\n"), IsBadInput("but data.label is \"pos_tags\""));
}

TEST_F(SentenceReaderTest, ReadsWhatASpreadsheetOrWindowsMadeOfAFile) {
  for (const char* content : {"\"\tO\n,\tO\n\nb\tB-x\n", "\"\"\"\"\tO\n\",\"\tO\n\t\nb\tB-x\n",
                              "\"\"\"\"\t\"O\"\n\",\"\t\"O\"\n\"\"\t\"\"\n\"b\"\t\"B-x\"\n",
                              "\"\tO\r\r\n,\tO\r\r\n\r\r\nb\tB-x\r\r\n"}) {
    EXPECT_EQ(Show(content), "(\"|,)(O|O)(b)(B-x)") << content;
  }
  EXPECT_THAT(Read("a\tO\nNew York\t\nb\tO\n"), IsBadInput("has 1 column, but line 1 has 2"));
}

TEST_F(SentenceReaderTest, SaysWhatIsWrongAndWhere) {
  EXPECT_THAT(Read("a\tO\nb\t\n"), IsBadInput("has 1 column, but line 1 has 2"));
  EXPECT_THAT(Read("a O\n\nb c O\n"), IsBadInput("dev:3: \"b c O\" has 3 columns"));
  EXPECT_THAT(Read("\na\n"), IsBadInput("dev:2: has one column"));
  EXPECT_THAT(Read("\n\t\n"), IsBadInput("has no sentences"));
  EXPECT_THAT(Read(std::string(kMaxConllLineBytes + 1, 'a')), IsBadInput("limit of 1 MiB"));
  EXPECT_THAT(Read(R"({"tokens": ["a"], "tags": []})"), IsBadInput("dev:1: has 1 word but 0 tags"));
  EXPECT_THAT(Read(R"({"tokens": ["a"], "tags": [null]})"), IsBadInput("tag 1 is null"));
  EXPECT_THAT(Read(R"({"tokens": ["a"], "pos": [1]})"), IsBadInput("it has pos, tokens"));
  EXPECT_EQ(Read("a O\nb X\nc X\n").value().tags.at("X"), config_.data.eval + ":2");
}

TEST_F(SentenceReaderTest, ReadsPublishedWnut17) {
  const char* const folder = std::getenv("SHOAL_DATA");
  if (folder == nullptr || *folder == '\0') GTEST_SKIP() << "SHOAL_DATA is not set";
  config_.data.train = absl::StrCat(folder, "/wnut17/wnut17train.conll");
  config_.data.eval = absl::StrCat(folder, "/wnut17/emerging.dev.conll");
  const SentenceSet train = ReadSentences(config_, DataKey::kTrain, notes_).value();
  EXPECT_EQ(train.sentences.size(), 3394);
  EXPECT_EQ(train.tags.size(), 13);
  EXPECT_EQ(ReadSentences(config_, DataKey::kEval, notes_).value().sentences.size(), 1009);
}

}  // namespace
}  // namespace shoal::tagging
