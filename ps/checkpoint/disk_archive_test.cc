#include "ps/checkpoint/disk_archive.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <atomic>
#include <filesystem>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "common/base/files.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class DiskArchiveTest : public testing::Test {
 protected:
  DiskArchiveTest() {
    config_.output_dir =
        testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
    config_.data.train = "/train.tsv";
    config_.checkpoint.keep = 2;
    manifest_.parameters.Add("weight", {2}, true);
    manifest_.parameters.Add("frozen", {1}, true);
    manifest_.parameters.Add("bias", {1}, false);
    manifest_.parameters.Freeze(1);
    manifest_.export_files["vocab.txt"] = "\xff\n";
    EXPECT_TRUE(CreateDirectories(config_.output_dir).ok());
    archive_.emplace(Options(/*config_hash=*/1));
  }

  DiskArchive::Options Options(uint64_t config_hash, uint64_t run = 7) {
    return {.locate = [this]() -> absl::StatusOr<std::string> {
              if (is_own_) return config_.output_dir;
              return absl::AbortedError("the folder is another job's");
            },
            .runs = {run},
            .config_hash = config_hash,
            .warn = [this](std::string_view line) { warnings_.emplace_back(line); },
            .name_best = [](int64_t step) { return BestSoFar{step - 1, 0.1, 2}; }};
  }

  // Weights are 1, 2, 9, 3; first moments 4, 5, 6; second moments 7, 8, and the step.
  absl::Status Save(int64_t step, bool whole = true) {
    archive_->BeginSave(config_, manifest_,
                        {{step, step - 1, 1, 7, 0.1, 0, 0, 3, true}, true, 0.25, 1e-3, {0.1, 1, 1}},
                        {});
    for (const auto& [chunk, values] :
         {std::pair(1, std::vector<float>{3, 6, static_cast<float>(step)}),
          {2, {9}},
          {0, {1, 2, 4, 5, 7, 8}}}) {
      const auto owner = std::make_shared<std::vector<float>>(values);
      archive_->Save(chunk, {owner, absl::MakeConstSpan(*owner)});
    }
    archive_->EndSave(whole);
    for (int i = 0; i < 60'000 && !archive_->SaveOutcome(); ++i) {
      absl::SleepFor(absl::Milliseconds(1));
    }
    return archive_->SaveOutcome().value_or(absl::DeadlineExceededError("never written"));
  }

  std::string Path(int64_t step, std::string_view name) const {
    return absl::StrCat(CheckpointPath(config_.output_dir, step), "/", name);
  }

  std::atomic<bool> is_own_ = true;
  Config config_;
  Manifest manifest_;
  std::vector<std::string> warnings_;
  std::optional<DiskArchive> archive_;
};

