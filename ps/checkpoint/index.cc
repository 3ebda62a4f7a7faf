#include "ps/checkpoint/index.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/config/file/config_file.h"
#include "common/config/file/table_keys.h"
#include "common/config/policy.h"
#include "common/protocol/limits.h"
#include "common/tensors/table_names.h"
#include "ps/checkpoint/piece_json.h"
#include "ps/checkpoint/table_json.h"

namespace shoal::ps {
namespace {

using OrderedJson = nlohmann::ordered_json;
// Reading uses unordered JSON: as an ordered object grows it copies its members, by a recursion of
// any depth.
using Json = nlohmann::json;

// Paths and tokenizer files need not be UTF-8, which JSON's strings are.
std::string FromBase64(const std::string& text) {
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes)) throw std::invalid_argument("bad base64");
  return bytes;
}

Manifest ReadManifest(const Json& json, UpdateRule statistic_rule) {
  Manifest manifest{{},
                    json.at("train_samples"),
                    json.at("eval_samples"),
                    FromHex(json.at("train_fingerprint")),
                    FromHex(json.at("eval_fingerprint")),
                    json.at("revision")};
  for (const Json& tensor : json.at("parameters")) {
    const std::vector<int64_t> shape = tensor.at("shape");
    if (!manifest.parameters.HasRoomFor(shape)) throw std::invalid_argument("bad tensor shape");
    manifest.parameters.Add(tensor.at("name"), shape, tensor.at("decays"));
    const size_t last = manifest.parameters.tensors().size() - 1;
    if (tensor.value("frozen", false)) manifest.parameters.Freeze(last);
    if (tensor.value("statistic", false)) manifest.parameters.SetUpdateRule(last, statistic_rule);
    const std::optional<ExportType> type = ExportTypeNamed(tensor.value("export_type", "F32"));
    if (!type) throw std::invalid_argument("bad export type");
    manifest.parameters.ExportAs(last, *type, tensor.value("aliases", std::vector<std::string>()));
  }
  if (manifest.parameters.total_size() > kMaxModelParameters) {
    throw std::invalid_argument("too many parameters");
  }
  for (const auto& [name, content] : json.at("export_files").items()) {
    if (!IsPlainFileName(name)) throw std::invalid_argument("bad file name");
    manifest.export_files[name] = FromBase64(content);
  }
  manifest.base_checksum = json.value("base_checksum", "");
  // A name that was not UTF-8 has grown by the characters that replace its bad bytes.
  manifest.base_name = json.value("base_name", "").substr(0, kMaxBaseTextBytes);
  manifest.weights_file = json.value("weights_file", manifest.weights_file);
  if (!HasPossibleBaseAndWeightsFile(manifest)) {
    throw std::invalid_argument("bad base, or bad name of the weights' file");
  }
  return manifest;
}

void ReadTables(const Json& json, Index& index) {
  std::vector<TableSpec> tables;
  for (const Json& table : json.at("tables")) tables.push_back(TableFromJson(table));
  const int64_t buckets = std::clamp<int64_t>(WholeNumber(json.at("buckets")), 0, INT32_MAX);
  ParameterList& parameters = index.manifest.parameters;
  parameters.SetTables(std::move(tables), static_cast<int>(buckets));
  if (parameters.tables().empty() || !HasPossibleTables(parameters) ||
      RepeatedTableName(parameters)) {
    throw std::invalid_argument("bad tables");
  }
  if (json.at("table_optimizer").get<std::string>() != NameOf(index.table_optimizer())) {
    throw std::invalid_argument("the tables' optimizer is not the config's");
  }
  index.commit.table_lr = json.at("table_lr");
}

void ReadBucketRanges(const Json& json, Index& index) {
  const Json& offsets = json.at("bucket_offsets");
  const Json& sizes = json.at("bucket_bytes");
  if (offsets.size() != sizes.size()) throw std::invalid_argument("bad places of buckets");
  for (size_t bucket = 0; bucket < offsets.size(); ++bucket) {
    index.bucket_ranges.push_back({WholeNumber(offsets.at(bucket)), WholeNumber(sizes.at(bucket))});
  }
}

