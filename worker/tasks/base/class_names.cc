#include "worker/tasks/base/class_names.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/utf8.h"
#include "worker/io/labels/classes.h"
#include "worker/io/labels/spelling.h"

namespace shoal {
namespace {

using Names = std::vector<std::string>;

constexpr std::string_view kPlaceholder = "LABEL_";

bool AreUnnamed(const Names& names) { return names == PlaceholderNames(std::ssize(names)); }

// `by_id` is a list, or an object whose keys are numbers.
Names NamesById(const Json& by_id) {
  Names names;
  for (size_t id = 0; id < by_id.size(); ++id) {
    const Json& name = by_id.is_array() ? by_id[id] : Member(by_id, absl::StrCat(id));
    if (!name.is_string() && !name.is_number()) return {};
    names.push_back(name.is_string() ? name.get<std::string>() : name.dump());
  }
  return names;
}

Names NamesOfIds(const Json& by_name) {
  if (!by_name.is_object()) return {};
  Json by_id = Json::object();
  for (const auto& [name, id] : by_name.items()) {
    by_id[id.is_string() ? id.get<std::string>() : id.dump()] = name;
  }
  return NamesById(by_id);
}

// Maps each of `ours` to the row of `stored` with the same key. There is a result only if
// that pairs off all the names of both.
template <typename Key>
std::optional<std::vector<int32_t>> PairOff(const Names& stored, const Names& ours,
                                            const Key& key) {
  if (stored.size() != ours.size()) return std::nullopt;
  std::map<std::string, int32_t> unpaired;
  for (int32_t row = 0; row < std::ssize(stored); ++row) unpaired.emplace(key(stored[row]), row);
  std::vector<int32_t> rows;
  rows.reserve(ours.size());
  for (const std::string& name : ours) {
    const auto match = unpaired.extract(key(name));
    if (match.empty()) return std::nullopt;
    rows.push_back(match.mapped());
  }
  return rows;
}

std::string ExactKey(std::string_view name) { return std::string(Trimmed(name)); }
std::string LooseKey(std::string_view name) { return LooseLabelKey(Trimmed(name)); }
std::string RowNumber(std::string_view name) {
  return absl::StrCat(WholeNumber(absl::StripPrefix(name, kPlaceholder)).value_or(-1));
}

}  // namespace

Names PlaceholderNames(int64_t count) {
  Names names(count);
  for (size_t id = 0; id < names.size(); ++id) names[id] = absl::StrCat(kPlaceholder, id);
  return names;
}

Names ClassNamesIn(const Json& fields) {
  const Json& by_id = Member(fields, "id2label");
  const Json& count = Member(fields, "num_labels");
  if (by_id.empty() && count.is_number_unsigned() &&
      count.get<uint64_t>() <= Classes::kMaxClasses) {
    return PlaceholderNames(count.get<int64_t>());
  }
  return NamesById(by_id);
}

Names HeadNamesIn(const Json& fields) {
  Names names = ClassNamesIn(fields);
  if (!AreUnnamed(names)) return names;
  // timm has kept its names in three places; `labels` is that of its flat configs.
  for (const Names& others :
       {NamesById(Member(fields, "label_names")),
        NamesById(Member(Member(fields, "pretrained_cfg"), "label_names")),
        NamesById(Member(fields, "labels")), NamesOfIds(Member(fields, "label2id"))}) {
    const bool distinct = std::set(others.begin(), others.end()).size() == others.size();
    if (!AreUnnamed(others) && distinct && (names.empty() || names.size() == others.size())) {
      return others;
    }
  }
  return names;
}

HeadReuse MatchClasses(const Names& stored, const Names& ours, bool order_is_given) {
  std::optional<std::vector<int32_t>> rows;
  if (AreUnnamed(stored)) {
    rows = PairOff(PlaceholderNames(std::ssize(ours)), ours, RowNumber);
    if (!rows && order_is_given) return {};
    if (!rows) {
      return {.why_new =
                  "the stored head does not name its classes; to keep it, list them in its order "
                  "in data.labels"};
    }
  } else {
    rows = PairOff(stored, ours, ExactKey);
    if (!rows) rows = PairOff(stored, ours, LooseKey);
    if (!rows) return {.why_new = "the stored head is for other classes: " + Listed(stored, 5)};
  }
  if (std::ranges::is_sorted(*rows)) return {};
  return {.rows = *std::move(rows)};
}

}  // namespace shoal
