#ifndef COMMON_BASE_PROCESS_PARALLEL_FOR_H_
#define COMMON_BASE_PROCESS_PARALLEL_FOR_H_

#include "absl/functional/function_ref.h"

namespace shoal {

// Calls `visit` with each number below `count`, on the caller's thread and up to `threads` - 1
// others. There is no thread pool, because idle threads must leave the cores to this machine's
// workers. If a call throws, as for lack of memory, the exception reaches the caller once all
// threads have ended, and some numbers may not have been visited.
void ParallelFor(int count, int threads, absl::FunctionRef<void(int)> visit);

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_PARALLEL_FOR_H_