void WriteTables(const Index& index, OrderedJson& json) {
  const ParameterList& parameters = index.manifest.parameters;
  json["format"] = kFormatWithTables;
  for (const TableSpec& table : parameters.tables()) json["tables"].push_back(TableJson(table));
  json["table_optimizer"] = NameOf(index.table_optimizer());
  json["table_lr"] = index.commit.table_lr;
  json["buckets"] = parameters.buckets();
  if (index.pieces) return;
  OrderedJson offsets = OrderedJson::array();
  OrderedJson sizes = OrderedJson::array();
  for (const SavedPiece& range : index.bucket_ranges) {
    offsets.push_back(range.offset);
    sizes.push_back(range.bytes);
  }
  json["bucket_offsets"] = std::move(offsets);
  json["bucket_bytes"] = std::move(sizes);
}

BestSoFar ReadBestSoFar(const Json& json) {
  const BestSoFar best{json.at("step"), json.at("value"), json.at("evaluations_since")};
  if (!IsStepCount(best.step) || !IsStepCount(best.evaluations_since)) {
    throw std::invalid_argument("a count is out of range");
  }
  return best;
}

}  // namespace

std::string Hex(uint64_t value) { return absl::StrCat(absl::Hex(value, absl::kZeroPad16)); }

uint64_t FromHex(const std::string& text) {
  uint64_t value;
  if (!absl::SimpleHexAtoi(text, &value)) throw std::invalid_argument("bad fingerprint");
  return value;
}

bool AreOfOneRun(const RunIds& a, const RunIds& b) {
  return std::ranges::any_of(a, [&b](uint64_t id) { return b.contains(id); });
}

std::string IndexJson(const Index& index) {
  const auto& [config, manifest, commit, run_ids, best_so_far, bucket_ranges, pieces] = index;
  OrderedJson runs = OrderedJson::array();
  for (const uint64_t id : run_ids) runs.push_back(Hex(id));
  OrderedJson best;
  if (best_so_far) {
    best = {{"step", best_so_far->step},
            {"value", best_so_far->value},
            {"evaluations_since", best_so_far->evaluations_since}};
  }
  OrderedJson parameters = OrderedJson::array();
  for (const Parameter& tensor : manifest.parameters.tensors()) {
    parameters.push_back({{"name", tensor.name},
                          {"shape", tensor.shape},
                          {"decays", tensor.decays},
                          {"frozen", tensor.frozen},
                          {"statistic", tensor.is_statistic()}});
    if (tensor.export_type != ExportType::kF32) {
      parameters.back()["export_type"] = kExportTypeNames[static_cast<int>(tensor.export_type)];
    }
    if (!tensor.aliases.empty()) parameters.back()["aliases"] = tensor.aliases;
  }
  OrderedJson idle = OrderedJson::array();
  for (const auto& [tensor, missed_updates, now] : commit.idle) {
    idle.push_back({{"tensor", tensor}, {"missed_updates", missed_updates}, {"now", now}});
  }
  OrderedJson files = OrderedJson::object();
  for (const auto& [name, content] : manifest.export_files) {
    files[name] = absl::Base64Escape(content);
  }
  OrderedJson json = {{"format", kFormatWithoutTables},
                      {"step", commit.position.step},
                      {"updates", commit.position.updates},
                      {"skipped_in_a_row", commit.position.skipped_in_a_row},
                      {"samples", commit.position.samples},
                      {"seconds", commit.position.seconds},
                      {"loss_scale", commit.position.loss_scale},
                      {"steps_at_loss_scale", commit.position.steps_at_loss_scale},
                      {"non_finite_steps", commit.position.non_finite_steps},
                      {"last", commit.position.last},
                      {"runs", runs},
                      {"best", best},
                      {"applied", commit.apply},
                      {"gradient_scale", commit.gradient_scale},
                      {"lr", commit.lr},
                      {"trust_ratios", commit.trust_ratios},
                      {"idle", idle},
                      {"train_samples", manifest.train_samples},
                      {"eval_samples", manifest.eval_samples},
                      {"train_fingerprint", Hex(manifest.train_fingerprint)},
                      {"eval_fingerprint", Hex(manifest.eval_fingerprint)},
                      {"revision", manifest.revision},
                      {"parameters", parameters},
                      {"config", absl::Base64Escape(ConfigYaml(config))},
                      {"export_files", files}};
  if (!manifest.base_checksum.empty()) {
    json["base_checksum"] = manifest.base_checksum;
    json["base_name"] = manifest.base_name;
  }
  if (manifest.weights_file != kDefaultWeightsFile) json["weights_file"] = manifest.weights_file;
  if (!manifest.parameters.tables().empty()) WriteTables(index, json);
  if (pieces) {
    if (pieces->shards > 1 || !manifest.parameters.tables().empty()) {
      json["format"] = kFormatInParts;
    }
    json["pieces"] = PiecesJson(*pieces);
  }
  return json.dump(1, ' ', false, OrderedJson::error_handler_t::replace) + "\n";
}

