#ifndef WORKER_BACKEND_CPU_IDLE_THREADS_H_
#define WORKER_BACKEND_CPU_IDLE_THREADS_H_

namespace shoal::cpu {

// By default OpenMP's idle threads spin for milliseconds, on the very cores that the servers then
// need. It takes other advice only from the environment, and only as it loads. So, unless
// GOMP_SPINCOUNT or OMP_WAIT_POLICY is set, this sets the first and starts the program anew in the
// same process. It returns if that is needless or impossible. Call first in main.
void RestartUnlessIdleThreadsSleep(char** argv);

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_IDLE_THREADS_H_
