#ifndef WORKER_IO_HUB_DOWNLOAD_H_
#define WORKER_IO_HUB_DOWNLOAD_H_

#include <cstdint>
#include <functional>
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

}  // namespace shoal::hub

#endif  // WORKER_IO_HUB_DOWNLOAD_H_
