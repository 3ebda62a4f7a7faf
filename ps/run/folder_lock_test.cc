#include "ps/run/folder_lock.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/files.h"
#include "common/base/folders.h"

namespace shoal::ps {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kForEver = absl::Hours(1);

class FolderLockTest : public testing::Test {
 protected:
  FolderLockTest() { fs::create_directories(path_); }

  // A newcomer then locks another file, as it does in effect where flock is local to a machine.
  void DefeatFlock() const { fs::remove(path_ + "/.lock"); }

  std::string HolderFile() const { return path_ + "/" + ListFolder(path_)->front(); }

  const std::string path_ = fs::canonical(testing::TempDir()) /
                            testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(FolderLockTest, ALiveHolderKeepsOthersOutWithoutFlock) {
  auto first = FolderLock::Take(path_, kForEver);
  DefeatFlock();
  EXPECT_TRUE(absl::IsAlreadyExists(FolderLock::Take(path_, kForEver).status()));
  EXPECT_EQ(first.value()->Locate().value(), path_);
  first->reset();
  EXPECT_TRUE(FolderLock::Take(path_, kForEver).ok());
}

TEST_F(FolderLockTest, ALiveHolderOnAnotherMachineKeepsOthersOut) {
  const auto first = FolderLock::Take(path_, kForEver);
  // The second name gets the same renewals, and is of no process that can be seen from here.
  const std::string other = path_ + "-seen-from-elsewhere";
  fs::create_directories(other);
  fs::create_hard_link(HolderFile(), other + "/.holder-elsewhere-1-1-1");
  EXPECT_TRUE(absl::IsAlreadyExists(FolderLock::Take(other, kForEver).status()));
}

TEST_F(FolderLockTest, ADeadHolderOfThisMachineIsNotWaitedFor) {
  const pid_t child = fork();
  if (child == 0) {
    const auto held = FolderLock::Take(path_, kForEver);
    _exit(held.ok() ? 0 : 1);
  }
  siginfo_t ending;
  ASSERT_EQ(waitid(P_PID, child, &ending, WEXITED | WNOWAIT), 0);
  ASSERT_THAT(HolderFile(), testing::HasSubstr(".holder-"));
  EXPECT_TRUE(FolderLock::Take(path_, kForEver).ok());
  waitpid(child, nullptr, 0);
}

TEST_F(FolderLockTest, ASilentHolderOnAnotherMachineIsReplaced) {
  const std::string silent = path_ + "/.holder-elsewhere-1-1-1";
  ASSERT_TRUE(WriteFileAtomically(silent, "").ok());
  EXPECT_TRUE(FolderLock::Take(path_, absl::Milliseconds(200)).ok());
  EXPECT_FALSE(PathExists(silent));
}

TEST_F(FolderLockTest, AHolderThatWasReplacedLearnsIt) {
  const auto lock = FolderLock::Take(path_, kForEver);
  fs::remove(HolderFile());
  EXPECT_FALSE(lock.value()->IsHeld());
  EXPECT_TRUE(absl::IsAborted(lock.value()->Locate().status()));
}

TEST_F(FolderLockTest, AHolderFollowsItsFolderAndNotThePath) {
  const auto old_job = FolderLock::Take(path_, kForEver).value();
  fs::rename(path_, path_ + "-moved");
  fs::create_directories(path_);
  const auto new_job = FolderLock::Take(path_, kForEver).value();
  EXPECT_FALSE(old_job->IsInPlace());
  EXPECT_EQ(old_job->Locate().value(), path_ + "-moved");
  fs::remove_all(path_ + "-moved");
  EXPECT_TRUE(absl::IsAborted(old_job->Locate().status()));
  EXPECT_EQ(new_job->Locate().value(), path_);
}

}  // namespace
}  // namespace shoal::ps
