#include "common/config/file/earlier_release.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace shoal {
namespace {

constexpr std::string_view kMark = "(release 0.2.0)";  // No key has this name.
constexpr std::string_view kComment = "# This run began under Shoal 0.2.0";
constexpr std::string_view kFloorClause = ", so its cosine schedule ignores an lr_end of ";

}  // namespace

void MarkAsBegunUnderEarlierRelease(Config& config, std::string_view ignored_floor) {
  config.origins[std::string(kMark)] = ignored_floor;
}

bool BeganUnderEarlierRelease(const Config& config) { return config.origins.contains(kMark); }

std::string_view IgnoredFloor(const Config& config) {
  const auto mark = config.origins.find(kMark);
  return mark == config.origins.end() ? std::string_view() : mark->second;
}

std::string EarlierReleaseComment(const Config& config) {
  if (!BeganUnderEarlierRelease(config)) return "";
  const std::string_view floor = IgnoredFloor(config);
  return absl::StrCat(kComment, floor.empty() ? "" : kFloorClause, floor, "\n");
}

void ReadEarlierReleaseComment(std::string_view yaml, Config& config) {
  const size_t start = yaml.find(absl::StrCat("\n", kComment));
  if (start == std::string_view::npos) return;
  const std::string_view rest = yaml.substr(start + 1 + kComment.size());
  MarkAsBegunUnderEarlierRelease(config,
                                 absl::StripPrefix(rest.substr(0, rest.find('\n')), kFloorClause));
}

}  // namespace shoal
