#ifndef PS_RESOLVED_CONFIG_H_
#define PS_RESOLVED_CONFIG_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal::ps {

// How `shoal train` hands its config to the first server, so that a restart does not depend on the
// user's file. The bytes hold every key's value and origin, and are never stored.
std::string PackResolvedConfig(const Config& config);

absl::StatusOr<Config> UnpackResolvedConfig(std::string_view bytes, Purpose purpose);

}  // namespace shoal::ps

#endif  // PS_RESOLVED_CONFIG_H_