TEST_F(DiskArchiveTest, ReadsTheNewestAndKeepsOnlySome) {
  EXPECT_EQ(*archive_->OpenNewest(), std::nullopt);
  for (const int step : {5, 9, 10, 10}) ASSERT_TRUE(Save(step).ok());
  EXPECT_TRUE(absl::IsCancelled(Save(11, /*whole=*/false)));
  EXPECT_THAT(CheckpointSteps(config_.output_dir), ElementsAre(10, 9));
  EXPECT_EQ(std::ranges::distance(
                std::filesystem::directory_iterator(CheckpointsFolder(config_.output_dir))),
            2);

  const Commit commit = **archive_->OpenNewest();
  EXPECT_EQ(
      std::tuple(commit.position.step, commit.position.updates, commit.position.seconds, commit.lr),
      std::tuple(10, 9, 0.1, 1e-3));
  EXPECT_EQ(std::tuple(commit.position.non_finite_steps, commit.position.last),
            std::tuple(3, true));
  const BestSoFar best = ReadIndex(Path(10, ""))->best.value();
  EXPECT_EQ(std::tuple(best.step, best.value, best.evaluations_since), std::tuple(9, 0.1, 2));
  EXPECT_THAT(commit.trust_ratios, ElementsAre(0.1, 1, 1));
  EXPECT_THAT(archive_->Read(0)->As<float>(), ElementsAre(1, 2, 4, 5, 7, 8));
  EXPECT_THAT(archive_->Read(1)->As<float>(), ElementsAre(3, 6, 10));
  EXPECT_THAT(archive_->Read(2)->As<float>(), ElementsAre(9));
  EXPECT_EQ(ReadIndex(Path(10, ""))->manifest.parameters, manifest_.parameters);
  EXPECT_EQ(ReadIndex(Path(10, ""))->manifest.export_files, manifest_.export_files);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(DiskArchiveTest, AnyDamageFallsBackLoudlyAndKeepsTheFiles) {
  std::mt19937 random(1);
  ASSERT_TRUE(Save(1).ok());
  for (const std::string_view name :
       {kIndexFile, kChecksumFile, kArrayFiles[0], kArrayFiles[1], kArrayFiles[2]}) {
    for (int damage = 0; damage < 4; ++damage) {
      ASSERT_TRUE(Save(2).ok());
      std::string content = *ReadFile(Path(2, name), 1 << 20);
      if (damage == 0) content.pop_back();
      if (damage > 1) content[random() % content.size()] ^= 1;
      ASSERT_TRUE(WriteFileAtomically(Path(2, name), content).ok());
      if (damage == 1) std::filesystem::remove(Path(2, name));
      warnings_.clear();
      // Damage to a chunk shows only when that is read.
      if (archive_->OpenNewest().value()->position.step == 2) {
        EXPECT_FALSE(archive_->Read(0).ok() && archive_->Read(1).ok() && archive_->Read(2).ok());
      }
      EXPECT_EQ(archive_->OpenNewest().value()->position.step, 1) << name << damage;
      EXPECT_THAT(warnings_, ElementsAre(HasSubstr("step 2 is damaged")));
    }
  }
  EXPECT_TRUE(IsDirectory(CheckpointPath(config_.output_dir, 2) + ".damaged-20"));
}

TEST_F(DiskArchiveTest, AFileThatCannotBeReadNowIsNotDamage) {
  ASSERT_TRUE(Save(1).ok());
  // A link to itself cannot be opened, even by root.
  std::filesystem::remove(Path(1, kArrayFiles[0]));
  std::filesystem::create_symlink(kArrayFiles[0], Path(1, kArrayFiles[0]));
  EXPECT_THAT(archive_->OpenNewest().status().message(), HasSubstr("cannot read"));
  EXPECT_THAT(CheckpointSteps(config_.output_dir), ElementsAre(1));
}

TEST_F(DiskArchiveTest, ALackOfDescriptorsIsNotALackOfCheckpoints) {
  ASSERT_TRUE(Save(1).ok());
  rlimit usual;
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  // Each limit lets the search get one file further.
  for (rlimit limit = {0, usual.rlim_max};; ++limit.rlim_cur) {
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    const absl::StatusOr<std::optional<Commit>> newest = archive_->OpenNewest();
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
    if (absl::IsResourceExhausted(newest.status())) continue;
    ASSERT_TRUE(newest.ok() && newest->has_value()) << newest.status();
    break;
  }
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(DiskArchiveTest, AnotherRunsCheckpointIsPassedOver) {
  ASSERT_TRUE(Save(1).ok());
  archive_.emplace(Options(1, /*run=*/8));
  ASSERT_TRUE(Save(2).ok());
  EXPECT_EQ(DiskArchive(Options(1)).OpenNewest().value()->position.step, 1);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("step 2 is another run's")));
}

TEST_F(DiskArchiveTest, AFolderThatIsNoLongerTheJobsIsLeftAlone) {
  ASSERT_TRUE(Save(1).ok());
  is_own_ = false;
  EXPECT_TRUE(absl::IsAborted(Save(2)));
  EXPECT_TRUE(absl::IsAborted(archive_->SaveTerms({1, 1, 1})));
  EXPECT_TRUE(absl::IsAborted(archive_->OpenNewest().status()));
  EXPECT_THAT(CheckpointSteps(config_.output_dir), ElementsAre(1));
}

TEST_F(DiskArchiveTest, ANewerFormatIsRefusedRatherThanPassedOver) {
  ASSERT_TRUE(Save(1).ok());
  const std::string json = *ReadFile(Path(1, kIndexFile), 1 << 20);
  ASSERT_TRUE(WriteFileAtomically(Path(1, kIndexFile),
                                  absl::StrReplaceAll(json, {{"\"format\": 1", "\"format\": 4"}}))
                  .ok());
  ASSERT_TRUE(
      WriteFileAtomically(Path(1, kChecksumFile), *ChecksumLine(Path(1, ""), kIndexFile)).ok());
  EXPECT_THAT(archive_->OpenNewest().status().message(), HasSubstr("has format 4"));
  EXPECT_THAT(CheckpointSteps(config_.output_dir), ElementsAre(1));
}

TEST_F(DiskArchiveTest, TermsOutlastTheArchiveButTheJobOnlyWithItsConfig) {
  ASSERT_TRUE(archive_->SaveTerms({UINT64_MAX, 7, 5}).ok());
  EXPECT_EQ(DiskArchive(Options(1)).LoadTerms()->job, UINT64_MAX);
  const Terms other = *DiskArchive(Options(2)).LoadTerms();
  EXPECT_EQ(std::tuple(other.job, other.newest, other.live), std::tuple(0, 7, 5));
}

}  // namespace
}  // namespace shoal::ps
