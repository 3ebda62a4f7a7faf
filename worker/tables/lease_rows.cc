#include "worker/tables/lease_rows.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/tables/buckets.h"
#include "common/tables/row_forms.h"

namespace shoal::worker {
namespace {

// About what RowSlots takes for an id.
constexpr int64_t kSlotBytes = 48;

std::vector<Payload> Finished(const std::vector<RowBlockWriter>& blocks) {
  std::vector<Payload> payloads;
  payloads.reserve(blocks.size());
  for (const RowBlockWriter& block : blocks) payloads.push_back(block.Finish());
  return payloads;
}

}  // namespace

LeaseRows::LeaseRows(absl::Span<const TableSpec> tables, const Options& options)
    : specs_(tables), options_(options) {
  tables_.reserve(tables.size());
  for (const TableSpec& table : tables) tables_.emplace_back(table, options.fixed_point);
}

void LeaseRows::Begin(int shards, float fixed_point_limit) {
  fixed_point_limit_ = fixed_point_limit;
  if (std::exchange(shards_, shards) == shards) return;
  push_blocks_.assign(shards, {});
  shard_of_bucket_.clear();
  for (int number = options_.buckets.begin; number < options_.buckets.end; ++number) {
    shard_of_bucket_.push_back(ChunkLayout::ShardOf(number, shards));
  }
}

void LeaseRows::End() {
  for (size_t index = 0; Table& table : tables_) {
    const TableSpec& spec = specs_[index++];
    if (table.mark.EndLease()) table = Table(spec, options_.fixed_point);
    table.sums.Clear();
    table.kept = 0;
  }
  kept_answers_ = 0;
  kept_spare_bytes_ = 0;
  DropSpareRows();
  EndBatch();
  if (lookup_slots_mark_.EndLease()) lookup_slots_ = std::vector<int32_t>();
  for (ReusedBlock& block : push_blocks_) block.EndLease();
  overflowed_ = false;
}

int LeaseRows::ShardOf(int64_t id) const {
  return shards_ == 1 ? 0 : shard_of_bucket_[BucketOf(id, options_.buckets.size())];
}

SlottedLookup LeaseRows::Slotted(const Lookup& lookup, size_t first_slot) const {
  return {lookup, lookup_slots_.data() + first_slot, tables_[lookup.table].slots.padding_slot(),
          specs_[lookup.table].width};
}

absl::StatusOr<std::vector<int64_t>> LeaseRows::LookUp(absl::Span<const Request> requests,
                                                       bool keep, Pull pull) {
  const size_t slots_before = lookup_slots_.size();
  const absl::Status assigned = AssignSlots(requests);
  const absl::StatusOr<int64_t> bytes = assigned.ok() ? PullNewRows(pull) : assigned;
  lookup_slots_mark_.Note(std::ssize(lookup_slots_));
  for (Table& table : tables_) table.mark.Note(table.slots.size());
  if (!bytes.ok()) {
    for (Table& table : tables_) table.slots.Truncate(table.pulled);
    lookup_slots_.resize(slots_before);
    return bytes.status();
  }
  std::vector<int64_t> handles;
  for (size_t first_slot = slots_before; const auto& [lookup, out] : requests) {
    LookupForward(Slotted(lookup, first_slot), tables_[lookup.table].slots.rows().data(), out);
    if (keep) {
      handles.push_back(first_handle_ + std::ssize(lookups_));
      lookups_.push_back({lookup, first_slot});
    }
    first_slot += lookup.ids.size();
  }
  if (keep) {
    KeepRows();
  } else {
    lookup_slots_.resize(slots_before);
    spare_bytes_ += *bytes;
    if (spare_bytes_ > options_.spare_bytes) DropSpareRows();
  }
  return handles;
}

absl::Status LeaseRows::AssignSlots(absl::Span<const Request> requests) {
  for (const auto& [lookup, out] : requests) {
    RETURN_IF_ERROR(CheckLookup(lookup, specs_[lookup.table]));
    const size_t first_slot = lookup_slots_.size();
    lookup_slots_.resize(first_slot + lookup.ids.size());
    RETURN_IF_ERROR(
        tables_[lookup.table].slots.Assign(lookup.ids, lookup_slots_.data() + first_slot));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> LeaseRows::PullNewRows(Pull pull) {
  const auto new_ids = [this](size_t table) {
    return tables_[table].slots.ids().subspan(tables_[table].pulled);
  };
  Counts counts(shards_, std::vector<int64_t>(tables_.size()));
  int64_t bytes = 0;
  for (size_t table = 0; table < tables_.size(); ++table) {
    for (const int64_t id : new_ids(table)) ++counts[ShardOf(id)][table];
    bytes += std::ssize(new_ids(table)) * (specs_[table].width * int64_t{4} + kSlotBytes);
  }
  if (bytes == 0) return 0;

  const RowForm form = IdsForm(specs_);
  std::vector<RowBlockWriter> blocks;
  for (int shard = 0; shard < shards_; ++shard) {
    int64_t value_bytes = 0;
    for (size_t table = 0; table < tables_.size(); ++table) {
      value_bytes += counts[shard][table] * specs_[table].width * int64_t{sizeof(float)};
    }
    const int64_t size = std::max(value_bytes, RowBlockBytes(form, counts[shard]));
    if (size > options_.message_bytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "a lookup needs ", Counted(size, "byte"), " of rows from one server, and the limit is ",
          Counted(options_.message_bytes, "byte"),
          "; look up fewer ids at once, lower train.micro_batch_size, or add servers"));
    }
    blocks.emplace_back(form, counts[shard]);
  }
  std::vector<int64_t*> next_id(shards_);
  for (size_t table = 0; table < tables_.size(); ++table) {
    for (int shard = 0; shard < shards_; ++shard) {
      next_id[shard] = blocks[shard].sections()[table].ids.data();
    }
    for (const int64_t id : new_ids(table)) *next_id[ShardOf(id)]++ = id;
  }

  ASSIGN_OR_RETURN(std::vector<Payload> answers, pull(Finished(blocks)));
  std::vector<const float*> next_row;
  for (Payload& answer : answers) {
    next_row.push_back(answer.As<float>().data());
    if (answer.size() > 0) answers_.push_back(std::move(answer));
  }
  for (size_t index = 0; index < tables_.size(); ++index) {
    Table& table = tables_[index];
    const float** row = table.slots.rows().data() + table.pulled;
    for (const int64_t id : new_ids(index)) {
      const float*& next = next_row[ShardOf(id)];
      *row++ = std::exchange(next, next + specs_[index].width);
    }
    table.pulled = table.slots.size();
  }
  return bytes;
}

// Slots are forgotten only from the end, so the spare rows that came before stay too.
void LeaseRows::KeepRows() {
  for (Table& table : tables_) table.kept = table.pulled;
  kept_answers_ = answers_.size();
  kept_spare_bytes_ = spare_bytes_;
}

void LeaseRows::DropSpareRows() {
  for (Table& table : tables_) {
    table.slots.Truncate(table.kept);
    table.pulled = table.kept;
  }
  answers_.resize(kept_answers_);
  spare_bytes_ = kept_spare_bytes_;
}

bool LeaseRows::Has(int64_t handle) const {
  return first_handle_ <= handle && handle < first_handle_ + std::ssize(lookups_);
}

void LeaseRows::AddGradient(int64_t handle, const OutputGradient& gradient) {
  const auto& [lookup, first_slot] = lookups_[handle - first_handle_];
  if (specs_[lookup.table].frozen) return;
  Table& table = tables_[lookup.table];
  SlottedLookup input = Slotted(lookup, first_slot);
  if (input.padding_slot >= table.kept) input.padding_slot = -1;  // Only a spare row is padding.
  table.sums.Add(input, gradient, table.kept);
}

void LeaseRows::WriteWeightsGradient(int64_t handle, const OutputGradient& gradient, float* out) {
  const auto& [lookup, first_slot] = lookups_[handle - first_handle_];
  LookupWeightsBackward(Slotted(lookup, first_slot), tables_[lookup.table].slots.rows().data(),
                        gradient, out);
}

void LeaseRows::EndBatch() {
  for (Table& table : tables_) overflowed_ |= !table.sums.EndBatch(fixed_point_limit_);
  first_handle_ += std::ssize(lookups_);
  lookups_.clear();
  lookup_slots_.clear();
}

std::vector<int> LeaseRows::UnusedTables() const {
  std::vector<int> unused;
  for (int table = 0; table < std::ssize(tables_); ++table) {
    if (!specs_[table].frozen && !tables_[table].sums.reached()) unused.push_back(table);
  }
  return unused;
}

absl::StatusOr<std::vector<Payload>> LeaseRows::Gradients() {
  EndBatch();
  const auto for_each_touched = [this](size_t index, const auto& visit) {
    const Table& table = tables_[index];
    const absl::Span<const int64_t> ids = table.slots.ids();
    for (int32_t slot = 0; slot < table.sums.slots(); ++slot) {
      if (table.sums.IsTouched(slot)) visit(slot, ids[slot], ShardOf(ids[slot]));
    }
  };
  Counts counts(shards_, std::vector<int64_t>(tables_.size()));
  for (size_t table = 0; table < tables_.size(); ++table) {
    for_each_touched(table, [&](int32_t, int64_t, int shard) { ++counts[shard][table]; });
  }
  const RowForm form = GradientsForm(specs_, options_.fixed_point);
  std::vector<RowBlockWriter> blocks;
  for (const std::vector<int64_t>& of_shard : counts) {
    if (const int64_t size = RowBlockBytes(form, of_shard); size > options_.message_bytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("a worker's part of a step has ", Counted(size, "byte"),
                       " of gradients for the rows of one server, and the limit is ",
                       Counted(options_.message_bytes, "byte"),
                       "; add servers, or lower train.global_batch_size"));
    }
    blocks.push_back(push_blocks_[blocks.size()].Begin(form, of_shard));
  }
  std::vector<int64_t> written;
  for (size_t table = 0; table < tables_.size(); ++table) {
    written.assign(shards_, 0);
    for_each_touched(table, [&](int32_t slot, int64_t id, int shard) {
      const WritableRowSection& section = blocks[shard].sections()[table];
      section.ids[written[shard]] = id;
      tables_[table].sums.WriteRecord(slot, section.record(written[shard]++));
    });
  }
  return Finished(blocks);
}

}  // namespace shoal::worker
