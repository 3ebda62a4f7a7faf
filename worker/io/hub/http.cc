#include "worker/io/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/base/text.h"

namespace shoal::hub {
namespace {

using CurlLong = long;  // NOLINT(google-runtime-int): libcurl's variadic options require it.

constexpr CurlLong kStalledBytesPerSecond = 1000;

struct Exchange {
  std::string_view final_header;
  const BodySink* sink = nullptr;  // The sink is null for a HEAD request.
  int64_t offset = 0;

  HttpResponse response;
  bool stopped = false;  // Whether a callback ended the transfer because it had all that it wanted.
  absl::Status sink_status;
};

size_t OnHeader(char* data, size_t /*one*/, size_t size, void* context) {
  Exchange& exchange = *static_cast<Exchange*>(context);
  HttpResponse& response = exchange.response;
  const std::string_view line = absl::StripAsciiWhitespace(std::string_view(data, size));
  if (line.starts_with("HTTP/")) {
    const std::pair<std::string_view, std::string_view> words = absl::StrSplit(line, ' ');
    if (!absl::SimpleAtoi(words.second, &response.status)) response.status = 0;
    std::erase_if(response.headers,
                  [](const auto& entry) { return !entry.first.starts_with("x-"); });
  } else if (!line.empty()) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    response.headers[absl::AsciiStrToLower(parts.first)] = absl::StripAsciiWhitespace(parts.second);
  } else if (response.status / 100 == 3 && response.headers.contains(exchange.final_header)) {
    exchange.stopped = true;
    return CURL_WRITEFUNC_ERROR;
  }
  return size;
}

size_t OnBody(char* data, size_t /*one*/, size_t size, void* context) {
  Exchange& exchange = *static_cast<Exchange*>(context);
  const int status = exchange.response.status;
  exchange.stopped = exchange.sink == nullptr || (status != 200 && status != 206);
  if (exchange.stopped) return CURL_WRITEFUNC_ERROR;
  exchange.sink_status = (*exchange.sink)(exchange.response, {data, size});
  return exchange.sink_status.ok() ? size : CURL_WRITEFUNC_ERROR;
}

void SetSecurity(CURL* curl, const std::string& url, const HttpOptions& options) {
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR,
                   absl::StartsWithIgnoreCase(url, "https:") ? "https" : "http,https");
  if (!options.token.empty()) {
    // libcurl keeps the token from any other host, port or scheme.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, options.token.c_str());
  }
  if (!options.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, options.ca_file.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, options.ca_file.c_str());
  }
  if (!options.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, options.ca_folder.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, options.ca_folder.c_str());
  }
}

absl::StatusOr<HttpResponse> Perform(const std::string& url, const HttpOptions& options,
                                     Exchange exchange) {
  static const CURLcode kInitialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  char reason[CURL_ERROR_SIZE] = "";
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(
      kInitialized == CURLE_OK ? curl_easy_init() : nullptr, curl_easy_cleanup);
  CURL* const curl = handle.get();
  if (curl == nullptr) return absl::UnavailableError("libcurl could not start");

  const CurlLong head_ms = absl::ToInt64Milliseconds(options.head_timeout);
  const CurlLong stall_s = std::max<int64_t>(1, absl::ToInt64Seconds(options.stall_timeout));
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "shoal");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, head_ms);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, OnHeader);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  SetSecurity(curl, url, options);
  if (exchange.sink == nullptr) {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, head_ms);
  } else {
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, kStalledBytesPerSecond);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_s);
    if (exchange.offset > 0) {
      curl_easy_setopt(curl, CURLOPT_RANGE, absl::StrCat(exchange.offset, "-").c_str());
    }
  }

  const CURLcode result = curl_easy_perform(curl);
  if (!exchange.sink_status.ok()) return exchange.sink_status;
  if (result == CURLE_OK || exchange.stopped) return std::move(exchange.response);
  const bool untrusted =
      result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
  return absl::UnavailableError(
      absl::StrCat(Printable(reason[0] != '\0' ? reason : curl_easy_strerror(result)),
                   untrusted ? " (SSL_CERT_FILE names the certificates to trust)" : ""));
}

constexpr absl::Duration kLongestOwnPause = absl::Seconds(8);
constexpr absl::Duration kLongestRequestedPause = absl::Minutes(10);

std::optional<absl::Duration> WholeSeconds(std::string_view text) {
  uint32_t seconds;
  if (!absl::SimpleAtoi(text, &seconds)) return std::nullopt;
  return absl::Seconds(seconds);
}

}  // namespace

std::string HttpResponse::Header(std::string_view name) const {
  const auto header = headers.find(name);
  return header == headers.end() ? "" : header->second;
}

absl::StatusOr<HttpResponse> HttpHead(const std::string& url, std::string_view final_header,
                                      const HttpOptions& options) {
  return Perform(url, options, {.final_header = final_header});
}

absl::StatusOr<HttpResponse> HttpGet(const std::string& url, int64_t offset, const BodySink& sink,
                                     const HttpOptions& options) {
  return Perform(url, options, {.sink = &sink, .offset = offset});
}

std::string UrlEscape(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, std::string(text).c_str(), static_cast<int>(text.size())),
      curl_free);
  return std::string(absl::NullSafeStringView(escaped.get()));
}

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
