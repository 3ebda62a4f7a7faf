#ifndef COMMON_PROTOCOL_TRANSPORT_KEY_PROBE_H_
#define COMMON_PROTOCOL_TRANSPORT_KEY_PROBE_H_

#include <optional>

#include "common/base/process/address.h"
#include "common/protocol/transport/job_key.h"

namespace shoal {

// Whether the job at `coordinator` has `key`, rather than another or none. Returns nothing if no
// job answers there. Takes at most a few seconds, besides the lookup of a host name.
std::optional<bool> JobHasKey(const Address& coordinator, const JobKey& key);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_KEY_PROBE_H_
