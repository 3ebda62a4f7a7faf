#include "worker/python/offered_model.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/protocol/limits.h"
#include "common/tables/buckets.h"
#include "common/tensors/name_pattern.h"
#include "common/tensors/table_names.h"

namespace shoal::python {
namespace {

// The files travel in the offer, which must fit one message.
constexpr size_t kMaxExportFilesBytes = 32 << 20;

// The messages use the names of the arguments of shoal.Embedding.
absl::StatusOr<TableSpec> TableIn(const Json& json) {
  TableSpec table{.name = json.at("name"),
                  .aliases = json.at("aliases"),
                  .init_std = json.at("init_std"),
                  .frozen = json.at("frozen")};
  const auto refusal = [&](const auto&... parts) {
    return absl::InvalidArgumentError(
        absl::StrCat("table ", Printable(table.name), ": ", parts...));
  };
  const auto integer = [&](const char* field, std::string_view argument, int64_t least,
                           int64_t most) -> absl::StatusOr<int64_t> {
    const Json& value = json.at(field);
    const bool is_int64 =
        value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX : value.is_number_integer();
    if (is_int64 && least <= value.get<int64_t>() && value.get<int64_t>() <= most) {
      return value.get<int64_t>();
    }
    return refusal(argument, " is ", value.dump(), "; it may be from ", least, " to ", most);
  };
  if (!json.at("rows").is_null()) {
    ASSIGN_OR_RETURN(table.rows, integer("rows", "num_embeddings", 1, kMaxTableRows));
  }
  ASSIGN_OR_RETURN(const int64_t width, integer("width", "embedding_dim", 1, kMaxTableWidth));
  table.width = static_cast<int>(width);
  if (!json.at("padding_id").is_null()) {
    ASSIGN_OR_RETURN(table.padding_id,
                     integer("padding_id", "padding_idx", table.rows ? 0 : INT64_MIN,
                             table.rows ? *table.rows - 1 : INT64_MAX));
  }
  ASSIGN_OR_RETURN(table.min_count, integer("min_count", "min_count", 1, kMaxMinCount));
  ASSIGN_OR_RETURN(table.expire_after_steps,
                   integer("expire_after_steps", "expire_after_steps", 0, INT32_MAX));
  if (table.rows && (table.min_count != 1 || table.expire_after_steps != 0)) {
    return refusal("min_count and expire_after_steps need num_embeddings=None");
  }
  if (IsPossible(table)) return table;
  return refusal("init_std is ", table.init_std, "; it may be from 0 to 1e9");
}

std::string DescribeTables(const std::vector<TableSpec>& tables) {
  const auto [least, most] = std::ranges::minmax_element(tables, {}, &TableSpec::width);
  int64_t rows = 0;
  int of_any_ids = 0;
  for (const TableSpec& table : tables) {
    rows += table.rows.value_or(0);
    if (!table.rows) ++of_any_ids;
  }
  std::vector<std::string> facts;
  if (rows > 0) facts.push_back(Counted(rows, "row"));
  if (of_any_ids > 0) facts.push_back(absl::StrCat(of_any_ids, " of any ids"));
  facts.push_back(absl::StrCat("width ", least->width));
  if (most->width > least->width) absl::StrAppend(&facts.back(), " to ", most->width);
  if (const auto frozen = std::ranges::count_if(tables, &TableSpec::frozen); frozen > 0) {
    facts.push_back(absl::StrCat(frozen, " frozen"));
  }
  return absl::StrCat(Counted(std::ssize(tables), "table"), " (", absl::StrJoin(facts, ", "), ")");
}

absl::Status ReadBaseAndFiles(const Json& offer, Manifest& manifest) {
  manifest.base_checksum = offer.value("base_checksum", "");
  manifest.base_name = offer.value("base_name", "").substr(0, kMaxBaseTextBytes);
  manifest.weights_file = offer.value("weights_file", manifest.weights_file);
  const Json meaning_fields = offer.value("meaning_fields", Json::object());
  const Json files = offer.value("export_files", Json::object());
  size_t bytes = 0;
  for (const auto& [name, content] : files.items()) {
    if (!IsPlainFileName(name) || name == manifest.weights_file) {
      return absl::InvalidArgumentError(absl::StrCat(
          "export_files has ", Quoted(name), ", which is the weights' file or no plain file name"));
    }
    bytes += (manifest.export_files[name] = BytesIn(content)).size();
    manifest.traits.meaning_fields[name] = meaning_fields.value(name, "");
  }
  if (bytes <= kMaxExportFilesBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("export_files has ", bytes, " bytes; the limit is ", kMaxExportFilesBytes));
}

}  // namespace

absl::StatusOr<std::vector<TableSpec>> TablesIn(const Json& tables) {
  if (tables.size() > kMaxTables) {
    return absl::InvalidArgumentError(
        absl::StrCat("the model has ", Counted(std::ssize(tables), "table"), "; the limit is ",
                     kMaxTables, ", so let features share a table"));
  }
  std::vector<TableSpec> specs;
  for (const Json& table : tables) {
    ASSIGN_OR_RETURN(TableSpec spec, TableIn(table));
    specs.push_back(std::move(spec));
  }
  return specs;
}

std::vector<worker::RowArrays> RowArraysIn(const Json& tables) {
  std::vector<worker::RowArrays> arrays;
  for (const Json& table : tables) {
    worker::RowArrays& rows = arrays.emplace_back();
    if (const Json& initial = table.at("initial"); !initial.is_null()) {
      rows = {initial.at("count"), ArrayAt<const int64_t>(initial.at("ids")),
              ArrayAt<const float>(initial.at("values"))};
    }
  }
  return arrays;
}

absl::StatusOr<ParameterList> ParametersIn(const Json& tensors, const Json& tables) {
  ParameterList parameters;
  for (size_t index = 0; const Json& tensor : tensors) {
    const std::optional<ExportType> type = ExportTypeNamed(tensor.at("type").get<std::string>());
    if (!type || !parameters.HasRoomFor(tensor.at("shape"))) {
      return absl::InvalidArgumentError(absl::StrCat(
          "tensor ", tensor.at("name").dump(), " has a shape or a type that a job cannot hold"));
    }
    parameters.Add(tensor.at("name"), tensor.at("shape"), tensor.at("decays"));
    parameters.ExportAs(index, *type, tensor.at("aliases"));
    if (tensor.at("buffer")) parameters.SetUpdateRule(index, UpdateRule::kAdd);
    if (tensor.at("frozen")) parameters.Freeze(index);
    ++index;
  }
  if (parameters.total_size() > kMaxModelParameters) {
    return absl::InvalidArgumentError(absl::StrCat("the model is too large; the limit is ",
                                                   Counted(kMaxModelParameters, "parameter")));
  }
  ASSIGN_OR_RETURN(std::vector<TableSpec> specs, TablesIn(tables));
  const int buckets = BucketsFor(specs);
  parameters.SetTables(std::move(specs), buckets);
  if (const std::optional<std::string> name = RepeatedTableName(parameters)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the export would have ", Quoted(*name),
                     " twice, since a table needs that name for its rows or ids; rename one"));
  }
  return parameters;
}

