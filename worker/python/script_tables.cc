#include "worker/python/script_tables.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/base/status_macros.h"
#include "common/protocol/chunk_layout.h"
#include "worker/python/offered_model.h"

namespace shoal::python {
namespace {

using worker::LeaseRows;

// A whole table is pulled in pieces of about so many values, which a server sends within a
// heartbeat.
constexpr int64_t kCollectedValuesPerPull = 1 << 18;

absl::StatusOr<std::vector<LeaseRows::Request>> RequestsIn(const Json& lookups, size_t tables) {
  std::vector<LeaseRows::Request> requests;
  requests.reserve(lookups.size());
  for (const Json& json : lookups) {
    worker::Lookup lookup{.table = json.at("table"),
                          .ids = {ArrayAt<const int64_t>(json.at("ids")), json.at("count")},
                          .mean = json.at("mean"),
                          .weights = ArrayAt<const float>(json.at("weights"))};
    if (static_cast<size_t>(lookup.table) >= tables) {
      return absl::InternalError("a lookup names a table that the worker does not have");
    }
    auto* const out = ArrayAt<float>(json.at("out"));
    if (const auto* offsets = ArrayAt<const int64_t>(json.at("offsets"))) {
      lookup.offsets.emplace(offsets, json.at("bags").get<size_t>());
    } else if (out == nullptr) {
      // An empty tensor has no address, so this is a lookup of no bags, whose ids are in none.
      lookup = {.table = lookup.table};
    }
    requests.push_back({lookup, out});
  }
  return requests;
}

Json AnswerToLookups(bool lost, int pulls, std::vector<int64_t> handles, size_t lookups) {
  handles.resize(lookups, -1);
  return {{"lost", lost}, {"pulls", pulls}, {"handles", handles}};
}

}  // namespace

Answer ScriptTables::LookUp(const Json& request) {
  const Json& lookups = request.at("lookups");
  if (open_rows_) return LookUpInOpenRows(lookups);
  if (loop_ == nullptr) return absl::InternalError("a lookup has neither a lease nor open rows");
  ASSIGN_OR_RETURN(const auto requests, RequestsIn(lookups, tables_.size()));
  const absl::Duration patience = absl::Seconds(request.value("patience", HUGE_VAL));
  int pulls = 0;
  const auto pull = [&](const std::vector<Payload>& ids) -> absl::StatusOr<std::vector<Payload>> {
    if (!loop_->lost()) ++pulls;
    std::optional<std::vector<Payload>> rows = loop_->PullRows(ids, patience);
    if (!rows) return absl::DeadlineExceededError("the rows have not come yet");
    return rows->empty() ? worker::LocalRows(tables_, seed_)(ids) : *std::move(rows);
  };
  auto handles = rows_->LookUp(requests, request.at("keep"), pull);
  if (absl::IsDeadlineExceeded(handles.status())) return Json{{"waiting", true}};
  RETURN_IF_ERROR(handles.status());
  return AnswerToLookups(loop_->lost(), pulls, *std::move(handles), requests.size());
}

// Nothing is kept between such lookups, since the script may change the arrays.
Answer ScriptTables::LookUpInOpenRows(const Json& lookups) const {
  ASSIGN_OR_RETURN(const auto requests, RequestsIn(lookups, open_tables_.size()));
  LeaseRows rows(open_tables_, {.message_bytes = INT64_MAX});
  rows.Begin(/*shards=*/1, /*fixed_point_limit=*/0);
  RETURN_IF_ERROR(rows.LookUp(requests, /*keep=*/false, *open_rows_).status());
  return AnswerToLookups(/*lost=*/false, /*pulls=*/0, {}, requests.size());
}

Answer ScriptTables::AddRowGradients(const Json& request) {
  const bool discard = request.value("discard", false);
  worker::OutputGradient gradient{.scale = request.value("scale", 1.0F),
                                  .only_finite = request.value("only_finite", false)};
  for (const Json& json : request.at("gradients")) {
    const int64_t handle = json.at("handle");
    if (loop_ == nullptr || !rows_->Has(handle)) {
      return absl::InvalidArgumentError(
          "a gradient has reached the output of a table that was called outside this batch; call "
          "the table in the batch that uses its output, or detach that output");
    }
    gradient.values = ArrayAt<const float>(json.at("values"));
    gradient.stride = json.at("stride");
    if (auto* weights_gradient = ArrayAt<float>(json.at("weights_gradient"))) {
      rows_->WriteWeightsGradient(handle, gradient, weights_gradient);
    }
    if (!discard) rows_->AddGradient(handle, gradient);
  }
  return Json();
}

Answer ScriptTables::EndBatch(const Json& /*request*/) {
  if (loop_ != nullptr) rows_->EndBatch();
  return Json();
}

Answer ScriptTables::OpenRows(const Json& request) {
  open_rows_.reset();
  ASSIGN_OR_RETURN(open_tables_, TablesIn(request.at("tables")));
  std::vector<worker::RowArrays> arrays = RowArraysIn(request.at("tables"));
  for (size_t table = 0; table < arrays.size(); ++table) {
    RETURN_IF_ERROR(CheckRowArrays(arrays[table], open_tables_[table]));
  }
  open_rows_.emplace(open_tables_, request.at("seed").get<int64_t>(), std::move(arrays));
  return Json();
}

Answer ScriptTables::TakeCollected(const Json& request) {
  const auto entry = collected_.extract(request.at("table").get<int>());
  if (entry.empty()) return absl::InternalError("the table's rows were not collected");
  std::ranges::copy(entry.mapped(), ArrayAt<float>(request.at("out")));
  return Json();
}

absl::Status ScriptTables::Prepare(const Config& config, const ParameterList& parameters,
                                   const Json& tables) {
  if (parameters.tables().empty()) return absl::OkStatus();
  seed_ = config.seed;
  first_table_ = static_cast<int>(parameters.tensors().size());
  tables_ = parameters.tables();
  ASSIGN_OR_RETURN(initial_rows_,
                   worker::InitialRowFile::Create(parameters, seed_, RowArraysIn(tables), {}));
  for (int table = 0; table < std::ssize(tables_); ++table) {
    if (tables_[table].rows && tables[table].value("collects", false)) {
      tables_to_collect_.push_back(table);
    }
  }
  rows_.emplace(tables_, LeaseRows::Options{.buckets = ChunkLayout(parameters).buckets(),
                                            .fixed_point = config.train.deterministic});
  return absl::OkStatus();
}

void ScriptTables::BeginLease(worker::LeaseLoop& loop, float fixed_point_limit) {
  if (!rows_) return;
  open_rows_.reset();
  loop_ = &loop;
  rows_->Begin(loop.shards(), fixed_point_limit);
}

absl::Status ScriptTables::FinishTraining(LeaseResult& result) {
  if (loop_ == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::vector<Payload> gradients, rows_->Gradients());
  loop_->SetRowGradients(std::move(gradients));
  for (const int table : rows_->UnusedTables()) {
    result.unused_tensors.push_back(first_table_ + table);
  }
  if (rows_->overflowed()) result.tally.loss_sum = NAN;
  return absl::OkStatus();
}

void ScriptTables::EndLease() {
  if (std::exchange(loop_, nullptr) != nullptr) rows_->End();
}

absl::Status ScriptTables::Collect(worker::LeaseLoop& loop, bool sees_export) {
  collected_.clear();
  if (sees_export) return absl::OkStatus();
  const auto pull = [&](const std::vector<Payload>& ids) -> absl::StatusOr<std::vector<Payload>> {
    std::vector<Payload> rows = loop.PullRows(ids).value_or(std::vector<Payload>());
    if (rows.empty()) return absl::AbortedError("the lease is lost");
    return rows;
  };
  std::map<int, std::vector<float>> collected;
  std::vector<int64_t> ids;
  for (const int table : tables_to_collect_) {
    const int64_t rows = tables_[table].rows.value_or(0);
    const int64_t width = tables_[table].width;
    std::vector<float>& values = collected[table];
    values.resize(rows * width);
    for (int64_t first = 0; first < rows; first += std::ssize(ids)) {
      ids.resize(std::min(rows - first, kCollectedValuesPerPull / width + 1));
      std::iota(ids.begin(), ids.end(), first);
      const LeaseRows::Request request{{table, ids}, &values[first * width]};
      rows_->Begin(loop.shards(), /*fixed_point_limit=*/0);
      const absl::Status status = rows_->LookUp({request}, /*keep=*/false, pull).status();
      rows_->End();
      if (!status.ok()) return loop.lost() ? absl::OkStatus() : status;
    }
  }
  collected_ = std::move(collected);
  return absl::OkStatus();
}

std::vector<int> ScriptTables::CollectedTables() const {
  std::vector<int> tables;
  tables.reserve(collected_.size());
  for (const auto& [table, values] : collected_) tables.push_back(table);
  return tables;
}

void ScriptTables::EndJob() {
  loop_ = nullptr;
  rows_.reset();
  initial_rows_.reset();
}

}  // namespace shoal::python
