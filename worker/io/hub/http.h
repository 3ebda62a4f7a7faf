// HTTP requests over libcurl, which also honours the proxy variables, and when to repeat them.
#ifndef WORKER_IO_HUB_HTTP_H_
#define WORKER_IO_HUB_HTTP_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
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

// How long the server asks us to wait, in a RateLimit header whose quota is used up or else in
// Retry-After.
std::optional<absl::Duration> RequestedPause(const HttpResponse& response);

// "HTTP status 429", with the pause that the server asks for, if any.
std::string DescribeFailure(const HttpResponse& response);

// Decides whether a request that failed is made again, and waits until then.
class Retries {
 public:
  // `subject` names what is requested, for the line that announces a requested pause.
  Retries(std::string subject, const HttpOptions& options);

  // Counts a failure, and returns true after a pause, or false at once if it is time to give up.
  // A requested pause is kept up to five times, and only if it is at most ten minutes long.
  bool PauseAfterFailure(std::optional<absl::Duration> requested);

 private:
  std::string subject_;
  int attempts_left_;
  int requested_pauses_left_ = 5;
  absl::Duration pause_;
};

}  // namespace shoal::hub

#endif  // WORKER_IO_HUB_HTTP_H_
