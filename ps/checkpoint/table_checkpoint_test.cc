// Checkpoints with tables, above all those of format 2. parts_test.cc has format 3.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <random>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "ps/checkpoint/disk_archive.h"
#include "ps/checkpoint/testing/table_model.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class TableCheckpointTest : public testing::Test {
 protected:
  TableCheckpointTest() {
    while (model_.parameters().buckets() < 3 || model_.rows[0].size() < 20 ||
           model_.candidates[0].empty()) {
      model_ = TableModel::Random(++seed_, run_dir_);
    }
  }

  // Returns the step of the checkpoint that the archive opens, or 0.
  int64_t OpenNewest() {
    absl::StatusOr<std::optional<Commit>> newest;
    EXPECT_EQ(UntilWritten([&] { return (newest = archive_.OpenNewest()).status(); }),
              absl::OkStatus());
    return newest.value().value_or(Commit()).position.step;
  }

  std::string Path(std::string_view name) const {
    return absl::StrCat(CheckpointPath(run_dir_, model_.index.commit.position.step), "/", name);
  }
  std::string Read(std::string_view name) const { return ReadFile(Path(name), 1 << 20).value(); }
  void Write(std::string_view name, std::string_view content) const {
    ASSERT_TRUE(WriteFileAtomically(Path(name), content, /*sync=*/false).ok());
  }

  const std::string run_dir_ =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  uint64_t seed_ = 0;
  TableModel model_ = TableModel::Random(seed_, run_dir_);
  std::vector<std::string> warnings_;
  DiskArchive archive_{{.locate = [this] { return run_dir_; },
                        .warn = [this](std::string_view line) { warnings_.emplace_back(line); }}};
};

TEST_F(TableCheckpointTest, AnyModelComesBackAsItWasSaved) {
  int without_tensors = 0;
  for (uint64_t seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    model_ = TableModel::Random(seed, run_dir_);
    without_tensors += model_.flat.empty() ? 1 : 0;
    ASSERT_EQ(model_.SaveInFormat2(), absl::OkStatus());
    ASSERT_EQ(OpenNewest(), 9);
    for (const int chunk : model_.ShuffledChunks(1)) {
      ASSERT_EQ(archive_.Read(chunk)->bytes(), model_.State(chunk).bytes()) << chunk;
    }
    const Index index = ReadIndex(Path("")).value();
    EXPECT_EQ(index.manifest.parameters, model_.parameters());
    EXPECT_EQ(index.table_optimizer(), model_.index.table_optimizer());
    EXPECT_EQ(index.commit.table_lr, 0.25);
    EXPECT_EQ(index.commit.position.samples, int64_t{3} << 32);
    EXPECT_EQ(index.manifest.train_samples, int64_t{5} << 32);
  }
  EXPECT_GT(without_tensors, 0);
  EXPECT_THAT(Read(kIndexFile), HasSubstr(R"("format": 2)"));
  EXPECT_THAT(Read(kChecksumFile), HasSubstr(ChecksumLine(Path(""), kBucketsFile).value()));
}

TEST_F(TableCheckpointTest, AJobWithoutTablesStaysWithFormat1) {
  model_.index.manifest.parameters.SetTables({}, 0);
  const std::string json = IndexJson(model_.index);
  EXPECT_THAT(json, HasSubstr(R"("format": 1)"));
  EXPECT_THAT(json, testing::Not(testing::ContainsRegex("\"(table|bucket)")));
}

TEST_F(TableCheckpointTest, AnyDamageToTheBucketsFallsBack) {
  std::mt19937 random(1);
  ASSERT_EQ(model_.SaveInFormat2(), absl::OkStatus());
  // Nothing may have expired by the later step.
  model_.index.commit.position.step = 10;
  for (auto& [id, row] : model_.rows[0]) row.last_step = 10;
  model_.candidates[0].clear();
  for (int damage = 0; damage < 8; ++damage) {
    ASSERT_EQ(model_.SaveInFormat2(), absl::OkStatus());
    ASSERT_EQ(OpenNewest(), 10);
    std::string content = Read(kBucketsFile);
    if (damage == 0) content.pop_back();
    if (damage == 1) content.append(8, '\0');
    if (damage > 2) content[random() % content.size()] ^= 1;
    Write(kBucketsFile, content);
    if (damage == 2) std::filesystem::remove(Path(kBucketsFile));
    warnings_.clear();
    EXPECT_EQ(OpenNewest(), 9) << damage;
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("step 10 is damaged")));
  }
}

