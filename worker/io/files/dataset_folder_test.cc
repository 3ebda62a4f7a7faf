#include "worker/io/files/dataset_folder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "worker/io/files/data_files.h"
#include "worker/io/testing/fixtures.h"

namespace shoal {
namespace {

using enum Purpose;
using ::testing::HasSubstr;

// Returns the files chosen in `folder`, or the message, with paths from that folder.
std::string Chosen(const ScratchFolder& folder, Purpose use) {
  const auto files = ListDatasetFolder(folder.path(), use, "key");
  const std::string text =
      files.ok() ? absl::StrJoin(*files, " ") : std::string(files.status().message());
  return absl::StrReplaceAll(text, {{folder.path() + "/", ""}, {folder.path(), "."}});
}

// `names` are separated by spaces.
std::string Chosen(std::string_view names, Purpose use) {
  const ScratchFolder folder;
  for (const std::string_view name : absl::StrSplit(names, ' ')) folder.Write(name, "");
  return Chosen(folder, use);
}

TEST(DatasetFolder, OneWithoutSplitsCannotServeBothKeys) {
  const ScratchFolder folder;
  const std::string part = folder.Write("whole/part-0.parquet", "");
  folder.Write("split/train.parquet", "");
  const std::string test = folder.Write("split/test.parquet", "");
  Config config;
  const auto evaluated = [&](const std::string& train, const std::string& eval) {
    config.data.train = folder.path() + train;
    config.data.eval = folder.path() + eval;
    return ListDataFiles(config, DataKey::kEval);
  };
  for (const Purpose purpose : {kTrain, kEvaluate}) {
    config.purpose = purpose;
    EXPECT_THAT(evaluated("/whole", "/split/../whole/"), IsBadInput("data.eval_fraction=0.1"));
    EXPECT_EQ(evaluated("/whole", "/whole/*.parquet").value(), std::vector{part});
    EXPECT_EQ(evaluated("/split", "/whole").value(), std::vector{part});
    EXPECT_EQ(evaluated("/split", "/split").value(), std::vector{test});
  }
  config.purpose = kPredict;
  EXPECT_EQ(evaluated("/whole", "/whole").value(), std::vector{part});
}

TEST(DatasetFolder, ARepositoryGivesTheSplitOfItsUse) {
  constexpr std::string_view kRepository =
      "README.md .gitattributes dataset_infos.json data/test-00000-of-00001.parquet "
      "data/train-00001-of-00002.parquet data/train-00000-of-00002.parquet "
      "data/validation-00000-of-00001-3fa2.parquet";
  EXPECT_EQ(Chosen(kRepository, kTrain),
            "data/train-00000-of-00002.parquet data/train-00001-of-00002.parquet");
  EXPECT_EQ(Chosen(kRepository, kEvaluate), "data/validation-00000-of-00001-3fa2.parquet");
  EXPECT_EQ(Chosen(kRepository, kPredict),
            "key: data has the splits test, train, validation; say which is meant, as in "
            "data/validation*");
  EXPECT_EQ(Chosen("imdb-train.arrow imdb-test.arrow imdb-more.arrow", kTrain).substr(0, 37),
            "key: . has the splits imdb-more.arrow");
  EXPECT_EQ(Chosen("imdb-train.arrow imdb-test.arrow", kEvaluate), "imdb-test.arrow");
  EXPECT_EQ(Chosen("x/train/0.parquet x/test/0.parquet", kTrain), "x/train/0.parquet");
  EXPECT_EQ(Chosen("part-1.parquet part-0.parquet _metadata _SUCCESS", kEvaluate),
            "part-0.parquet part-1.parquet");
}

TEST(DatasetFolder, NothingIsChosenInDoubt) {
  EXPECT_THAT(Chosen("dev_matched.parquet dev_mismatched.parquet test.parquet", kEvaluate),
              HasSubstr("has the splits dev_matched, dev_mismatched, test;"));
  EXPECT_THAT(Chosen("train-00000-of-00001.parquet", kEvaluate),
              HasSubstr("has only the split train;"));
  EXPECT_THAT(Chosen("train-00000-of-00003.parquet train-00002-of-00003.parquet", kTrain),
              HasSubstr("is one of 3 shards, but . holds 2; to read just those, give the glob"));
  EXPECT_THAT(Chosen("books-0-of-1.parquet wiki-train-0-of-1.parquet", kTrain),
              HasSubstr("has the splits books, wiki-train;"));
  EXPECT_EQ(Chosen("books/0.parquet train/0.parquet", kTrain), "");
  EXPECT_THAT(Chosen("a.parquet a.csv", kTrain), HasSubstr("holds both a.parquet and a.csv"));
}

TEST(DatasetFolder, LeavesFoldersOfTextAlone) {
  for (const char* names : {"train.csv test.csv", "state.json b.json", "train/a.txt test/a.txt"}) {
    for (const Purpose use : {kTrain, kPredict}) EXPECT_EQ(Chosen(names, use), "") << names;
  }
}

TEST(DatasetFolder, ASavedDatasetHasTheFilesOfItsState) {
  const ScratchFolder folder;
  folder.Write("dataset_dict.json", R"({"splits": ["train", "other"]})");
  for (const char* name : {"train/a.arrow", "train/b.arrow", "train/cache-1.arrow"}) {
    folder.Write(name, "");
  }
  const auto with_state = [&](const std::string& files) {
    folder.Write("train/state.json", R"({"_data_files": )" + files + "}");
    return Chosen(folder, kTrain);
  };
  EXPECT_EQ(with_state(R"([{"filename": "b.arrow"}, {"filename": "a.arrow"}])"),
            "train/b.arrow train/a.arrow");
  EXPECT_THAT(with_state(R"([{"filename": "c.arrow"}])"), HasSubstr("train/c.arrow: is missing"));
  EXPECT_THAT(with_state(R"([{"filename": "../a.arrow"}])"), HasSubstr("not a name in its folder"));
  EXPECT_THAT(with_state("[]"), HasSubstr("train/state.json: lists no data"));
  EXPECT_EQ(Chosen(folder, kEvaluate),
            "key: . has the splits train, other; say which is meant, as in other");
}

}  // namespace
}  // namespace shoal
