#include "ps/table/bucket_changes.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

namespace shoal::ps {
namespace {

using Record = std::pair<int64_t, const std::byte*>;

// Rows and candidates both end with their last step if their table expires.
bool HasExpired(const RowSection& section, int64_t index, const TableSpec& table, int64_t version) {
  if (!table.expires()) return false;
  int32_t last_step = 0;
  std::memcpy(&last_step, section.record(index + 1) - sizeof(last_step), sizeof(last_step));
  return version - last_step >= table.expire_after_steps;
}

// The ids in `admitted` lose their record of `base`.
std::vector<Record> MergeSection(const RowSection& base, const RowSection& changes,
                                 absl::Span<const int64_t> admitted, const TableSpec& table,
                                 int64_t version) {
  std::vector<Record> merged;
  merged.reserve(base.size() + changes.size());
  for (int64_t old = 0, changed = 0; old < base.size() || changed < changes.size();) {
    if (changed < changes.size() && (old == base.size() || changes.ids[changed] <= base.ids[old])) {
      if (old < base.size() && changes.ids[changed] == base.ids[old]) ++old;
      merged.emplace_back(changes.ids[changed], changes.record(changed));
      ++changed;
      continue;
    }
    if (!HasExpired(base, old, table, version) &&
        !std::ranges::binary_search(admitted, base.ids[old])) {
      merged.emplace_back(base.ids[old], base.record(old));
    }
    ++old;
  }
  return merged;
}

}  // namespace

Payload WithChanges(const RowBlock& base, const RowBlock& changes,
                    absl::Span<const TableSpec> tables, int64_t version) {
  std::vector<std::vector<Record>> merged;
  RowForm form;
  std::vector<int64_t> counts;
  for (size_t number = 0; number < base.sections().size(); ++number) {
    const size_t table = number % tables.size();
    const bool has_candidates = number >= tables.size();
    merged.push_back(
        MergeSection(base.sections()[number], changes.sections()[number],
                     has_candidates ? changes.sections()[table].ids : absl::Span<const int64_t>(),
                     tables[table], version));
    form.push_back(base.sections()[number].record_bytes);
    counts.push_back(std::ssize(merged.back()));
  }
  const RowBlockWriter writer(form, counts);
  for (size_t number = 0; const WritableRowSection& section : writer.sections()) {
    for (int64_t i = 0; const auto& [id, record] : merged[number++]) {
      section.ids[i] = id;
      std::memcpy(section.record(i++), record, section.record_bytes);
    }
  }
  return writer.Finish();
}

}  // namespace shoal::ps
