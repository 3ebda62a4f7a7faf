#ifndef WORKER_TASKS_BASE_ORDERED_TASKS_H_
#define WORKER_TASKS_BASE_ORDERED_TASKS_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <future>
#include <utility>

#include "absl/status/status.h"
#include "common/base/status_macros.h"

namespace shoal {

// Computes chunks of work on other threads, and consumes their results in order on the caller's.
// Destruction waits for the chunks that still run, so declare this after whatever they use.
template <typename Result>
class OrderedTasks {
 public:
  using Consumer = std::function<absl::Status(const Result&)>;

  OrderedTasks(int max_running, Consumer consume)
      : max_running_(max_running), consume_(std::move(consume)) {}

  // Starts `compute` once fewer than `max_running` results are outstanding. Fails as the consumer
  // of an earlier result does.
  absl::Status Start(const std::function<Result()>& compute) {
    RETURN_IF_ERROR(ConsumeAllBut(max_running_ - 1));
    // A thread costs far less than a chunk. If the system has none left, this one does the work.
    running_.push_back(std::async(std::launch::async | std::launch::deferred, compute));
    return absl::OkStatus();
  }

  absl::Status Finish() { return ConsumeAllBut(0); }

 private:
  absl::Status ConsumeAllBut(size_t count) {
    while (running_.size() > count) {
      const Result result = running_.front().get();
      running_.pop_front();
      RETURN_IF_ERROR(consume_(result));
    }
    return absl::OkStatus();
  }

  size_t max_running_;
  Consumer consume_;
  std::deque<std::future<Result>> running_;
};

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_ORDERED_TASKS_H_
