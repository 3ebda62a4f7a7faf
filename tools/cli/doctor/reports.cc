#include "tools/cli/doctor/reports.h"

#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tools/cli/doctor/case_processes.h"

namespace shoal::cli {
namespace {

using Json = nlohmann::ordered_json;

// Sums up one check, whose cases are the objects of `results`.
Json CheckOf(const std::string& name, const Json& results) {
  std::vector<std::string> lines;
  for (const Json& result : results) {
    if (result["passed"].get<bool>()) continue;
    const auto title = result["name"].get<std::string>();
    const auto failure = result["detail"].get<std::string>();
    lines.push_back(absl::StrContains(failure, title) ? failure
                                                      : absl::StrCat(title, ": ", failure));
  }
  const bool passed = lines.empty();
  const std::string count = Counted(static_cast<int64_t>(results.size()), "case");
  lines.push_back(passed ? count
                         : absl::StrCat(results.size() - lines.size(), " of ", count, " passed"));
  return {{"name", name},
          {"passed", passed},
          {"detail", absl::StrJoin(lines, "\n")},
          {"cases", results}};
}

void PrintCheck(const Json& check) {
  const auto name = check["name"].get<std::string>();
  const auto detail = check["detail"].get<std::string>();
  std::cout << (check["passed"].get<bool>()
                    ? absl::StrCat("passed: ", name, " (", detail, ")")
                    : absl::StrCat("FAILED: ", name,
                                   absl::StrReplaceAll("\n" + detail, {{"\n", "\n  "}})))
            << "\n"
            << std::flush;
}

Json ToJson(const benchmark::Timing& timing) {
  if (!timing.status.ok()) return {{"name", timing.name}, {"failure", timing.status.message()}};
  return {{"name", timing.name},
          {"seconds", timing.seconds},
          {"bytes_per_second", timing.bytes / timing.seconds},
          {"flops_per_second", timing.flops > 0 ? Json(timing.flops / timing.seconds) : Json()}};
}

void PrintTiming(const benchmark::Timing& timing) {
  std::cout << absl::StreamFormat("%-52s ", timing.name);
  if (timing.status.ok()) {
    std::cout << absl::StreamFormat("%9.1f us %7.0f GB/s", timing.seconds * 1e6,
                                    timing.bytes / timing.seconds / 1e9);
    if (timing.flops > 0) {
      std::cout << absl::StreamFormat(" %7.1f TFLOP/s", timing.flops / timing.seconds / 1e12);
    }
  } else {
    std::cout << "FAILED: " << timing.status.message();
  }
  std::cout << "\n" << std::flush;
}

absl::Status Conclusion(int failed, std::string_view noun) {
  return failed == 0 ? absl::OkStatus() : absl::InternalError(Counted(failed, noun) + " failed");
}

}  // namespace

absl::Status ReportChecks(const std::vector<DoctorCase>& cases,
                          const std::vector<std::string>& command, absl::Duration timeout,
                          bool prints, Json& json) {
  int failed = 0;
  Json results = Json::array();
  const auto report = [&](size_t index, const std::string& failure) {
    const DoctorCase& done = cases[index];
    results.push_back({{"name", done.name}, {"passed", failure.empty()}, {"detail", failure}});
    if (index + 1 < cases.size() && cases[index + 1].check == done.check) return;
    const Json& check = json["checks"].emplace_back(CheckOf(done.check, results));
    results.clear();
    failed += check["passed"].get<bool>() ? 0 : 1;
    if (prints) PrintCheck(check);
  };
  RETURN_IF_ERROR(RunInChildren(cases, command, timeout, report));
  return Conclusion(failed, "check");
}

absl::Status ReportTimings(const benchmark::Settings& settings, bool prints, Json& json) {
  Json& report = json["benchmark"] = {{"gpu", settings.ordinal},
                                      {"precision", NameOf(settings.precision)},
                                      {"emulated", settings.small},
                                      {"timings", Json::array()}};
  if (prints) {
    std::cout << "One call on cuda:" << settings.ordinal << " in " << NameOf(settings.precision)
              << (settings.small ? ", which is emulated: the sizes are small and the times mean "
                                   "nothing\n"
                                 : ":\n");
  }
  int failed = 0;
  benchmark::TimeKernels(settings, [&](const benchmark::Timing& timing) {
    failed += timing.status.ok() ? 0 : 1;
    report["timings"].push_back(ToJson(timing));
    if (prints) PrintTiming(timing);
  });
  return Conclusion(failed, "operation");
}

}  // namespace shoal::cli
