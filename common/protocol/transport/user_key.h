// The user's own key, which guards a job whose first server was started by hand with no other.
#ifndef COMMON_PROTOCOL_TRANSPORT_USER_KEY_H_
#define COMMON_PROTOCOL_TRANSPORT_USER_KEY_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/base/process/address.h"
#include "common/protocol/transport/job_key.h"

namespace shoal {

// Returns shoal/user.key in $XDG_CONFIG_HOME or ~/.config, or "" if the user has no home folder.
std::string UserKeyPath();

// Makes the key unless it exists. Processes that do so at the same time end up with one key.
absl::Status MakeUserKey();

// Fails as JobKey::Read does, and also if the file belongs to another user.
absl::StatusOr<JobKey> ReadUserKey();

// Whether the job at `coordinator` has `key`, rather than another or none. Returns nothing if no
// job answers there. Takes at most a few seconds, besides the lookup of a host name.
std::optional<bool> JobHasKey(const Address& coordinator, const JobKey& key);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_USER_KEY_H_
