#include "ps/table/step_rows.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "common/base/process/parallel_for.h"
#include "common/protocol/limits.h"
#include "common/tables/row_forms.h"

namespace shoal::ps {
namespace {

// Checking an id is about this much work, in the measure of TableStoreSpec::Work.
constexpr int64_t kWorkPerCheckedId = 8;

// Sorts a section's rows into `groups`, and returns whether all of them may be added.
bool SortIntoGroups(const RowSection& section, const TableSpec& table, const BucketShare& share,
                    absl::Span<std::vector<PushedRow>> groups) {
  if (section.size() == 0) return true;
  if (table.frozen) return false;
  const size_t even_share = section.ids.size() / groups.size();
  for (std::vector<PushedRow>& group : groups) group.reserve(even_share + even_share / 8 + 16);
  for (int32_t position = 0; position < section.size(); ++position) {
    const int64_t id = section.ids[position];
    const BucketShare::Place place = share.PlaceOf(id);
    if (place.index < 0 || !table.Has(id)) return false;
    if (id != table.padding_id) groups[place.group].push_back({id, place.index, position});
  }
  return true;
}

}  // namespace

std::optional<CheckedRows> CheckedRows::Check(const Payload& payload, bool fixed_point,
                                              const TableStoreSpec& spec,
                                              const BucketShare& share) {
  if (std::cmp_greater(payload.size(), kMaxRowsBytes)) return std::nullopt;
  std::optional<RowBlock> block = RowBlock::Parse(payload, GradientsForm(spec.tables, fixed_point));
  if (!block) return std::nullopt;
  int64_t ids = 0;
  for (const RowSection& section : block->sections()) ids += section.size();
  std::vector<std::vector<PushedRow>> parts(spec.tables.size() * share.groups());
  std::atomic<bool> valid = true;
  ParallelFor(std::ssize(spec.tables), spec.ThreadsFor(ids * kWorkPerCheckedId), [&](int table) {
    const auto groups = absl::MakeSpan(parts).subspan(table * share.groups(), share.groups());
    if (!SortIntoGroups(block->sections()[table], spec.tables[table], share, groups)) valid = false;
  });
  if (!valid) return std::nullopt;
  return CheckedRows{*std::move(block), std::move(parts)};
}

StepRows::StepRows(const TableStoreSpec& spec, int groups, bool fixed_point)
    : spec_(spec), groups_(groups) {
  parts_.reserve(spec.tables.size() * groups);
  for (const TableSpec& table : spec.tables) {
    for (int group = 0; group < groups; ++group) parts_.emplace_back(table, fixed_point, account_);
  }
}

void StepRows::Clear() {
  for (RowSum& part : parts_) part.Clear();
}

void StepRows::Add(const CheckedRows& rows, bool last) {
  const std::vector<RowSection>& sections = rows.block.sections();
  // Completing a row is a small part of the work of adding it.
  int64_t work = last ? Work() / 4 : 0;
  for (size_t table = 0; table < sections.size(); ++table) {
    work += spec_.Work(table, sections[table].size());
  }
  ParallelFor(std::ssize(parts_), spec_.ThreadsFor(work), [&](int part) {
    parts_[part].Add(sections[part / groups_], rows.parts[part]);
    if (last) parts_[part].Complete();
  });
}

int64_t StepRows::RowsOf(size_t table) const {
  int64_t rows = 0;
  for (const RowSum& part : absl::MakeConstSpan(parts_).subspan(table * groups_, groups_)) {
    rows += std::ssize(part.rows());
  }
  return rows;
}

int64_t StepRows::Work() const {
  int64_t work = 0;
  for (size_t table = 0; table < spec_.tables.size(); ++table) {
    work += spec_.Work(table, RowsOf(table));
  }
  return work;
}

ExactSum StepRows::SquaredNorms() const {
  ExactSum norms;
  for (const RowSum& part : parts_) norms += part.squared_norms();
  return norms;
}

Payload StepRows::Write(PayloadBuffers& buffers) const {
  std::vector<int64_t> counts(spec_.tables.size());
  std::vector<int64_t> first_positions(parts_.size());
  for (size_t part = 0; part < parts_.size(); ++part) {
    first_positions[part] = counts[part / groups_];
    counts[part / groups_] += std::ssize(parts_[part].rows());
  }
  const RowBlockWriter writer =
      buffers.NewBlock(GradientsForm(spec_.tables, /*fixed_point=*/false), counts);
  ParallelFor(std::ssize(parts_), spec_.ThreadsFor(Work() / 2), [&](int part) {
    const TableSpec& table = spec_.tables[part / groups_];
    const WritableRowSection& section = writer.sections()[part / groups_];
    const RowSum& sum = parts_[part];
    for (size_t row = 0; row < sum.rows().size(); ++row) {
      const int64_t position = first_positions[part] + static_cast<int64_t>(row);
      section.ids[position] = sum.rows()[row].id;
      auto* const record = reinterpret_cast<float*>(section.record(position));
      std::copy_n(sum.Gradient(row), table.width, record);
      if (table.counts()) record[table.width] = static_cast<float>(sum.rows()[row].count);
    }
  });
  return writer.Finish();
}

}  // namespace shoal::ps
