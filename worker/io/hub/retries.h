#ifndef WORKER_IO_HUB_RETRIES_H_
#define WORKER_IO_HUB_RETRIES_H_

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "worker/io/hub/http.h"

namespace shoal::hub {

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

#endif  // WORKER_IO_HUB_RETRIES_H_
