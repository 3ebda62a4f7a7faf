#ifndef WORKER_IO_IMAGES_IMAGE_CHECK_H_
#define WORKER_IO_IMAGES_IMAGE_CHECK_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace shoal {

struct CheckOptions {
  std::string cache_folder;
  int threads = 1;
  bool stop_at_broken = true;
};

// Decodes each file, and gives a FingerprintOf its bytes or else what is wrong with it. With
// `stop_at_broken`, the result ends at the first such error.
//
// The hashes are cached under the files' paths, sizes and times, so that a worker that joins
// decodes only the broken ones. A cache that cannot be written costs only time.
std::vector<absl::StatusOr<uint64_t>> CheckImages(const std::vector<std::string>& paths,
                                                  const CheckOptions& options);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_IMAGE_CHECK_H_
