// Keeps long work on files off the coordinator's thread, whose silence would look like death.
#ifndef PS_CHECKPOINT_BACKGROUND_H_
#define PS_CHECKPOINT_BACKGROUND_H_

#include <chrono>
#include <cstdint>
#include <future>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include "common/tensors/parameters.h"
#include "ps/coordinator/recorder.h"

namespace shoal::ps {

// Whether the files of a model may take longer to check or to write than a heartbeat allows.
inline bool MayHaveLargeFiles(const ParameterList& parameters) {
  constexpr int64_t kMostParametersOfSmallFiles = 8 << 20;
  return !parameters.tables().empty() || parameters.total_size() > kMostParametersOfSmallFiles;
}

// Runs one piece of work at a time on a thread of its own. `Result` is a Status or a StatusOr.
// Destruction cancels, so declare this after whatever the work uses.
template <typename Result>
class Background {
 public:
  // Starts `work` on `subject`, such as a path, unless work on that is under way. Work on another
  // subject is cancelled. Returns InProgress() then and until the work has ended, and after that
  // its result, once. `work` takes a std::stop_token.
  template <typename Work>
  Result Poll(const std::string& subject, Work work) {
    if (!IsAtWorkOn(subject)) {
      Cancel();
      subject_ = subject;
      std::packaged_task<Result(std::stop_token)> task(std::move(work));
      result_ = task.get_future();
      thread_ = std::jthread(std::move(task));
      return InProgress();
    }
    if (result_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      return InProgress();
    }
    thread_.join();
    return result_.get();
  }

  // Whether work on `subject` has been started and has yet to give its result.
  bool IsAtWorkOn(const std::string& subject) const {
    return result_.valid() && subject == subject_;
  }

  // Asks any work to stop, waits until it has, and drops its result.
  void Cancel() {
    thread_ = {};
    result_ = {};
  }

 private:
  std::string subject_;
  std::future<Result> result_;
  std::jthread thread_;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_BACKGROUND_H_
