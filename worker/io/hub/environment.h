// The one place where downloads read environment variables.
#ifndef WORKER_IO_HUB_ENVIRONMENT_H_
#define WORKER_IO_HUB_ENVIRONMENT_H_

#include <string>

#include "worker/io/hub/http.h"

namespace shoal::hub {

struct HubSettings {
  std::string endpoint;  // With no slash at its end.
  std::string cache_folder;
  bool offline = false;
  bool token_is_disabled = false;  // Whether HF_HUB_DISABLE_IMPLICIT_TOKEN keeps it empty.
  HttpOptions http;
};

// `cache_dir`, the config's, unless that is empty; else `shoal` in $XDG_CACHE_HOME or ~/.cache.
std::string DataCacheFolder(const std::string& cache_dir);

// The certificates that the usual variables name, or else the system's. No token.
HttpOptions HttpOptionsFromEnvironment();

// Follows huggingface_hub's variables and defaults, which the manual lists.
HubSettings HubSettingsFromEnvironment();

}  // namespace shoal::hub

#endif  // WORKER_IO_HUB_ENVIRONMENT_H_
