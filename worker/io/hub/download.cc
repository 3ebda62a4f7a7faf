#include "worker/io/hub/download.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <iostream>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/file_descriptor.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/io/hub/partial_file.h"

namespace shoal::hub {
namespace {

// In this file, Unavailable is worth another attempt and any other code is not.

// Waits for the download's lock. Returns at once on a file system that has no locks.
absl::Status Lock(const FileDescriptor& lock, const Download& download) {
  const absl::Time start = absl::Now();
  absl::Time last_growth = start;
  std::map<std::string, int64_t> sizes;
  bool announced = false;
  while (flock(lock.number(), LOCK_EX | LOCK_NB) != 0 && (errno == EWOULDBLOCK || errno == EINTR)) {
    const absl::Time now = absl::Now();
    if (auto new_sizes = PartialFilesOf(download.path); new_sizes != sizes) {
      sizes = std::move(new_sizes);
      last_growth = now;
    }
    if (now - last_growth > download.lock_timeout) {
      return absl::DeadlineExceededError(absl::StrCat(
          "another process holds ", Printable(download.lock_path), " and makes no progress"));
    }
    if (!announced && now - start > absl::Seconds(1)) {
      announced = true;
      std::cerr << absl::StrCat("Waiting for another process to download ", download.name, "\n");
    }
    absl::SleepFor(absl::Milliseconds(50));
  }
  return absl::OkStatus();
}

// Asks for what `partial` lacks, and appends it.
absl::StatusOr<HttpResponse> Receive(const Download& download, const HttpOptions& options,
                                     PartialFile& partial) {
  DownloadProgress progress(download.name, std::cerr, isatty(STDERR_FILENO) != 0, absl::Now());
  int64_t total = -1;
  const BodySink sink = [&](const HttpResponse& response, std::string_view bytes) -> absl::Status {
    if (total < 0) {
      if (response.status != 206) RETURN_IF_ERROR(partial.Clear());
      int64_t length;
      const bool known = absl::SimpleAtoi(response.Header("content-length"), &length) && length > 0;
      total = known ? partial.size() + std::min(length, download.max_bytes) : 0;
    }
    const int64_t size = partial.size() + std::ssize(bytes);
    if (size > download.max_bytes) {
      RETURN_IF_ERROR(partial.Clear());
      return absl::UnavailableError(
          absl::StrCat("the server sent more than ", Counted(download.max_bytes, "byte")));
    }
    progress.Update(size, total, absl::Now());
    return partial.Append(bytes);
  };
  return HttpGet(download.url, partial.size(), sink, options);
}

absl::Status CheckAndPublish(const Download& download, const HttpResponse& response,
                             PartialFile& partial) {
  // 416 says that nothing lies beyond what is here already.
  if (response.status != 200 && response.status != 206 && response.status != 416) {
    return {response.IsTransient() ? absl::StatusCode::kUnavailable : absl::StatusCode::kNotFound,
            DescribeFailure(response)};
  }
  if (PathExists(download.path)) return absl::OkStatus();
  if (download.is_intact(partial.path())) return partial.Publish();
  RETURN_IF_ERROR(partial.Clear());
  return absl::UnavailableError("what arrived does not match its checksum");
}

absl::Status DownloadWithRetries(const Download& download, const HttpOptions& options) {
  std::unique_ptr<PartialFile> partial;
  Retries retries(download.name, options);
  int64_t furthest = 0;
  while (!PathExists(download.path)) {
    // Another download takes a stalled one's file for abandoned, and removes it.
    if (!partial || !PathExists(partial->path())) {
      ASSIGN_OR_RETURN(partial, PartialFile::Create(download.path, download.lock_timeout));
    }
    const absl::StatusOr<HttpResponse> response = Receive(download, options, *partial);
    absl::Status status =
        response.ok() ? CheckAndPublish(download, *response, *partial) : response.status();
    if (!absl::IsUnavailable(status)) return status;
    // An attempt that brings another megabyte renews the retries, so a poor connection finishes.
    if (partial->size() > furthest + (1 << 20)) {
      furthest = partial->size();
      retries = Retries(download.name, options);
    }
    if (!retries.PauseAfterFailure(response.ok() ? RequestedPause(*response) : std::nullopt)) {
      return status;
    }
  }
  return absl::OkStatus();
}

absl::Status LockAndDownload(const Download& download, const HttpOptions& options) {
  RETURN_IF_ERROR(CreateDirectories(std::filesystem::path(download.path).parent_path()));
  // The lock only spares a second download, so one that belongs to another user is done without.
  CreateDirectories(std::filesystem::path(download.lock_path).parent_path()).IgnoreError();
  const absl::StatusOr<FileDescriptor> lock =
      FileDescriptor::Open(download.lock_path, O_RDWR | O_CREAT);
  if (lock.ok()) RETURN_IF_ERROR(Lock(*lock, download));
  return DownloadWithRetries(download, options);
}

constexpr int kBarWidth = 16;
constexpr int64_t kSmallBytes = 2'000'000;

}  // namespace

absl::Status DownloadFile(const Download& download, const HttpOptions& options) {
  if (PathExists(download.path)) return absl::OkStatus();
  const absl::Status status = LockAndDownload(download, options);
  if (PathExists(download.path)) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("cannot download ", Printable(download.url), ": ", status.message()));
}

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
