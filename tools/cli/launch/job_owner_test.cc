#include "tools/cli/launch/job_owner.h"

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <filesystem>

namespace shoal::cli {
namespace {

class JobOwnerTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends_.data()), 0);
    config_.output_dir = testing::TempDir() + "/owned";
    config_.cluster.reconnect_timeout_s = 0.05;
    std::filesystem::create_directories(config_.output_dir + "/logs");
  }
  void TearDown() override {
    for (const int end : ends_) close(end);
  }

  std::array<int, 2> ends_ = {};
  Config config_;
};

TEST_F(JobOwnerTest, ANewJobWaitsOnlyForOneWhoseOwnerHasLeft) {
  {
    JobOwner owner(getppid(), ends_[0]);
    owner.AnnouncePlan(config_);
    EXPECT_FALSE(owner.HasLeft());
    EXPECT_TRUE(AwaitAbandonedJob(config_).ok());
    shutdown(ends_[1], SHUT_WR);
    EXPECT_TRUE(owner.HasLeft());
    EXPECT_TRUE(absl::IsDeadlineExceeded(AwaitAbandonedJob(config_)));
  }
  EXPECT_TRUE(AwaitAbandonedJob(config_).ok());
}

TEST_F(JobOwnerTest, AnOwnerThatIsNoLongerTheParentHasLeft) {
  JobOwner owner(getpid(), ends_[0]);
  EXPECT_TRUE(owner.HasLeft());
}

TEST_F(JobOwnerTest, AnOwnerThatSendsNothingHasNoJob) {
  shutdown(ends_[1], SHUT_WR);
  EXPECT_TRUE(absl::IsInvalidArgument(JobOwner(getppid(), ends_[0]).ReadJob().status()));
}

}  // namespace
}  // namespace shoal::cli
