#include "common/base/process/free_memory.h"

#include <gtest/gtest.h>

#include <fstream>
#include <string>

namespace shoal {
namespace {

class FreeMemoryTest : public testing::Test {
 protected:
  void Write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << "\n";
  }

  std::filesystem::path root_ = std::filesystem::path(testing::TempDir()) /
                                testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(FreeMemoryTest, TakesTheLeastOfTheMachineAndTheProcessesLimits) {
  EXPECT_EQ(FreeMemory(root_), std::nullopt);
  Write("proc/meminfo", "MemFree:   10 kB\nMemAvailable:    900 kB");
  Write("proc/self/status", "VmPeak:\t 999 kB\nVmSize:\t  300 kB\nVmData:\t  100 kB");
  Write("proc/self/limits", "Max data size   unlimited  unlimited  bytes");
  EXPECT_EQ(FreeMemory(root_), 900 << 10);
  Write("proc/self/limits", "Max data size   819200  unlimited  bytes");
  EXPECT_EQ(FreeMemory(root_), 700 << 10);
  Write("proc/self/limits",
        "Max data size   819200  unlimited  bytes\nMax address space  819200  819200  bytes");
  EXPECT_EQ(FreeMemory(root_), 500 << 10);
  Write("proc/self/limits", "Max address space  1000  1000  bytes");
  EXPECT_EQ(FreeMemory(root_), 0);
}

TEST_F(FreeMemoryTest, CountsCachedFilesAsFreeInTheTightestGroupOfVersion2) {
  Write("proc/self/cgroup", "0::/job/task");
  Write("sys/fs/cgroup/job/task/memory.max", "max");
  EXPECT_EQ(FreeMemory(root_), std::nullopt);
  Write("sys/fs/cgroup/job/memory.max", "10000");
  Write("sys/fs/cgroup/job/memory.current", "9000");
  Write("sys/fs/cgroup/job/memory.stat",
        "file 5000\nshmem 4700\ninactive_file 200\nactive_file 100");
  EXPECT_EQ(FreeMemory(root_), 1300);
}

TEST_F(FreeMemoryTest, ReadsVersion1) {
  Write("proc/self/cgroup", "4:memory:/job\n0::/");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(FreeMemory(root_), std::nullopt);
  Write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "10000");
  Write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "9000");
  Write("sys/fs/cgroup/memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 200");
  EXPECT_EQ(FreeMemory(root_), 1200);
}

}  // namespace
}  // namespace shoal
