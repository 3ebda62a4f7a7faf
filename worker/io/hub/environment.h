// The one place where downloads read environment variables.
#ifndef WORKER_IO_HUB_ENVIRONMENT_H_
#define WORKER_IO_HUB_ENVIRONMENT_H_

#include <string>

#include "worker/io/hub/http.h"

namespace shoal::hub {

struct HubSettings {
  std::string endpoint;  // The hub's URL, with no slash at its end.
  std::string cache_folder;
  bool offline = false;
  bool token_is_disabled = false;  // Whether HF_HUB_DISABLE_IMPLICIT_TOKEN keeps the token empty.
  HttpOptions http;
};

// Returns the config's `cache_dir` or, if that is empty, `shoal` in $XDG_CACHE_HOME or ~/.cache.
std::string DataCacheFolder(const std::string& cache_dir);

// Returns options with no token, which trust the usual variables' certificates or the system's.
HttpOptions HttpOptionsFromEnvironment();

// Follows huggingface_hub's variables and defaults, which the manual lists.
HubSettings HubSettingsFromEnvironment();

}  // namespace shoal::hub

#endif  // WORKER_IO_HUB_ENVIRONMENT_H_
