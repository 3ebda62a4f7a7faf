#include "ps/checkpoint/testing/table_model.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "common/protocol/chunk_layout.h"
#include "common/tables/buckets.h"
#include "ps/checkpoint/checkpoint_writer.h"
#include "ps/coordinator/recorder.h"

namespace shoal::ps {
namespace {

constexpr int32_t kStep = 9;
constexpr int32_t kLifetime = 4;
// Stands for any state of an optimizer, which no export may show.
constexpr float kOptimizerValue = 0.125F;

int Below(std::mt19937_64& random, int limit) { return static_cast<int>(random() % limit); }

std::vector<TableSpec> RandomTables(std::mt19937_64& random) {
  std::vector<TableSpec> tables(1 + Below(random, 3));
  for (int number = 0; TableSpec& table : tables) {
    table = {.name = absl::StrCat("table", number++, ".weight"),
             .width = 1 + Below(random, 7),
             .init_std = 0.5 * Below(random, 3)};
    if (Below(random, 3) == 0) table.aliases = {"shared." + table.name};
    if (Below(random, 3) == 0) table.padding_id = 0;
    if (number == 1) {
      table.min_count = 3;
      table.expire_after_steps = kLifetime;
      continue;
    }
    if (Below(random, 3) > 0) table.rows = 1 + Below(random, 200);
    table.frozen = Below(random, 4) == 0;
  }
  return tables;
}

void DrawRows(std::mt19937_64& random, const TableSpec& table,
              std::map<int64_t, TableModel::Row>& rows,
              std::map<int64_t, CandidateRecord>& candidates) {
  const int draws = Below(random, 5) == 0 ? 0 : Below(random, 150);
  for (int draw = 0; draw < draws; ++draw) {
    auto id = static_cast<int64_t>(table.rows ? random() % *table.rows : random());
    if (!table.rows && draw < 2) id = draw == 0 ? INT64_MIN : INT64_MAX;
    const int32_t last_step = table.expires() ? kStep - Below(random, kLifetime) : 0;
    if (table.counts() && Below(random, 4) == 0) {
      candidates[id] = {1 + Below(random, 2), last_step};
      continue;
    }
    rows[id] = {std::vector<float>(table.width), last_step};
    for (float& value : rows[id].values) value = static_cast<float>(Below(random, 9999)) / 7;
  }
}

Payload PayloadOfFloats(std::vector<float> values) {
  const auto owner = std::make_shared<std::vector<float>>(std::move(values));
  return {owner, absl::MakeConstSpan(*owner)};
}

// A `form` with twice as many sections as there are tables is a StateForm.
Payload Block(const TableModel& model, int bucket, const RowForm& form) {
  const std::vector<TableSpec>& tables = model.parameters().tables();
  std::vector<std::vector<int64_t>> ids(form.size());
  std::vector<int64_t> counts;
  for (size_t section = 0; section < form.size(); ++section) {
    const auto collect = [&](const auto& by_id) {
      for (const auto& [id, record] : by_id) {
        if (BucketOf(id, model.parameters().buckets()) == bucket) ids[section].push_back(id);
      }
    };
    section < tables.size() ? collect(model.rows[section])
                            : collect(model.candidates[section - tables.size()]);
    counts.push_back(std::ssize(ids[section]));
  }
  const RowBlockWriter writer(form, counts);
  for (size_t number = 0; number < form.size(); ++number) {
    const WritableRowSection& section = writer.sections()[number];
    const size_t table = number % tables.size();
    std::ranges::copy(ids[number], section.ids.begin());
    for (int64_t i = 0; i < section.size(); ++i) {
      if (number >= tables.size()) {
        std::memcpy(section.record(i), &model.candidates[table].at(section.ids[i]), form[number]);
        continue;
      }
      const TableModel::Row& row = model.rows[table].at(section.ids[i]);
      std::vector<float> record = row.values;
      record.resize(form[number] / sizeof(float), kOptimizerValue);
      if (form.size() > tables.size() && tables[table].expires()) {
        std::memcpy(&record.back(), &row.last_step, sizeof(row.last_step));
      }
      std::memcpy(section.record(i), record.data(), form[number]);
    }
  }
  return writer.Finish();
}

}  // namespace

TableModel TableModel::Random(uint64_t seed, const std::string& run_dir) {
  std::mt19937_64 random(seed);
  TableModel model;
  Index& index = model.index;
  index.config =
      ParseConfig("model: {type: external}", "job.yaml",
                  {"output_dir=" + run_dir, "train.max_steps=30", "train.precision=fp32"})
          .value();
  index.config.seed = Below(random, 1000);
  index.config.tables.optimizer = static_cast<TableOptimizer>(Below(random, 4));
  index.manifest.train_samples = int64_t{5} << 32;
  index.commit = {.position = {.step = kStep, .updates = kStep, .samples = int64_t{3} << 32},
                  .table_lr = 0.25};
  ParameterList& parameters = index.manifest.parameters;
  for (int tensor = Below(random, 4); tensor > 0; --tensor) {
    const std::string name = absl::StrCat("tensor", tensor);
    parameters.Add(name, {1 + Below(random, 90)}, /*decays=*/true);
    const size_t last = parameters.tensors().size() - 1;
    if (Below(random, 4) == 0) parameters.Freeze(last);
    constexpr ExportType kTypes[] = {ExportType::kF32, ExportType::kI64, ExportType::kU8};
    parameters.ExportAs(last, kTypes[Below(random, 3)],
                        std::vector<std::string>(Below(random, 2), "tied." + name));
  }
  model.flat.resize(parameters.total_size());
  for (float& value : model.flat) value = static_cast<float>(Below(random, 200));
  std::vector<TableSpec> tables = RandomTables(random);
  parameters.SetTables(std::move(tables), 1 + Below(random, 12));
  for (const TableSpec& table : parameters.tables()) {
    DrawRows(random, table, model.rows.emplace_back(), model.candidates.emplace_back());
  }
  return model;
}

Payload TableModel::State(int chunk) const {
  const ChunkLayout layout(parameters());
  if (!layout.Contains(chunk)) {
    return Block(*this, chunk - layout.buckets().begin,
                 StateForm(parameters().tables(), index.table_optimizer()));
  }
  const auto first = flat.begin() + layout.Offset(chunk);
  std::vector<float> state(first, first + layout.Size(chunk));
  state.resize(layout.StateArrays(chunk) * layout.Size(chunk), kOptimizerValue);
  return PayloadOfFloats(std::move(state));
}

Payload TableModel::Weights(int chunk) const {
  const ChunkLayout layout(parameters());
  if (!layout.Contains(chunk)) {
    return Block(*this, chunk - layout.buckets().begin, WeightsForm(parameters().tables()));
  }
  const auto first = flat.begin() + layout.Offset(chunk);
  return PayloadOfFloats({first, first + layout.Size(chunk)});
}

std::vector<int> TableModel::ShuffledChunks(uint64_t seed) const {
  std::vector<int> chunks(ChunkLayout(parameters()).buckets().end);
  std::iota(chunks.begin(), chunks.end(), 0);
  std::ranges::shuffle(chunks, std::mt19937_64(seed));
  return chunks;
}

absl::Status TableModel::SaveCheckpoint(int shards) const {
  CheckpointWriter writer(index, [this] { return index.config.output_dir; }, shards);
  for (const int chunk : ShuffledChunks(index.config.seed)) writer.Add(chunk, State(chunk));
  writer.End(/*whole=*/true);
  return UntilWritten([&writer] { return writer.outcome().value_or(InProgress()); });
}

absl::Status TableModel::SaveInFormat2() const {
  RETURN_IF_ERROR(SaveCheckpoint());
  const std::string folder =
      CheckpointPath(index.config.output_dir, index.commit.position.step) + "/";
  ASSIGN_OR_RETURN(Index saved, ReadIndex(folder));
  saved.bucket_ranges = std::exchange(saved.pieces, std::nullopt).value_or(PieceList()).buckets;
  RETURN_IF_ERROR(Rename(folder + BucketsFileOf(0, /*changes_only=*/false),
                         absl::StrCat(folder, kBucketsFile)));
  RETURN_IF_ERROR(WriteFileAtomically(absl::StrCat(folder, kIndexFile), IndexJson(saved)));
  return WriteChecksums(folder);
}

absl::Status UntilWritten(absl::FunctionRef<absl::Status()> call) {
  for (int waited_ms = 0; waited_ms < 60'000; ++waited_ms) {
    absl::Status status = call();
    if (status != InProgress()) return status;
    absl::SleepFor(absl::Milliseconds(1));
  }
  return absl::DeadlineExceededError("the work in the background never ended");
}

}  // namespace shoal::ps
