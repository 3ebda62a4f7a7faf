// Single HTTP requests over libcurl, which also honours the proxy variables.
#ifndef WORKER_IO_HUB_HTTP_H_
#define WORKER_IO_HUB_HTTP_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace shoal::hub {

struct HttpOptions {
  std::string token;      // Sent as a bearer token, but not after a redirect to another host.
  std::string ca_file;    // The file of trusted certificates; empty for libcurl's own.
  std::string ca_folder;  // The folder of trusted certificates; empty for libcurl's own.
  // The limit for a whole HEAD, and for connecting.
  absl::Duration head_timeout = absl::Seconds(10);
  absl::Duration stall_timeout = absl::Seconds(30);  // How long a GET may receive next to nothing.
  int attempts = 4;                                  // How often Retries lets a request be made.
  // The pause after the first attempt, which doubles after each further one.
  absl::Duration first_pause = absl::Milliseconds(500);
};

struct HttpResponse {
  int status = 0;
  // Names are in lower case. After redirects, "x-" headers may be an earlier response's.
  std::map<std::string, std::string, std::less<>> headers;

  // Returns the header's value, or an empty string if there is no such header.
  std::string Header(std::string_view name) const;

  // Whether the status says that the same request may succeed later.
  bool IsTransient() const { return status >= 500 || status == 408 || status == 429; }
};

// Both requests follow redirects, though never from https to http. Any response is a success;
// having none is Unavailable, with a message that does not repeat the URL.

// Sends a HEAD request, and stops early at a redirect that carries `final_header`.
absl::StatusOr<HttpResponse> HttpHead(const std::string& url, std::string_view final_header,
                                      const HttpOptions& options);

// Takes the next bytes of a body. An error ends the request, and is its result.
using BodySink = std::function<absl::Status(const HttpResponse& response, std::string_view bytes)>;

// Asks for the content from `offset` on, which the server may ignore: only status 206 honours it.
// `sink` gets the bodies of statuses 200 and 206 alone.
absl::StatusOr<HttpResponse> HttpGet(const std::string& url, int64_t offset, const BodySink& sink,
                                     const HttpOptions& options);

// Percent-encodes all but letters, digits and "-._~".
std::string UrlEscape(std::string_view text);

}  // namespace shoal::hub

#endif  // WORKER_IO_HUB_HTTP_H_
