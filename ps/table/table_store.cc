#include "ps/table/table_store.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "absl/base/prefetch.h"
#include "common/base/process/parallel_for.h"
#include "common/protocol/limits.h"
#include "common/tables/row_forms.h"

namespace shoal::ps {
namespace {

constexpr int kMostGroups = 32;
constexpr size_t kIdsPerReadTask = 4096;
constexpr size_t kPrefetchDistance = 8;
// Visiting a record in a sweep is about this much work, in the measure of TableStoreSpec::Work.
constexpr int64_t kWorkPerSweptRecord = 32;
// A sum's memory is freed if it is more than this, and several times what recent steps needed.
constexpr int64_t kAlwaysKeptSumBytes = 8 << 20;
constexpr int64_t kMostKeptSumBytesPerWork = 32;

void CopyRecords(absl::Span<const RecordRef> refs, const WritableRowSection& section) {
  for (size_t i = 0; i < refs.size(); ++i) {
    if (i + kPrefetchDistance < refs.size()) {
      const std::byte* const coming = refs[i + kPrefetchDistance].record;
      absl::PrefetchToLocalCache(coming);
      absl::PrefetchToLocalCache(coming + section.record_bytes / 2);
      absl::PrefetchToLocalCache(coming + section.record_bytes - 1);
    }
    section.ids[i] = refs[i].id;
    std::memcpy(section.record(static_cast<int64_t>(i)), refs[i].record, section.record_bytes);
  }
}

}  // namespace

TableStore::TableStore(TableStoreSpec spec, const Placement& placement)
    : spec_(std::move(spec)),
      share_(placement.buckets, placement.first_bucket, placement.shards,
             std::min(spec_.threads, kMostGroups)),
      fixed_point_(placement.fixed_point),
      version_(placement.version),
      state_form_(StateForm(spec_.tables, spec_.optimizer)) {
  for (size_t table = 0; table < spec_.tables.size(); ++table) {
    tables_.emplace_back(spec_.tables[table], spec_.seed, state_form_[table], share_, version_,
                         memory_);
  }
  for (StoredTable& table : tables_) sections_.push_back(&table.rows());
  for (StoredTable& table : tables_) sections_.push_back(&table.candidates());
}

bool TableStore::trains() const { return !std::ranges::all_of(spec_.tables, &TableSpec::frozen); }

std::optional<RowBlock> TableStore::Parse(int bucket, const Payload& payload,
                                          const RowForm& form) const {
  return ParseBucket(payload, form, spec_.tables, share_.BucketAt(bucket), share_.all_buckets());
}

bool TableStore::FillWithInitialRows(int bucket, const Payload& rows) {
  const std::optional<RowBlock> block = Parse(bucket, rows, WeightsForm(spec_.tables));
  if (block) Fill(bucket, *block);
  return block.has_value();
}

bool TableStore::FillWithState(int bucket, const Payload& state) {
  const std::optional<RowBlock> block = Parse(bucket, state, state_form_);
  if (!block || !HasPossibleRecords(*block, spec_.tables, version_)) return false;
  Fill(bucket, *block);
  return true;
}

void TableStore::Fill(int bucket, const RowBlock& block) {
  const std::vector<RowSection>& saved = block.sections();
  const auto work = static_cast<int64_t>(block.payload().size());
  ParallelFor(std::ssize(saved), spec_.ThreadsFor(work),
              [&](int section) { sections_[section]->Fill(bucket, saved[section]); });
  ++filled_buckets_;
}

std::optional<Payload> TableStore::ReadRows(const Payload& ids) const {
  const std::optional<RowBlock> request = RowBlock::Parse(ids, IdsForm(spec_.tables));
  if (!request) return std::nullopt;
  struct Task {
    const StoredTable* table;
    absl::Span<const int64_t> ids;
    int64_t first_value;
  };
  std::vector<Task> tasks;
  int64_t values = 0;
  int64_t work = 0;
  for (size_t table = 0; table < tables_.size(); ++table) {
    const absl::Span<const int64_t> all = request->sections()[table].ids;
    work += spec_.Work(table, std::ssize(all));
    for (size_t first = 0; first < all.size(); first += kIdsPerReadTask) {
      tasks.push_back({&tables_[table], all.subspan(first, kIdsPerReadTask), values});
      values += std::ssize(tasks.back().ids) * spec_.tables[table].width;
    }
  }
  if (values > kMaxRowsBytes / int64_t{sizeof(float)}) return std::nullopt;

  const std::shared_ptr<int64_t[]> buffer = buffers_.Take(values * int64_t{sizeof(float)});
  auto* const answer = reinterpret_cast<float*>(buffer.get());
  std::atomic<bool> valid = true;
  ParallelFor(std::ssize(tasks), spec_.ThreadsFor(work), [&](int number) {
    const Task& task = tasks[number];
    if (valid && !task.table->Read(task.ids, answer + task.first_value)) valid = false;
  });
  if (!valid) return std::nullopt;
  return Payload(buffer, absl::MakeConstSpan(answer, values));
}

Payload TableStore::ReadWeights(int bucket) const {
  return Write(bucket, version_, WeightsForm(spec_.tables), /*only_changed=*/false);
}

Payload TableStore::ReadState(int bucket, int64_t version, int64_t base_step) const {
  return Write(bucket, version, state_form_, base_step != 0 && base_step == changes_known_since_);
}

Payload TableStore::Write(int bucket, int64_t version, const RowForm& form,
                          bool only_changed) const {
  int64_t work = 0;
  for (size_t table = 0; table < tables_.size(); ++table) {
    const TableSection& rows = *sections_[table];
    work += spec_.Work(table, only_changed ? rows.ChangedIn(bucket) : rows.SizeOf(bucket));
  }
  std::vector<std::vector<RecordRef>> lists(form.size());
  ParallelFor(std::ssize(form), spec_.ThreadsFor(work), [&](int number) {
    const TableSection& section = *sections_[number];
    lists[number] =
        only_changed ? section.ListChanged(bucket, version) : section.List(bucket, version);
  });
  std::vector<int64_t> counts(form.size());
  std::ranges::transform(lists, counts.begin(), std::ranges::ssize);
  const RowBlockWriter writer = buffers_.NewBlock(form, counts);
  ParallelFor(std::ssize(form), spec_.ThreadsFor(work),
              [&](int section) { CopyRecords(lists[section], writer.sections()[section]); });
  return writer.Finish();
}

void TableStore::Add(int64_t step, const CheckedRows& rows, bool last) {
  std::unique_ptr<StepRows>& sum = sums_[step];
  if (sum == nullptr && spare_sums_.empty()) {
    sum = std::make_unique<StepRows>(spec_, share_.groups(), fixed_point_);
  } else if (sum == nullptr) {
    sum = std::move(spare_sums_.back());
    spare_sums_.pop_back();
    sum->Clear();
  }
  sum->Add(rows, last);
}

void TableStore::Commit(const RowPlan& plan) {
  auto entry = sums_.extract(version_ + 1);
  if (entry.empty()) return EndStep(nullptr);
  const StepRows& sum = *entry.mapped();
  ParallelFor(std::ssize(sum.parts()), spec_.ThreadsFor(sum.Work()), [&](int part) {
    const int table = part / share_.groups();
    tables_[table].Apply(sum.parts()[part], plan[table]);
  });
  EndStep(&sum);
  KeepForReuse(std::move(entry.mapped()));
}

void TableStore::EndStep(const StepRows* sum) {
  ++version_;
  buffers_.EndStep();
  std::vector<std::pair<TableSection*, int>> sweeps;
  int64_t work = 0;
  for (size_t index = 0; TableSection* section : sections_) {
    const size_t table = index++ % tables_.size();
    for (const int bucket : section->EndStep(sum == nullptr ? 0 : sum->RowsOf(table))) {
      sweeps.emplace_back(section, bucket);
      work += kWorkPerSweptRecord * section->SizeOf(bucket);
    }
  }
  ParallelFor(std::ssize(sweeps), spec_.ThreadsFor(work),
              [&](int number) { sweeps[number].first->Sweep(sweeps[number].second); });
  // A checkpoint of the changes may be under way during a hold.
  if (changes_memory_ && !hold_memory_ && HasMostlyChanged()) EndNotingChanges();
}

void TableStore::BeginNotingChanges() {
  EndNotingChanges();
  changes_memory_.emplace();
  for (TableSection* section : sections_) section->BeginNotingChanges(*changes_memory_);
  changes_known_since_ = version_;
}

void TableStore::EndNotingChanges() {
  for (TableSection* section : sections_) section->EndNotingChanges();
  changes_memory_.reset();
  changes_known_since_ = 0;
}

bool TableStore::HasMostlyChanged() const {
  int64_t changed_bytes = 0;
  int64_t stored_bytes = 0;
  for (const TableSection* section : sections_) {
    const int64_t bytes = section->record_bytes() + int64_t{sizeof(int64_t)};
    changed_bytes += section->changed() * bytes;
    stored_bytes += section->size() * bytes;
  }
  return 2 * changed_bytes > stored_bytes;
}

void TableStore::KeepForReuse(std::unique_ptr<StepRows> sum) {
  recent_work_ = std::max(sum->Work(), recent_work_ - recent_work_ / 4);
  if (sum->bytes() > kAlwaysKeptSumBytes + kMostKeptSumBytesPerWork * recent_work_) return;
  spare_sums_.push_back(std::move(sum));
}

void TableStore::BeginHold() {
  ReleaseHeld(buckets());
  hold_memory_.emplace();
  for (TableSection* section : sections_) section->BeginHold(*hold_memory_);
}

void TableStore::ReleaseHeld(int end) {
  if (!hold_memory_) return;
  if (end < buckets()) {
    for (TableSection* section : sections_) section->ReleaseHeld(end);
    return;
  }
  for (TableSection* section : sections_) section->EndHold();
  hold_memory_.reset();
}

std::vector<TableUsage> TableStore::Usage() const {
  std::vector<TableUsage> usage(tables_.size());
  for (size_t table = 0; table < usage.size(); ++table) {
    const TableSection& rows = *sections_[table];
    const TableSection& candidates = *sections_[usage.size() + table];
    usage[table] = {rows.size(), candidates.size(), rows.bytes() + candidates.bytes()};
  }
  return usage;
}

TableMemory TableStore::Memory() const {
  TableMemory memory{.buckets = buckets(), .filled_buckets = filled_buckets_};
  for (const TableSection* section : sections_) {
    memory.stored_bytes += section->bytes();
    memory.held_bytes += section->held_bytes();
  }
  for (const auto& [step, sum] : sums_) memory.sum_bytes += sum == nullptr ? 0 : sum->bytes();
  for (const std::unique_ptr<StepRows>& sum : spare_sums_) memory.sum_bytes += sum->bytes();
  return memory;
}

}  // namespace shoal::ps
