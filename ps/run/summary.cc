#include "ps/run/summary.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "common/base/json_depth.h"
#include "common/protocol/limits.h"

namespace shoal::ps {
namespace {

constexpr std::array<std::string_view, 4> kCauseNames = {"plan", "patience", "script", "command"};

}  // namespace

std::string_view CauseName(Ending::Cause cause) { return kCauseNames[static_cast<int>(cause)]; }

std::optional<FinishedRun> ParseSummary(std::string_view json) {
  const nlohmann::ordered_json summary = ParseOrderedJson(json);
  const auto count = [&summary](const char* key) {
    const auto found = summary.find(key);
    return found != summary.end() && found->is_number_integer() ? found->get<int64_t>() : -1;
  };
  const int64_t steps = count("steps");
  const int64_t skipped = count("skipped_steps");
  if (!IsStepCount(steps) || !IsStepCount(skipped)) return std::nullopt;
  const nlohmann::ordered_json name = summary.value("ended_by", nlohmann::ordered_json("plan"));
  if (!name.is_string()) return std::nullopt;
  const auto* cause = std::ranges::find(kCauseNames, name.get<std::string>());
  if (cause == kCauseNames.end()) return std::nullopt;
  return FinishedRun{{static_cast<Ending::Cause>(cause - kCauseNames.begin()), steps + skipped},
                     std::max<int64_t>(0, count("best_step"))};
}

}  // namespace shoal::ps
