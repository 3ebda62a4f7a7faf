#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "tools/cli/bench/measurement.h"

namespace shoal::bench {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMaxFileBytes = int64_t{4} << 30;  // A long trace is the largest.

// Calls `read` with the file's bytes. `read` may throw what the JSON library does.
template <typename Reader>
absl::Status Read(const std::string& path, const Reader& read) {
  const absl::StatusOr<std::string> file = ReadFile(path, kMaxFileBytes);
  if (!file.ok()) return absl::DataLossError(file.status().message());
  try {
    read(std::string_view(*file));
  } catch (const Json::exception& error) {
    return absl::DataLossError(absl::StrCat(path, ": ", error.what()));
  }
  return absl::OkStatus();
}

std::vector<AppliedStep> ParseSteps(std::string_view text) {
  std::vector<AppliedStep> steps;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    const Json step = Json::parse(line);
    steps.push_back({step.at("step"), step.at("samples"), step.at("workers"), step.at("time")});
  }
  return steps;
}

Span SpanOf(const Json& event) {
  const Json& counts = event.at("args");
  const double begin_us = event.at("ts");
  return {.name = event.at("name"),
          .process = event.at("pid"),
          .track = event.at("tid"),
          .begin = begin_us / 1e6,
          .end = (begin_us + event.at("dur").get<double>()) / 1e6,
          .step = counts.at("step"),
          .samples = counts.value("samples", 0.0),
          .tokens = counts.value("tokens", 0.0),
          .flops = counts.value("flops", 0.0)};
}

// Drops each event once it has been read: a trace has one for every chunk of every push.
std::vector<Span> ParseSpans(std::string_view text) {
  constexpr int kEventDepth = 2;
  std::vector<Span> spans;
  const Json rest = Json::parse(text, [&](int depth, Json::parse_event_t what, const Json& event) {
    if (depth != kEventDepth || what != Json::parse_event_t::object_end) return true;
    if (event.at("ph") == "X" && event.at("name") != "sum") spans.push_back(SpanOf(event));
    return false;
  });
  return spans;
}

}  // namespace

absl::StatusOr<Measurement> MeasureRun(const std::string& run_dir, int64_t warm_up) {
  std::vector<AppliedStep> steps;
  std::vector<Span> spans;
  RETURN_IF_ERROR(
      Read(run_dir + "/metrics.jsonl", [&](std::string_view text) { steps = ParseSteps(text); }));
  RETURN_IF_ERROR(
      Read(run_dir + "/trace.json", [&](std::string_view text) { spans = ParseSpans(text); }));
  ASSIGN_OR_RETURN(Measurement result, Measure(steps, spans, warm_up));
  RETURN_IF_ERROR(Read(run_dir + "/summary.json", [&](std::string_view text) {
    const Json summary = Json::parse(text);
    summary.at("parameters").get_to(result.parameters);
    summary.at("hardware").at("devices").get_to(result.devices);
  }));
  return result;
}

}  // namespace shoal::bench
