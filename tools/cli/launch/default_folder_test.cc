#include "tools/cli/launch/default_folder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/protocol/transport/cluster_file.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/run/folder_lock.h"

namespace shoal::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class DefaultFolder : public testing::Test {
 protected:
  DefaultFolder() {
    std::filesystem::remove_all(parent_);
    setenv("SLURM_SUBMIT_DIR", testing::TempDir().c_str(), /*replace=*/1);
    BeBatchJob("", 0);
  }
  ~DefaultFolder() override { BeBatchJob("", 0); }

  static void BeBatchJob(const char* id, int requeues) {
    setenv("SLURM_JOB_ID", id, /*replace=*/1);
    setenv("SLURM_RESTART_COUNT", absl::StrCat(requeues).c_str(), /*replace=*/1);
  }

  static void LeaveRun(const std::string& folder, JobState state) {
    ASSERT_TRUE(CreateDirectories(ps::CheckpointPath(folder, 3)).ok());
    ASSERT_TRUE(WriteClusterFile(folder, {.address = "127.0.0.1:1", .state = state}).ok());
  }

  // Returns the folder, or the reason why there is none.
  std::string Take(bool requeues = false) const {
    Config config;
    config.output_dir = stem_;
    const absl::StatusOr<std::string> folder = TakeDefaultFolder(config, requeues);
    return folder.value_or(folder.status().ToString());
  }

  const std::string parent_ = testing::TempDir() + "default-runs";
  const std::string stem_ = parent_ + "/train-abc";
};

TEST_F(DefaultFolder, ARunThatIsStartingFinishedOrRunningIsLeftAlone) {
  LeaveRun(stem_ + "-of-the-user", JobState::kStopped);
  EXPECT_EQ(Take(), stem_);
  EXPECT_EQ(Take(), stem_ + "-2");
  LeaveRun(stem_, JobState::kFinished);
  LeaveRun(stem_ + "-2", JobState::kRunning);
  const auto lock = ps::FolderLock::Take(stem_ + "-2", absl::Seconds(3));
  ASSERT_TRUE(lock.ok());
  EXPECT_EQ(Take(), stem_ + "-3");
}

TEST_F(DefaultFolder, ARunThatCouldBeResumedIsNeitherTakenNorPassedOver) {
  for (const JobState state : {JobState::kStopped, JobState::kFailed, JobState::kRunning}) {
    LeaveRun(stem_ + "-7", state);
    EXPECT_THAT(Take(), AllOf(HasSubstr("INVALID"), HasSubstr("output_dir=" + stem_ + "-7 ")));
    EXPECT_FALSE(PathExists(stem_));
  }
}

TEST_F(DefaultFolder, OnlyTheRequeuedJobItselfReturnsToItsFolder) {
  BeBatchJob("7", 0);
  EXPECT_EQ(Take(), stem_);
  BeBatchJob("8", 0);
  EXPECT_EQ(Take(), stem_ + "-2");
  LeaveRun(stem_, JobState::kStopped);
  LeaveRun(stem_ + "-2", JobState::kStopped);
  BeBatchJob("9", 1);
  EXPECT_THAT(Take(), HasSubstr("unfinished run"));
  BeBatchJob("8", 1);
  EXPECT_EQ(Take(/*requeues=*/true), stem_ + "-2");

  // The batch script's next command gets a folder of its own, which another requeue cannot tell
  // from the first.
  LeaveRun(stem_, JobState::kFinished);
  LeaveRun(stem_ + "-2", JobState::kFinished);
  EXPECT_EQ(Take(), stem_ + "-3");
  BeBatchJob("8", 2);
  EXPECT_THAT(Take(), HasSubstr("ran the same command in"));
  LeaveRun(stem_ + "-3", JobState::kFinished);
  EXPECT_EQ(Take(/*requeues=*/true), stem_ + "-4");
}

TEST_F(DefaultFolder, ARequeuedJobDoesNotStartAnewWithoutItsFolder) {
  BeBatchJob("7", 1);
  EXPECT_THAT(Take(/*requeues=*/true), HasSubstr("would start from the beginning"));
  EXPECT_FALSE(PathExists(stem_));
}

}  // namespace
}  // namespace shoal::cli
