#ifndef WORKER_IO_HUB_HUB_H_
#define WORKER_IO_HUB_HUB_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "worker/io/files/model_folder.h"
#include "worker/io/hub/environment.h"

namespace shoal::hub {

// Opens a folder, if `name` starts with a slash, and else that model on the hub, at one commit:
// the one that `revision` (a branch, tag or commit; empty for main) stands for now.
//
// A commit whose files are cached needs no network. Offline, or when the hub does not answer or
// denies access, the cache is used as it is. A name or revision that does not exist is
// InvalidArgument, and begins with `place`; a hub that is needed and cannot be reached is
// Unavailable.
absl::StatusOr<std::unique_ptr<ModelFolder>> OpenModelFolder(const std::string& name,
                                                             const std::string& revision,
                                                             const std::string& place,
                                                             const HubSettings& settings);

}  // namespace shoal::hub

#endif  // WORKER_IO_HUB_HUB_H_
