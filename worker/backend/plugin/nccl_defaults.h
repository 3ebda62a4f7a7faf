#ifndef WORKER_BACKEND_PLUGIN_NCCL_DEFAULTS_H_
#define WORKER_BACKEND_PLUGIN_NCCL_DEFAULTS_H_

#include <cstdlib>

namespace shoal {

// Sets NCCL's variables in the environment, unless the user has. The first call is unsafe while
// another thread may read the environment, so a program with such threads makes it before them.
inline void SetNcclDefaults() {
  // NCCL listens on a socket even when all ranks share a process.
  setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  // Connects the GPUs when NCCL starts, under that deadline, rather than in the first sum.
  setenv("NCCL_RUNTIME_CONNECT", "0", /*replace=*/0);
}

}  // namespace shoal

#endif  // WORKER_BACKEND_PLUGIN_NCCL_DEFAULTS_H_