absl::StatusOr<Manifest> ManifestIn(const Json& offer, const ParameterList& parameters,
                                    int64_t micro_batch_size) {
  const int64_t eval_rows = offer.value("eval_rows", int64_t{0});
  Manifest manifest;
  manifest.parameters = parameters;
  manifest.train_samples = offer.at("samples");
  manifest.eval_samples = offer.at("evaluates") ? std::max<int64_t>(eval_rows, 1) : 0;
  manifest.train_fingerprint = offer.at("data_fingerprint");
  manifest.eval_fingerprint = eval_rows;
  manifest.traits = {.fixed_micro_batch_size = micro_batch_size,
                     .supplies_data = true,
                     .answers_data_checks = true,
                     .evaluates_by_callback = true,
                     .collects_final_weights = true};
  manifest.traits.evaluates_by_rows = eval_rows > 0;
  RETURN_IF_ERROR(ReadBaseAndFiles(offer, manifest));
  return manifest;
}

absl::Status Freeze(const Config& config, ParameterList& parameters) {
  ASSIGN_OR_RETURN(const std::vector<size_t> frozen,
                   FindMatches(config.model.freeze, config.Place("model.freeze"), parameters));
  const size_t tensors = parameters.tensors().size();
  for (const size_t index : frozen) {
    index < tensors ? parameters.Freeze(index) : parameters.FreezeTable(index - tensors);
  }
  const auto trains = [](const Parameter& tensor) {
    return !tensor.frozen && !tensor.is_statistic();
  };
  if (std::ranges::any_of(parameters.tensors(), trains) ||
      !std::ranges::all_of(parameters.tables(), &TableSpec::frozen)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("the model has no parameter to train: all are frozen");
}

std::string DescribeModel(const ParameterList& parameters, int64_t samples) {
  int64_t trained = 0;
  int64_t frozen = 0;
  int64_t buffers = 0;
  for (const Parameter& tensor : parameters.tensors()) {
    (tensor.is_statistic() ? buffers : tensor.frozen ? frozen : trained) += tensor.size;
  }
  std::string line =
      absl::StrCat("Model: external; ", Counted(trained, "trained parameter"), ", ",
                   Counted(frozen, "frozen one"), ", ", Counted(buffers, "value"), " in buffers; ");
  if (!parameters.tables().empty()) {
    absl::StrAppend(&line, DescribeTables(parameters.tables()), "; ");
  }
  return absl::StrCat(line, Counted(samples, "sample"));
}

}  // namespace shoal::python
