#ifndef PS_PROTECTION_H_
#define PS_PROTECTION_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "common/protocol/transport/job_key.h"

namespace shoal::ps {

struct KeyFlags {
  std::string file;   // Empty if none was given.
  bool make = false;  // Without `file`, use a key of the run's own rather than the user's.
};

// How a job keeps strangers out. docs/clusters.md#security gives the rules.
struct Protection {
  Security security = Security::kNone;
  std::optional<JobKey> key;
  std::string key_file;  // See ClusterFile::key_file.
  bool key_is_new = false;

  // Makes the user's own key if that is needed, but writes nothing into the run's folder.
  static absl::StatusOr<Protection> Choose(const Config& config, const KeyFlags& flags,
                                           bool on_loopback);

  // Writes a new key into a folder that has been claimed.
  absl::Status Save(const std::string& run_dir) const;

  // The line that says at start-up how the job is protected.
  std::string Describe(const std::string& run_dir, bool on_loopback) const;
};

}  // namespace shoal::ps

#endif  // PS_PROTECTION_H_
