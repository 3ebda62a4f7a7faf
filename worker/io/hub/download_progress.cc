#include "worker/io/hub/download_progress.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace shoal::hub {
namespace {

constexpr int kBarWidth = 16;
constexpr int64_t kSmallBytes = 2'000'000;

}  // namespace

DownloadProgress::DownloadProgress(std::string name, std::ostream& out, bool terminal,
                                   absl::Time now)
    : name_(std::move(name)), out_(out), terminal_(terminal), start_(now), last_shown_(now) {}

DownloadProgress::~DownloadProgress() {
  if (terminal_ && shown_) out_ << '\n' << std::flush;
}

void DownloadProgress::Update(int64_t bytes, int64_t total, absl::Time now) {
  if (first_bytes_ < 0 || bytes < first_bytes_) first_bytes_ = bytes;
  const absl::Duration interval = terminal_ ? absl::Milliseconds(200) : absl::Seconds(5);
  const bool milestone = shown_ ? bytes == total : total > kSmallBytes;
  if (!milestone && now - last_shown_ < interval) return;
  shown_ = true;
  last_shown_ = now;

  std::string line = absl::StrCat("Downloading ", name_, ": ");
  if (terminal_ && total > 0) {
    const int64_t filled = std::min(bytes, total) * kBarWidth / total;
    absl::StrAppend(&line, "[", std::string(filled, '#'), std::string(kBarWidth - filled, ' '),
                    "] ");
  }
  absl::StrAppendFormat(&line, "%.1f", bytes / 1e6);
  if (total > 0) absl::StrAppendFormat(&line, "/%.1f", total / 1e6);
  absl::StrAppend(&line, " MB");
  if (bytes > first_bytes_ && now > start_) {
    absl::StrAppendFormat(&line, ", %.1f MB/s",
                          (bytes - first_bytes_) / 1e6 / absl::ToDoubleSeconds(now - start_));
  }
  out_ << (terminal_ ? absl::StrCat("\r", line, "\033[K") : line + "\n") << std::flush;
}

}  // namespace shoal::hub
