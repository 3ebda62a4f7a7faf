#include "ps/coordinator/table_compatibility.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace shoal::ps {
namespace {

template <typename Named>
bool HasName(const std::vector<Named>& list, const std::string& name) {
  return std::ranges::count(list, name, &Named::name) > 0;
}

std::string DescribeTable(const TableSpec& table, std::string_view fault) {
  return absl::StrCat("table ", table.name, ", which ", fault);
}

template <typename Value>
std::string HasOther(std::string_view setting, const Value& found, const Value& expected) {
  return absl::StrCat("has ", setting, " ", found, " rather than ", expected);
}

std::string OrNone(const std::optional<int64_t>& number) {
  return number ? absl::StrCat(*number) : "None";
}

// Names each setting as a script does.
std::string TableFault(const TableSpec& expected, const TableSpec& found) {
  if (found.name != expected.name) return "comes in another place";
  if (found.rows != expected.rows) {
    return HasOther("num_embeddings", OrNone(found.rows), OrNone(expected.rows));
  }
  if (found.width != expected.width) return HasOther("embedding_dim", found.width, expected.width);
  if (found.padding_id != expected.padding_id) {
    return HasOther("padding_idx", OrNone(found.padding_id), OrNone(expected.padding_id));
  }
  if (found.init_std != expected.init_std) {
    return HasOther("init_std", found.init_std, expected.init_std);
  }
  if (found.min_count != expected.min_count) {
    return HasOther("min_count", found.min_count, expected.min_count);
  }
  if (found.expire_after_steps != expected.expire_after_steps) {
    return HasOther("expire_after_steps", found.expire_after_steps, expected.expire_after_steps);
  }
  if (found.frozen != expected.frozen) return found.frozen ? "is frozen" : "is not frozen";
  return "is tied otherwise";
}

std::optional<std::string> FirstOfOtherKind(const ParameterList& expected,
                                            const ParameterList& found) {
  constexpr std::string_view kRule =
      " (shoal.Embedding, shoal.EmbeddingBag and sparse=True make a table)";
  for (const TableSpec& table : expected.tables()) {
    if (HasName(found.tensors(), table.name)) {
      return DescribeTable(table, absl::StrCat("is a dense tensor instead", kRule));
    }
  }
  for (const TableSpec& table : found.tables()) {
    if (HasName(expected.tensors(), table.name)) {
      return absl::StrCat("tensor ", table.name, ", which is a table instead", kRule);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> FirstTableDifference(const ParameterList& expected,
                                                const ParameterList& found) {
  if (std::optional<std::string> kind = FirstOfOtherKind(expected, found)) return kind;
  const auto [ours, theirs] = std::ranges::mismatch(expected.tables(), found.tables());
  const bool ours_left = ours != expected.tables().end();
  const bool theirs_left = theirs != found.tables().end();
  if (ours_left && (!theirs_left || !HasName(found.tables(), ours->name))) {
    return DescribeTable(*ours, "is missing");
  }
  if (theirs_left) {
    const bool is_new = !ours_left || !HasName(expected.tables(), theirs->name);
    return is_new ? DescribeTable(*theirs, "is new")
                  : DescribeTable(*ours, TableFault(*ours, *theirs));
  }
  if (found.buckets() == expected.buckets()) return std::nullopt;
  return absl::StrCat("its tables, which have ", Counted(found.buckets(), "bucket"),
                      " rather than ", expected.buckets());
}

}  // namespace shoal::ps
