#ifndef WORKER_IO_HUB_DOWNLOAD_H_
#define WORKER_IO_HUB_DOWNLOAD_H_

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "worker/io/hub/http.h"

namespace shoal::hub {

struct Download {
  std::string url;
  std::string name;  // The name that progress lines show.
  std::string path;
  std::string lock_path;
  int64_t max_bytes = 0;
  // Judges the complete file at a temporary path.
  std::function<bool(const std::string& path)> is_intact;
  // How long to wait for a process that holds the lock and downloads nothing.
  absl::Duration lock_timeout = absl::Minutes(10);
};

// Makes `download.path` exist, whole and checked, with progress on standard error. Retries, and
// continues what an earlier attempt or a killed process left. Of several processes, one downloads
// and the others wait for it; where locks do not reach, each downloads a copy of its own. Failures
// are never InvalidArgument.
absl::Status DownloadFile(const Download& download, const HttpOptions& options);

// Shows one download: as a bar that is redrawn on a terminal, and else as a plain line every few
// seconds. Small files that arrive at once show nothing.
class DownloadProgress {
 public:
  // `out` must outlive this.
  DownloadProgress(std::string name, std::ostream& out, bool terminal, absl::Time now);
  DownloadProgress(const DownloadProgress&) = delete;
  DownloadProgress& operator=(const DownloadProgress&) = delete;
  ~DownloadProgress();  // Ends the bar's line.

  // `total` is 0 if unknown.
  void Update(int64_t bytes, int64_t total, absl::Time now);

 private:
  std::string name_;
  std::ostream& out_;
  bool terminal_;
  absl::Time start_;
  absl::Time last_shown_;
  int64_t first_bytes_ = -1;
  bool shown_ = false;
};

}  // namespace shoal::hub

#endif  // WORKER_IO_HUB_DOWNLOAD_H_
