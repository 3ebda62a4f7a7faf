#include "worker/tasks/tagging/entities.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "worker/io/files/utf8.h"

namespace shoal::tagging {
namespace {

bool IsOneOf(char role, std::string_view roles) { return absl::StrContains(roles, role); }

bool IsOutside(char role) { return IsOneOf(role, "O."); }

std::string_view TypeOf(std::string_view tag) {
  PopCodePoint(tag);
  if (const size_t hyphen = tag.find('-'); hyphen != std::string_view::npos) {
    tag.remove_prefix(hyphen + 1);
  }
  return tag.empty() ? "_" : tag;
}

bool HasPrefix(std::string_view tag) {
  return tag.size() > 1 && IsOneOf(tag[0], "BIESLUM") && IsOneOf(tag[1], "-_");
}

bool IsBareRole(std::string_view tag) { return tag.size() == 1 && IsOneOf(tag[0], "BIESLUMO"); }

char RoleOf(std::string_view tag) {
  const size_t other = std::string_view("LUM").find(tag.front());
  const bool translates = other != std::string_view::npos && (HasPrefix(tag) || IsBareRole(tag));
  return translates ? "ESI"[other] : tag.front();
}

}  // namespace

EntityReader::EntityReader(const std::vector<std::string>& tags) {
  const bool have_roles =
      std::ranges::any_of(tags, HasPrefix) || std::ranges::all_of(tags, IsBareRole);
  const char implied_role = std::ranges::count(tags, "O") > 0 ? 'I' : 'S';
  const auto role_and_type = [&](std::string_view tag) {
    return have_roles || tag == "O" ? std::pair(RoleOf(tag), TypeOf(tag))
                                    : std::pair(implied_role, tag);
  };
  std::map<std::string_view, int32_t> indices;
  for (const std::string& tag : tags) {
    const auto [role, type] = role_and_type(tag);
    if (!IsOutside(role) && indices.emplace(type, types_.size()).second) types_.emplace_back(type);
  }
  const auto parse = [&](std::string_view tag) {
    const auto [role, type] = role_and_type(tag);
    const auto index = indices.find(type);
    return Tag{role, index == indices.end() || (!have_roles && role == 'O') ? -1 : index->second};
  };
  tags_.reserve(tags.size());
  for (const std::string& tag : tags) tags_.push_back(parse(tag));
  outside_ = parse("O");
}

std::vector<Entity> EntityReader::Read(absl::Span<const int32_t> labels) const {
  std::vector<Entity> entities;
  Tag previous = outside_;
  int64_t begin = 0;
  for (int64_t at = 0; at <= std::ssize(labels); ++at) {
    const Tag tag = at < std::ssize(labels) ? tags_[labels[at]] : outside_;
    const bool type_changes = tag.type != previous.type;
    if (IsOneOf(previous.role, "ES") ||
        (IsOneOf(previous.role, "BI") && IsOneOf(tag.role, "BSO")) ||
        (type_changes && !IsOutside(previous.role))) {
      entities.push_back({at, begin, previous.type});
    }
    if (IsOneOf(tag.role, "BS") || (IsOneOf(tag.role, "IE") && IsOneOf(previous.role, "ESO")) ||
        (type_changes && !IsOutside(tag.role))) {
      begin = at;
    }
    previous = tag;
  }
  return entities;
}

}  // namespace shoal::tagging
