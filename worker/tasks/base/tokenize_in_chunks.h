#ifndef WORKER_TASKS_BASE_TOKENIZE_IN_CHUNKS_H_
#define WORKER_TASKS_BASE_TOKENIZE_IN_CHUNKS_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <future>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/config/config.h"
#include "worker/io/spill/spill_space.h"

namespace shoal {

// Calls `tokenize` on the job's loading threads for each range of up to `chunk_size` of `count`
// items, and gives the results to `add` in order, on the caller's thread. A long wait is logged
// under `title`. Fails if what was added outgrows the disks and the memory.
template <typename Chunk>
absl::Status TokenizeInChunks(const Config& config, std::string_view title, int64_t count,
                              int64_t chunk_size,
                              absl::FunctionRef<Chunk(int64_t begin, int64_t end)> tokenize,
                              absl::FunctionRef<void(const Chunk&)> add) {
  constexpr absl::Duration kLogInterval = absl::Seconds(10);
  const int threads = config.loading_threads.value_or(AvailableCores());
  std::deque<std::future<Chunk>> running;
  absl::Time logged = absl::Now();
  for (int64_t started = 0, added = 0; added < count; added += chunk_size) {
    for (; started < count && std::ssize(running) < threads; started += chunk_size) {
      // A thread costs far less than a chunk. If the system has none left, this one does the work.
      running.push_back(std::async(std::launch::async | std::launch::deferred, tokenize, started,
                                   std::min(started + chunk_size, count)));
    }
    add(running.front().get());
    running.pop_front();
    RETURN_IF_ERROR(SpillSpace::OfProcess().Check());
    if (const absl::Time now = absl::Now(); now - logged >= kLogInterval) {
      logged = now;
      Log(absl::StrCat(title, ": ", 100 * added / count, "% tokenised"));
    }
  }
  return absl::OkStatus();
}

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_TOKENIZE_IN_CHUNKS_H_
