#include "worker/backend/cpu/idle_threads.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <system_error>

namespace shoal::cpu {

void RestartUnlessIdleThreadsSleep(char** argv) {
  if (std::getenv("GOMP_SPINCOUNT") != nullptr || std::getenv("OMP_WAIT_POLICY") != nullptr) return;
  // The program is run by its real path, or the process would be named "exe".
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  // 3000 spins are long enough to bridge the gap between two operations of a pass.
  if (error || setenv("GOMP_SPINCOUNT", "3000", /*replace=*/0) != 0) return;
  execv(program.c_str(), argv);
}

}  // namespace shoal::cpu
