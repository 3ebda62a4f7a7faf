#include "worker/backend/cpu/idle_threads.h"

#include <array>
#include <cstdlib>
#include <iostream>
#include <string>

#include "gtest/gtest.h"

namespace shoal::cpu {
namespace {

constexpr int kReturned = 3;
constexpr int kRestarted = 4;

// Stands in for main in the program that starts anew, and says what OpenMP would have read.
[[gnu::constructor]] void ReportRestart() {
  if (std::getenv("IDLE_THREADS_TEST_CHILD") == nullptr) return;
  const char* const count = std::getenv("GOMP_SPINCOUNT");
  std::cerr << "spin count " << (count == nullptr ? "unset" : count);
  std::_Exit(kRestarted);
}

void StartWith(const char* variable) {
  unsetenv("GOMP_SPINCOUNT");
  unsetenv("OMP_WAIT_POLICY");
  setenv("IDLE_THREADS_TEST_CHILD", "1", /*replace=*/1);
  setenv(variable, "1", /*replace=*/1);
  std::string name = "idle_threads_test";
  std::array<char*, 2> argv = {name.data(), nullptr};
  RestartUnlessIdleThreadsSleep(argv.data());
  std::_Exit(kReturned);
}

TEST(IdleThreadsTest, RestartsWithAShortSpin) {
  EXPECT_EXIT(StartWith("OMP_NUM_THREADS"), testing::ExitedWithCode(kRestarted), "spin count 3000");
}

TEST(IdleThreadsTest, LeavesASettingAlone) {
  EXPECT_EXIT(StartWith("GOMP_SPINCOUNT"), testing::ExitedWithCode(kReturned), "");
  EXPECT_EXIT(StartWith("OMP_WAIT_POLICY"), testing::ExitedWithCode(kReturned), "");
}

}  // namespace
}  // namespace shoal::cpu
