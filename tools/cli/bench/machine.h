// What /proc tells about this machine and a job on it.
#ifndef TOOLS_CLI_BENCH_MACHINE_H_
#define TOOLS_CLI_BENCH_MACHINE_H_

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace shoal::bench {

struct Machine {
  std::string cpu;
  int cores = 0;  // The cores that this process may use.
  int64_t memory_bytes = 0;
  std::string system;
};

Machine ThisMachine();

// The resident memory of a process and its children, without mapped files. A page that several of
// them share counts once. It takes some milliseconds for each gigabyte; 0 if /proc does not tell.
int64_t FamilyMemory(pid_t parent);

}  // namespace shoal::bench

#endif  // TOOLS_CLI_BENCH_MACHINE_H_
