#include "tools/cli/launch/output_relay.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <tuple>
#include <utility>

namespace shoal::cli {
namespace {

constexpr size_t kPipeBytes = 64 << 10;
constexpr size_t kMaxUntakenBytes = 1 << 20;
constexpr int kPollMilliseconds = 50;

}  // namespace

absl::StatusOr<std::unique_ptr<OutputRelay>> OutputRelay::Create(std::string log_path) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a pipe for a script's output");
  }
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return std::unique_ptr<OutputRelay>(new OutputRelay(std::move(log_path), ends[0], ends[1]));
}

OutputRelay::OutputRelay(std::string log_path, int read_end, int write_end)
    : log_path_(std::move(log_path)),
      read_end_(read_end),
      write_end_(write_end),
      thread_([this](const std::stop_token& stop) {
        for (pollfd pipe = {read_end_, POLLIN, 0}; !stop.stop_requested(); Drain()) {
          poll(&pipe, 1, kPollMilliseconds);
        }
      }) {}

OutputRelay::~OutputRelay() {
  thread_.request_stop();
  close(write_end_);  // Wakes the thread, unless another process still holds the pipe.
  thread_.join();
  Drain();
  close(read_end_);
  if (log_ >= 0) close(log_);
}

std::string OutputRelay::Take() {
  Drain();
  const MutexLock lock(mutex_);
  return std::exchange(untaken_, "");
}

void OutputRelay::Drain() {
  const MutexLock lock(mutex_);
  if (log_ < 0) log_ = open(log_path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  std::array<char, kPipeBytes> bytes;
  const ssize_t size = read(read_end_, bytes.data(), bytes.size());
  if (size <= 0) return;
  // A full disk is reported by the first server, for the files that matter.
  if (log_ >= 0) std::ignore = write(log_, bytes.data(), size);
  if (untaken_.size() < kMaxUntakenBytes) untaken_.append(bytes.data(), size);
}

}  // namespace shoal::cli