absl::StatusOr<Index> ParseIndex(std::string_view text, const std::string& path) {
  try {
    const Json json = Json::parse(text);
    const int format = json.at("format");
    if (format < kFormatWithoutTables || format > kFormatInParts) {
      return absl::UnimplementedError(absl::StrCat(
          path, ": has format ", format, ", and this Shoal reads ", kFormatWithoutTables, " to ",
          kFormatInParts, "; use the release that wrote it, or a later one"));
    }
    absl::StatusOr<Config> config = ParseStoredConfig(FromBase64(json.at("config")), path);
    if (!config.ok()) return absl::DataLossError(config.status().message());
    const Position position{json.at("step"),
                            json.at("updates"),
                            json.at("skipped_in_a_row"),
                            json.at("samples"),
                            json.at("seconds"),
                            json.value("loss_scale", 0.0),
                            json.value("steps_at_loss_scale", int64_t{0}),
                            json.value("non_finite_steps", int64_t{0}),
                            json.value("last", false)};
    Commit commit{position, json.at("applied"), json.at("gradient_scale"), json.at("lr"),
                  json.value("trust_ratios", std::vector<double>())};
    if (json.contains("idle")) {
      for (const Json& idle : json.at("idle")) {
        commit.idle.push_back({idle.at("tensor"), idle.at("missed_updates"), idle.at("now")});
      }
    }
    if (!IsPossible(commit)) throw std::invalid_argument("a count is out of range");
    const UpdateRule statistic_rule =
        AveragesStatistics(*config) ? UpdateRule::kMovingAverage : UpdateRule::kAdd;
    Index index{*std::move(config), ReadManifest(json, statistic_rule), std::move(commit)};
    if (format == kFormatWithTables || (format == kFormatInParts && json.contains("tables"))) {
      ReadTables(json, index);
    } else if (index.manifest.parameters.total_size() == 0) {
      throw std::invalid_argument("no parameters");
    }
    if (format == kFormatWithTables) {
      ReadBucketRanges(json, index);
    } else if (format == kFormatInParts || json.contains("pieces")) {
      index.pieces = PiecesFromJson(json.at("pieces"), index);
    }
    if (json.contains("runs")) {
      index.runs.clear();
      for (const Json& id : json.at("runs")) index.runs.insert(FromHex(id));
    }
    if (const auto best = json.find("best"); best != json.end() && !best->is_null()) {
      index.best = ReadBestSoFar(*best);
    }
    return index;
  } catch (const std::exception& error) {
    return absl::DataLossError(absl::StrCat(path, ": ", error.what()));
  }
}

}  // namespace shoal::ps
