#include "worker/io/labels/classes.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "common/config/file/config_file.h"
#include "worker/io/testing/fixtures.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using Names = std::vector<std::string>;

class ClassesTest : public testing::Test {
 protected:
  absl::StatusOr<Classes> Choose(const Names& labels, const Names& model_names = {},
                                 const Names& data_names = {}) {
    SeenLabels seen;
    for (const std::string& label : labels) {
      seen.emplace(label, absl::StrCat("t:", seen.size() + 1));
    }
    return Classes::Choose(config_, seen, model_names, data_names);
  }

  Config config_;
};

TEST_F(ClassesTest, SortsNumbersByValue) {
  EXPECT_THAT(Choose({"-1", "9.0", "0.50", "10.00"}).value().names(),
              ElementsAre("-1", "0.50", "9", "10"));
  EXPECT_THAT(Choose({"pos", "neg"}).value().names(), ElementsAre("neg", "pos"));
}

TEST_F(ClassesTest, MetadataGivesTheOrderUnlessTheModelOrTheJobDoes) {
  const Names stated = {"pos", "unused", "neg"};
  const Classes classes = Choose({"neg", "pos"}, {"LABEL_0", "LABEL_1"}, stated).value();
  EXPECT_EQ(classes.names(), stated);
  EXPECT_TRUE(classes.from_metadata());
  EXPECT_THAT(Choose({"neg", "pos"}, {"NEG", "POS"}, stated).value().names(),
              ElementsAre("NEG", "POS"));
  config_.data.labels = {"neg", "pos"};
  EXPECT_EQ(Choose({"neg", "pos"}, {}, stated).value().names(), config_.data.labels);
}

TEST_F(ClassesTest, AFilesClassesAreReadByNumberOnlyWhereThatIsSafe) {
  const Names stated = {"neg", "pos"};
  config_.purpose = Purpose::kEvaluate;
  const auto class_of_pos = [&](const Names& model_names) {
    return Choose({}, model_names).value().ForFile(stated).Find("pos");
  };
  EXPECT_EQ(class_of_pos({"POS", "NEG"}), 0);
  EXPECT_EQ(class_of_pos({"0", "1"}), 1);
  EXPECT_EQ(class_of_pos({"LABEL_0", "LABEL_1"}), 1);
  EXPECT_EQ(class_of_pos({"1", "2"}), std::nullopt);
  EXPECT_EQ(class_of_pos({"0", "1", "2"}), std::nullopt);
  EXPECT_EQ(class_of_pos({"bad", "good"}), std::nullopt);
  config_.data.labels = {"bad", "good"};
  EXPECT_EQ(class_of_pos(config_.data.labels), std::nullopt);
  EXPECT_THAT(Choose({}, {"bad", "good"}).value().ForFile(stated).Unknown("pos", "t"),
              IsBadInput("(neg, pos) are these in this order, add data.first_label=0"));
  config_.data.first_label = 0;
  config_.origins["data.first_label"] = "job.yaml:3";
  EXPECT_EQ(class_of_pos(config_.data.labels), std::nullopt);
  config_.origins["data.first_label"] = kCommandLine;
  EXPECT_EQ(class_of_pos(config_.data.labels), 1);
  EXPECT_EQ(Choose({}, config_.data.labels).value().ForFile({"1", "0"}).Find("1"), 1);
  config_.data.labels = {};
  EXPECT_EQ(class_of_pos({"1", "2"}), 1);
  config_.data.labels = {"good", "neg"};
  EXPECT_EQ(class_of_pos(config_.data.labels), std::nullopt);
}

TEST_F(ClassesTest, TrainingNamesOnlyTheClassesThatAFileCounts) {
  config_.data.labels = {"negative", "positive"};
  for (const Names& counted : {Names{"0", "1"}, Names{"1", "2"}, Names{"LABEL_0", "LABEL_1"}}) {
    config_.data.first_label = counted[0] == "1" ? std::optional<int64_t>(1) : std::nullopt;
    EXPECT_EQ(Choose(counted, {}, counted).value().ForFile(counted).Find(counted[1]), 1);
  }
  config_.data.first_label = 0;
  const Names stated = {"pos", "neg"};
  const Classes classes = Choose(stated, {}, stated).value().ForFile(stated);
  EXPECT_EQ(classes.Find("pos"), std::nullopt);
  EXPECT_THAT(classes.Unknown("pos", "t"), IsBadInput("the file calls its classes pos, neg, and"));
}