TEST_F(TableCheckpointTest, AnIndexThatMisdescribesTheBucketsIsDamagedDespiteItsChecksum) {
  ASSERT_EQ(model_.SaveInFormat2(), absl::OkStatus());
  const Index whole = ReadIndex(Path("")).value();
  const auto open_with = [&](const std::function<void(Index&)>& change) {
    Index index = whole;
    change(index);
    Write(kIndexFile, IndexJson(index));
    EXPECT_TRUE(WriteChecksums(Path("")).ok());
    return Checkpoint::Open(Path("")).status();
  };
  const auto change_table = [](Index& index, const std::function<void(TableSpec&)>& change) {
    std::vector<TableSpec> tables = index.manifest.parameters.tables();
    change(tables[0]);
    index.manifest.parameters.SetTables(tables, index.manifest.parameters.buckets());
  };
  EXPECT_EQ(open_with([](Index&) {}), absl::OkStatus());
  const std::vector<std::function<void(Index&)>> changes = {
      [](Index& i) { i.bucket_ranges.pop_back(); },
      [](Index& i) { std::swap(i.bucket_ranges[0], i.bucket_ranges[1]); },
      [](Index& i) { i.bucket_ranges[0] = i.bucket_ranges[1]; },
      [](Index& i) { i.bucket_ranges[0].offset = -8; },
      [](Index& i) { i.bucket_ranges[0].offset = INT64_MAX; },
      [](Index& i) { i.bucket_ranges[0].bytes = INT64_MAX; },
      [](Index& i) { i.bucket_ranges[0].bytes -= 1; },
      // Rows were then last used in the future, or have expired.
      [](Index& i) { i.commit.position.step = 7; },
      [](Index& i) { i.commit.position.step = 11; },
      [&](Index& i) { change_table(i, [](TableSpec& t) { t.min_count = 1; }); },
      [&](Index& i) { change_table(i, [](TableSpec& t) { t.width += 2; }); },
      [&](Index& i) { change_table(i, [](TableSpec& t) { t.width = 0; }); },
      [&](Index& i) { change_table(i, [](TableSpec& t) { t.aliases = {"table0.ids"}; }); },
  };
  for (size_t number = 0; number < changes.size(); ++number) {
    EXPECT_EQ(open_with(changes[number]).code(), absl::StatusCode::kDataLoss) << number;
  }
}

TEST_F(TableCheckpointTest, ACheckpointThatCouldNotBeOpenedIsNeverPublished) {
  const ChunkRange buckets = ChunkLayout(model_.parameters()).buckets();
  for (const bool omits : {false, true}) {
    archive_.BeginSave(model_.index.config, model_.index.manifest, model_.index.commit, {});
    for (const int chunk : model_.ShuffledChunks(1)) {
      if (chunk != buckets.begin) archive_.Save(chunk, model_.State(chunk));
    }
    if (!omits) archive_.Save(buckets.begin, model_.State(buckets.begin + 1));
    archive_.EndSave(/*whole=*/true);
    EXPECT_THAT(
        UntilWritten([&] { return archive_.SaveOutcome().value_or(InProgress()); }).message(),
        HasSubstr("bucket 0"));
    EXPECT_THAT(ListFolder(CheckpointsFolder(run_dir_)).value(), testing::IsEmpty());
  }
}

TEST_F(TableCheckpointTest, ACheckInTheBackgroundGivesWayToANewerCheckpoint) {
  ASSERT_EQ(model_.SaveInFormat2(), absl::OkStatus());
  EXPECT_EQ(archive_.OpenNewest().status(), InProgress());
  model_.index.commit.position.step = 20;
  model_.rows[0].clear();
  model_.candidates[0].clear();
  archive_.BeginSave(model_.index.config, model_.index.manifest, model_.index.commit, {});
  for (const int chunk : model_.ShuffledChunks(1)) archive_.Save(chunk, model_.State(chunk));
  archive_.EndSave(/*whole=*/true);
  ASSERT_EQ(UntilWritten([&] { return archive_.SaveOutcome().value_or(InProgress()); }),
            absl::OkStatus());
  EXPECT_EQ(OpenNewest(), 20);

  std::stop_source stop;
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(Checkpoint::Open(Path(""), stop.get_token()).status()));
}

}  // namespace
}  // namespace shoal::ps
