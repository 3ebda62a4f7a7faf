#ifndef WORKER_IO_HUB_DOWNLOAD_PROGRESS_H_
#define WORKER_IO_HUB_DOWNLOAD_PROGRESS_H_

#include <cstdint>
#include <ostream>
#include <string>

#include "absl/time/time.h"

namespace shoal::hub {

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

#endif  // WORKER_IO_HUB_DOWNLOAD_PROGRESS_H_