TEST_F(ClassesTest, ALabelMeansInEveryFileWhatItDoesInTraining) {
  const Names stated = {"neg", "pos"};
  EXPECT_EQ(Choose(stated, {}, stated).value().Find("0"), 0);
  const Classes reordered = Choose(stated, {"POS", "NEG"}, stated).value();
  EXPECT_EQ(reordered.ForFile(stated).Find("neg"), 1);
  EXPECT_EQ(reordered.Find("0"), std::nullopt);
  EXPECT_THAT(reordered.Unknown("0", "t"), IsBadInput("as neg, pos, but the job's are POS, NEG"));

  config_.data.labels = {"0", "1"};
  const Classes numbered = Choose(stated, {}, stated).value();
  EXPECT_EQ(numbered.ForFile({"pos", "neg"}).Find("pos"), 1);
  EXPECT_EQ(numbered.ForFile({"pos", "other"}).Find("other"), std::nullopt);
  config_.data.labels = {"0", "1", "2"};
  EXPECT_EQ(Choose(stated, {}, stated).value().ForFile(stated).Find("pos"), std::nullopt);
}

TEST_F(ClassesTest, TwoSpellingsOfANumberAreRefusedUnlessListed) {
  for (const Names& pair : {Names{"3.1", "3.10"}, Names{"250", "250.00"}, Names{"01", "1"},
                            Names{"1", "1,0"}, Names{".5", "0.50"}}) {
    config_.data.labels = {};
    EXPECT_THAT(Choose(pair), IsBadInput("is the same number as")) << pair[1];
    config_.data.labels = pair;
    const Classes classes = Choose(pair).value();
    EXPECT_EQ(classes.Find(pair[0]), 0);
    EXPECT_EQ(classes.Find(pair[1]), 1);
  }
  config_.data.labels = {"3.1", "4"};
  EXPECT_THAT(Choose({"3.1", "3.10"}), IsBadInput("t:2: label \"3.10\" is the same number"));
  EXPECT_THAT(Choose({"4", "4.0"}).value().Note(), testing::EndsWith("one label: 4 = 4.0"));
  config_.data.labels = {};
  EXPECT_THAT(Choose({"3.1", "3.10"}, {"3.1", "4"}), IsBadInput("is the same number"));
  const Classes classes = Choose({"3.1", "4"}).value();
  EXPECT_EQ(classes.CheckSpellings({{"4.0", "e:1"}}), absl::OkStatus());
  EXPECT_THAT(classes.CheckSpellings({{"3.10", "e:1"}}), IsBadInput("e:1: label \"3.10\""));
}

TEST_F(ClassesTest, LabelsCountFromWhereTheKeySays) {
  config_.data.labels = {"a", "b", "c"};
  EXPECT_THAT(Choose({"1", "3"}).value().Unknown("3", "t:2"), IsBadInput("data.first_label: 1"));
  EXPECT_THAT(Choose({"1", "2"}),
              IsBadInput("whether \"1\" means \"b\" or \"a\"; set data.first_l"));
  config_.data.first_label = 0;
  EXPECT_EQ(Choose({"1", "2"}).value().Find("1"), 1);
  config_.data.first_label = 1;
  const Classes classes = Choose({"1", "2"}).value();
  EXPECT_EQ(classes.Find("1"), 0);
  EXPECT_EQ(classes.Find("3"), 2);
  EXPECT_EQ(classes.Find("0"), std::nullopt);
  config_.data.labels = {};
  EXPECT_THAT(Choose({"1", "2"}), IsBadInput("data.first_label: has no effect"));
}

TEST_F(ClassesTest, ReadsNamesInJsonAndTakesNoMarkupForAName) {
  const ScratchFolder folder;
  const auto read = [&](std::string_view content) {
    config_.data.labels_file = folder.Write("names", content);
    return Choose({"0"});
  };
  for (const char* content :
       {"[\n \"up\",\n \"[X]\"\n]\n", R"({"1": "[X]", "0": "up"})", R"({"[X]": 1, "up": 0})",
        R"({"id2label": {"0": "up", "1": "[X]"}, "size": 2})"}) {
    EXPECT_THAT(read(content).value().names(), ElementsAre("up", "[X]")) << content;
  }
  EXPECT_THAT(read("[3.1, 3.10]").value().names(), ElementsAre("3.1", "3.10"));
  EXPECT_THAT(read("[X]\n1 star\n").value().names(), ElementsAre("[X]", "1 star"));
  for (const char* content :
       {"['up', 'down']", "- up\n- down\n", "id,name\n0,up\n1,down\n", "label\nup\ndown\n",
        "\"up\",\n\"down\"\n", R"({"0": "a", "2": "b"})"}) {
    EXPECT_THAT(read(content), IsBadInput("the file of data.labels has one name on each"))
        << content;
  }
}

