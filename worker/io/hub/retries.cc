#include "worker/io/hub/retries.h"

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"

namespace shoal::hub {
namespace {

constexpr absl::Duration kLongestOwnPause = absl::Seconds(8);
constexpr absl::Duration kLongestRequestedPause = absl::Minutes(10);

std::optional<absl::Duration> WholeSeconds(std::string_view text) {
  uint32_t seconds;
  if (!absl::SimpleAtoi(text, &seconds)) return std::nullopt;
  return absl::Seconds(seconds);
}

}  // namespace

std::optional<absl::Duration> RequestedPause(const HttpResponse& response) {
  // The hub writes `"resolvers";r=0;t=55` for no requests remaining in the next 55 seconds.
  const std::string limit = absl::StrReplaceAll(response.Header("ratelimit"), {{" ", ""}});
  bool is_used_up = false;
  for (std::string_view item : absl::StrSplit(limit, absl::ByAnyChar(";,"))) {
    if (response.status == 429 && is_used_up && absl::ConsumePrefix(&item, "t=")) {
      return WholeSeconds(item);
    }
    is_used_up = item == "r=0";
  }

  const std::string after = response.Header("retry-after");
  if (absl::Time date; absl::ParseTime("%a, %d %b %Y %H:%M:%S GMT", after, &date, nullptr)) {
    return std::max(absl::Ceil(date - absl::Now(), absl::Seconds(1)), absl::ZeroDuration());
  }
  return WholeSeconds(after);
}

std::string DescribeFailure(const HttpResponse& response) {
  const std::optional<absl::Duration> pause = RequestedPause(response);
  return absl::StrCat("HTTP status ", response.status,
                      pause ? "; the server asks to wait " + absl::FormatDuration(*pause) : "");
}

Retries::Retries(std::string subject, const HttpOptions& options)
    : subject_(std::move(subject)), attempts_left_(options.attempts), pause_(options.first_pause) {}

bool Retries::PauseAfterFailure(std::optional<absl::Duration> requested) {
  if (requested) {
    if (*requested > kLongestRequestedPause || --requested_pauses_left_ < 0) return false;
    std::cerr << absl::StrCat("Waiting ", absl::FormatDuration(*requested), " for ", subject_,
                              ", as the server asks\n");
  } else if (--attempts_left_ <= 0) {
    return false;
  }
  // Our own pause comes on top, since the server has rounded its figure to whole seconds.
  absl::SleepFor(requested.value_or(absl::ZeroDuration()) + pause_);
  pause_ = std::min(2 * pause_, kLongestOwnPause);
  return true;
}

}  // namespace shoal::hub
