#include "worker/io/hub/environment.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/base/files.h"
#include "common/base/process/home_folder.h"

namespace shoal::hub {
namespace {

// The first of the variables that is set and not empty.
std::string Variable(std::initializer_list<const char*> names, std::string fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

std::string PathVariable(std::initializer_list<const char*> names, std::string fallback) {
  return ExpandPath(Variable(names, std::move(fallback)));
}

bool FlagVariable(const char* name) {
  const std::string value = absl::AsciiStrToLower(Variable({name}));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

// Reads a timeout from a variable, and caps it so that every wait ends.
absl::Duration SecondsVariable(const char* name, absl::Duration fallback) {
  double seconds;
  if (!absl::SimpleAtod(Variable({name}), &seconds) || !(seconds > 0)) return fallback;
  return absl::Seconds(std::clamp(seconds, 0.1, 300.0));
}

// libcurl's own default lies inside the conda environment, and lacks a site's own authorities.
std::string SystemCaFile() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (PathExists(path)) return path;
  }
  return "";
}

std::string UserCacheFolder() {
  return PathVariable({"XDG_CACHE_HOME"}, HomeFolder().empty() ? "./.cache" : "~/.cache");
}

}  // namespace

std::string DataCacheFolder(const std::string& cache_dir) {
  return cache_dir.empty() ? UserCacheFolder() + "/shoal" : cache_dir;
}

HttpOptions HttpOptionsFromEnvironment() {
  HttpOptions options;
  options.ca_file =
      Variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}, SystemCaFile());
  options.ca_folder = Variable({"SSL_CERT_DIR"});
  if (IsDirectory(options.ca_file)) options.ca_folder = std::exchange(options.ca_file, "");
  return options;
}

HubSettings HubSettingsFromEnvironment() {
  const std::string home = PathVariable({"HF_HOME"}, UserCacheFolder() + "/huggingface");
  HubSettings settings = {
      .endpoint = Variable({"HF_ENDPOINT"}, "https://huggingface.co"),
      .cache_folder = PathVariable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home + "/hub"),
      .offline = FlagVariable("HF_HUB_OFFLINE") || FlagVariable("TRANSFORMERS_OFFLINE"),
      .token_is_disabled = FlagVariable("HF_HUB_DISABLE_IMPLICIT_TOKEN"),
      .http = HttpOptionsFromEnvironment()};
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();

  HttpOptions& http = settings.http;
  http.head_timeout = SecondsVariable("HF_HUB_ETAG_TIMEOUT", http.head_timeout);
  http.stall_timeout = SecondsVariable("HF_HUB_DOWNLOAD_TIMEOUT", http.stall_timeout);
  if (settings.token_is_disabled) return settings;
  http.token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (http.token.empty()) {
    http.token = ReadFile(PathVariable({"HF_TOKEN_PATH"}, home + "/token"), 4096).value_or("");
  }
  std::erase_if(http.token, [](char c) { return !absl::ascii_isgraph(c); });
  return settings;
}

}  // namespace shoal::hub