TEST_F(ClassesTest, WholeNumbersIndexNames) {
  config_.data.labels = {"positive", "negative"};
  const Classes classes = Choose({"0"}).value();
  EXPECT_EQ(classes.Find("negative"), 1);
  EXPECT_EQ(classes.Find("1"), 1);
  EXPECT_EQ(classes.Find("0.0"), 0);
  EXPECT_EQ(classes.Find("2"), std::nullopt);
  EXPECT_EQ(classes.Find("-1"), std::nullopt);
  EXPECT_EQ(classes.Unknown("postive", "train.tsv:1042").message(),
            "train.tsv:1042: label \"postive\" is not one of: positive, negative");
}

TEST_F(ClassesTest, NamesThatAreNumbersAreNotIndexed) {
  config_.data.labels = {"1", "2", "3"};
  const Classes classes = Choose({"1"}).value();
  EXPECT_EQ(classes.Find("1"), 0);
  EXPECT_EQ(classes.Find("0"), std::nullopt);
}

TEST_F(ClassesTest, KeepsTheModelsClassesIfTheyMatch) {
  const Names model = {"pos", "neg", "mid"};
  EXPECT_EQ(Choose({"neg", "pos"}, model).value().names(), model);
  EXPECT_EQ(Choose({"0", "1", "2"}, model).value().names(), model);
  EXPECT_THAT(Choose({"0", "1"}, model).value().names(), ElementsAre("0", "1"));
  EXPECT_THAT(Choose({"pos", "odd"}, model).value().names(), ElementsAre("odd", "pos"));
  EXPECT_THAT(Choose({"0", "1"}, {"LABEL_0", "LABEL_1"}).value().names(), ElementsAre("0", "1"));
}

TEST_F(ClassesTest, ReadsAFileOfNames) {
  const ScratchFolder folder;
  config_.data.labels_file = folder.Write("names", "\xEF\xBB\xBFup \r\ndown\r\n\r\n");
  EXPECT_THAT(Choose({"0"}).value().names(), ElementsAre("up", "down"));
  folder.Write("names", "up\ndown\nup\n");
  EXPECT_THAT(Choose({"0"}), IsBadInput("names:3: class \"up\" is listed twice"));
  folder.Write("names", "0\tup\n1\tdown\n");
  EXPECT_THAT(Choose({"0"}), IsBadInput("names:1: "));
}

TEST_F(ClassesTest, FindsOtherSpellingsUnlessClassesDifferByThem) {
  config_.data.labels = {"very good", "US", "us"};
  const Classes classes = Choose({}).value();
  for (const char* label : {"Very  Good.", "very\u00A0good", "0,0", "0.000e+00"}) {
    EXPECT_EQ(classes.Find(label), 0) << label;
  }
  EXPECT_EQ(classes.Find("us"), 2);
  for (const char* label : {"Us", "1,000", "1,2", "1e0"}) {
    EXPECT_EQ(classes.Find(label), std::nullopt) << label;
  }
}

TEST_F(ClassesTest, AJobThatDoesNotTrainHasTheModelsClasses) {
  config_.purpose = Purpose::kEvaluate;
  EXPECT_THAT(Choose({"other"}, {"pos", "neg"}).value().names(), ElementsAre("pos", "neg"));
  EXPECT_THAT(Choose({}).value().names(), ElementsAre("LABEL_0", "LABEL_1"));
  EXPECT_THAT(Choose({}, {"LABEL_0"}), IsBadInput("is for task regression"));
  config_.data.labels = {"pos", "neg"};
  EXPECT_THAT(Choose({}, {"POS", "NEG"}).value().names(), ElementsAre("POS", "NEG"));
  for (const Names& nameless : {Names{}, Names{"0", "1"}, Names{"LABEL_0", "LABEL_1"}}) {
    EXPECT_THAT(Choose({}, nameless).value().names(), ElementsAre("pos", "neg"));
  }
  for (const Names& other : {Names{"neg", "pos"}, Names{"1", "2"}, Names{"0", "1", "2"}}) {
    EXPECT_THAT(Choose({}, other), IsBadInput("data.labels: lists pos, neg, but the model's"));
  }
}

TEST_F(ClassesTest, ASlipDoesNotBecomeAClass) {
  EXPECT_THAT(Choose({"0", "1", "NaN"}), IsBadInput("t:3: label \"NaN\" is not a number"));
  for (const char* slip : {"CAFÉ", "café.", "ｃａｆé"}) {
    EXPECT_THAT(Choose({"café", "bar", slip}), IsBadInput("is spelled"));
  }
  EXPECT_THAT(Choose({"café", "bar", "cafe\u0301"}).value().names(), ElementsAre("bar", "café"));
  EXPECT_THAT(Choose({"1"}), IsBadInput("needs at least two classes"));
}

}  // namespace
}  // namespace shoal
