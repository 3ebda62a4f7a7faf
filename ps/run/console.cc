#include "ps/run/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/process/process.h"
#include "common/base/text.h"

namespace shoal::ps {
namespace {

constexpr absl::Duration kLiveInterval = absl::Milliseconds(500);
constexpr absl::Duration kPlainInterval = absl::Seconds(5);
// What a pipe or a terminal that calls itself writable takes without blocking.
constexpr size_t kSureRoom = 256;
constexpr size_t kMostUnread = 1 << 20;

bool IsTerminal() {
  const char* type = std::getenv("TERM");
  return isatty(STDOUT_FILENO) == 1 && (type == nullptr || std::string_view(type) != "dumb");
}

// A live line that wrapped could not be erased.
size_t TerminalWidth() {
  winsize size = {};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

std::string_view LiveLineEraser() { return IsTerminal() ? "\r\033[K" : ""; }

void Console::Window::Add(const StepRecord& record) {
  loss_sum += record.loss * static_cast<double>(record.samples);
  samples += record.samples;
  ++steps;
}

std::string Console::Window::Close(const StepRecord& last, int64_t total_steps, absl::Time now) {
  const Position& position = last.commit.position;
  const double seconds = position.seconds - seconds_before;
  std::string line = absl::StrFormat(
      "step %d/%d  loss %#.4g  %.1f samples/s  %s left", position.step, total_steps,
      loss_sum / static_cast<double>(samples), static_cast<double>(samples) / seconds,
      Clock(seconds / static_cast<double>(steps) *
            static_cast<double>(total_steps - position.step)));
  if (steps > 1) absl::StrAppend(&line, "  (mean of ", steps, " steps)");
  *this = {.began = now, .seconds_before = position.seconds};
  return line;
}

Console::Console(LineFile log) : log_(std::move(log)), terminal_(IsTerminal()) {}

Console::~Console() {
  if (!live_line_.empty()) unread_ += '\n';
  std::fputs(unread_.c_str(), stdout);
  std::fflush(stdout);
}

void Console::Flush() {
  for (pollfd out = {STDOUT_FILENO, POLLOUT, 0}; !unread_.empty() && poll(&out, 1, 0) > 0;) {
    const ssize_t written =
        write(STDOUT_FILENO, unread_.data(), std::min(unread_.size(), kSureRoom));
    if (written < 0 && errno == EAGAIN) return;
    unread_.erase(0, written < 0 ? unread_.size() : written);
  }
}

void Console::Print(std::string_view line) {
  LogOnly(line);
  Redraw(LogLine(line));
}

void Console::LogOnly(std::string_view line) {
  // A full disk is reported by the files that matter.
  if (log_) log_->Append(LogLine(line)).IgnoreError();
}

void Console::Redraw(std::string_view above) {
  const std::string text =
      terminal_ ? absl::StrCat(LiveLineEraser(), above, live_line_.substr(0, TerminalWidth()))
                : std::string(above);
  // What is dropped here is still in the log.
  if (unread_.size() < kMostUnread && (unread_.empty() || !above.empty())) unread_ += text;
  Flush();
}

void Console::StartFrom(const Position& position) {
  live_ = plain_ = {.seconds_before = position.seconds};
  progressed_at_ = absl::Now();
}

void Console::ShowRows(int64_t rows, int64_t total) {
  if (rows == total || absl::Now() - progressed_at_ < kPlainInterval) return;
  progressed_at_ = absl::Now();
  Print(absl::StrCat("row ", rows, "/", total));
}

void Console::ShowStep(const StepRecord& record, int64_t total_steps) {
  const absl::Time now = progressed_at_ = absl::Now();
  const bool last = record.commit.position.step == total_steps;
  live_.Add(record);
  plain_.Add(record);
  if (last) {
    live_line_.clear();
    return Print(plain_.Close(record, total_steps, now));
  }
  if (now - plain_.began >= kPlainInterval) {
    const std::string line = plain_.Close(record, total_steps, now);
    terminal_ ? LogOnly(line) : Print(line);
  }
  if (terminal_ && now - live_.began >= kLiveInterval) {
    live_line_ = live_.Close(record, total_steps, now);
    Redraw("");
  }
}

}  // namespace shoal::ps
