#include "ps/table/test_support.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/optimizer/row_kernels.h"
#include "common/tables/buckets.h"
#include "common/tables/initial_rows.h"
#include "common/tables/row_forms.h"

namespace shoal::ps {

Payload BlockOf(const RowForm& form, const std::vector<SectionEntries>& sections) {
  std::vector<int64_t> counts(form.size());
  std::ranges::transform(sections, counts.begin(), std::ranges::ssize);
  const RowBlockWriter writer(form, counts);
  for (size_t section = 0; section < sections.size(); ++section) {
    for (int64_t i = 0; const auto& [id, record] : sections[section]) {
      writer.sections()[section].ids[i] = id;
      std::memcpy(writer.sections()[section].record(i++), record.data(), form[section]);
    }
  }
  return writer.Finish();
}

PlainTables::PlainTables(TableStoreSpec spec, int buckets)
    : spec_(std::move(spec)), buckets_(buckets), entries_(spec_.tables.size()) {}

void PlainTables::SetInitialRow(size_t table, int64_t id, std::vector<float> weights) {
  weights.resize(weights.size() + OptimizerFloats(spec_.tables[table], spec_.optimizer));
  entries_[table][id].floats = std::move(weights);
}

void PlainTables::Commit(const StepSum& sum, const RowPlan& plan) {
  ++version_;
  for (size_t index = 0; index < entries_.size(); ++index) {
    const TableSpec& table = spec_.tables[index];
    for (const auto& [id, gradient] : sum[index]) {
      if (std::holds_alternative<NoUpdate>(plan[index].rule)) break;
      Entry& entry = entries_[index][id];
      entry.last_step = table.expires() ? static_cast<int32_t>(version_) : 0;
      if (entry.floats.empty()) {
        entry.count += static_cast<int32_t>(gradient.count);
        if (entry.count < table.min_count) continue;
        SetInitialRow(index, id, Read(index, id));
      }
      UpdateRows(plan[index], table.width, {gradient.values.data()}, {entry.floats.data()});
    }
    std::erase_if(entries_[index], [&](const auto& entry) {
      return table.expires() && version_ - entry.second.last_step >= table.expire_after_steps;
    });
  }
}

std::vector<float> PlainTables::Read(size_t table, int64_t id) const {
  std::vector<float> weights(spec_.tables[table].width);
  const auto entry = entries_[table].find(id);
  if (entry == entries_[table].end() || entry->second.floats.empty()) {
    InitialRows(spec_.seed, spec_.tables[table]).Write(id, weights.data());
  } else {
    std::copy_n(entry->second.floats.begin(), weights.size(), weights.begin());
  }
  return weights;
}

Payload PlainTables::Weights(int bucket) const {
  std::vector<SectionEntries> sections(entries_.size());
  for (size_t table = 0; table < entries_.size(); ++table) {
    for (const auto& [id, entry] : entries_[table]) {
      if (entry.floats.empty() || BucketOf(id, buckets_) != bucket) continue;
      sections[table].emplace_back(id, RecordOf(Read(table, id)));
    }
  }
  return BlockOf(WeightsForm(spec_.tables), sections);
}

Payload PlainTables::State(int bucket) const {
  std::vector<SectionEntries> sections(2 * entries_.size());
  for (size_t table = 0; table < entries_.size(); ++table) {
    for (const auto& [id, entry] : entries_[table]) {
      if (BucketOf(id, buckets_) != bucket) continue;
      if (entry.floats.empty()) {
        sections[entries_.size() + table].emplace_back(
            id, RecordOf<int32_t>({entry.count, entry.last_step}));
      } else {
        // BlockOf leaves the last step out where the form has none.
        sections[table].emplace_back(id,
                                     RecordOf(entry.floats) + RecordOf<int32_t>({entry.last_step}));
      }
    }
  }
  return BlockOf(StateForm(spec_.tables, spec_.optimizer), sections);
}

TableUsage PlainTables::Usage(size_t table) const {
  TableUsage usage;
  for (const auto& [id, entry] : entries_[table]) {
    ++(entry.floats.empty() ? usage.candidates : usage.rows);
  }
  return usage;
}

}  // namespace shoal::ps
