#include "common/base/process/cpu_quota.h"

#include <gtest/gtest.h>

#include <fstream>
#include <string>

namespace shoal {
namespace {

class CpuQuotaTest : public testing::Test {
 protected:
  void Write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << "\n";
  }

  std::filesystem::path root_ = std::filesystem::path(testing::TempDir()) /
                                testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(CpuQuotaTest, ReadsVersion1InAContainer) {
  Write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/kubepods/pod/container");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "250000");
  EXPECT_EQ(CpuQuota(root_), 3);
}

TEST_F(CpuQuotaTest, ReadsVersion1OnAHost) {
  Write("proc/self/cgroup", "5:cpuset:/other\n4:cpu:/job\n0::/");
  Write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "50000");
  Write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "200000");
  EXPECT_EQ(CpuQuota(root_), 4);
}

TEST_F(CpuQuotaTest, TakesTheTightestGroupOfVersion2) {
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("proc/self/cgroup", "0::/slice/job/task");
  Write("sys/fs/cgroup/slice/job/task/cpu.max", "max 100000");
  Write("sys/fs/cgroup/slice/neighbour/cpu.max", "100000 100000");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/slice/job/cpu.max", "800000 100000");
  EXPECT_EQ(CpuQuota(root_), 8);
  Write("sys/fs/cgroup/slice/cpu.max", "200000 100000");
  EXPECT_EQ(CpuQuota(root_), 2);
}

}  // namespace
}  // namespace shoal
