#include "ps/run/best_folder.h"

#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/json_depth.h"
#include "common/base/status_macros.h"
#include "common/protocol/limits.h"

namespace shoal::ps {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kRecordFile = "evaluation.json";
constexpr int64_t kMaxRecordBytes = 16 << 20;

absl::Status AddChecksumsIfOld(const std::string& folder) {
  if (PathExists(absl::StrCat(folder, "/", kChecksumFile))) return absl::OkStatus();
  const absl::StatusOr<std::string> text =
      ReadFile(absl::StrCat(folder, "/", kRecordFile), kMaxRecordBytes);
  if (absl::IsResourceExhausted(text.status())) return text.status();
  // Release 0.2.0 wrote the record last, and gave it no direction.
  const Json record = ParseOrderedJson(text.value_or(""));
  if (!record.is_object() || record.contains("best_is")) return absl::OkStatus();
  return WriteChecksums(folder);
}

}  // namespace

Criterion Criterion::Of(const Config& config, const Manifest& manifest) {
  return {config.train.best_metric, config.train.best_is == Direction::kLower,
          manifest.eval_fingerprint};
}

std::optional<double> Criterion::ValueIn(const Evaluation& evaluation) const {
  const auto found = evaluation.find(metric);
  if (found == evaluation.end() || !found->is_number()) return std::nullopt;
  const auto value = found->get<double>();
  return std::isfinite(value) ? std::optional(value) : std::nullopt;
}

std::optional<BestRecord> ParseBestRecord(std::string_view json) {
  try {
    const Json stored = ParseOrderedJson(json);
    if (!stored.at("step").is_number_integer()) return std::nullopt;
    BestRecord record;
    record.step = stored.at("step");
    record.evaluation = stored.at("eval");
    Criterion& criterion = record.criterion;
    criterion.metric = stored.at("metric");
    // Release 0.2.0 took the direction from the metric's name.
    criterion.lower_is_better = stored.contains("best_is") ? stored.at("best_is") == "lower"
                                                           : criterion.metric.ends_with("loss");
    criterion.data = FromHex(stored.at("data"));
    if (!criterion.ValueIn(record.evaluation)) return std::nullopt;
    for (const std::string& id : stored.value("runs", std::vector<std::string>{"0"})) {
      record.runs.insert(FromHex(id));
    }
    const Json without_gain = stored.value("evaluations_without_gain", Json(0));
    if (!without_gain.is_number_integer()) return std::nullopt;
    record.evaluations_without_gain = without_gain;
    if (!IsStepCount(record.evaluations_without_gain)) return std::nullopt;
    return record;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::string BestsFolder(const std::string& run_dir) { return run_dir + "/best"; }

std::string BestPath(const std::string& run_dir, int64_t step) {
  return absl::StrCat(BestsFolder(run_dir), "/step-", step);
}

absl::Status PublishBest(const StagedModel& model, const std::string& run_dir,
                         const BestRecord& record) {
  Json runs = Json::array();
  for (const uint64_t id : record.runs) runs.push_back(Hex(id));
  const Json json = {{"step", record.step},
                     {"metric", record.criterion.metric},
                     {"best_is", record.criterion.lower_is_better ? "lower" : "higher"},
                     {"data", Hex(record.criterion.data)},
                     {"runs", runs},
                     {"evaluations_without_gain", record.evaluations_without_gain},
                     {"eval", record.evaluation}};
  RETURN_IF_ERROR(
      WriteFileAtomically(absl::StrCat(model.folder, "/", kRecordFile), json.dump(2) + "\n"));
  RETURN_IF_ERROR(
      WriteChecksums(model.folder, {{model.weights_file, model.weights_checksum_line}}));
  return PublishFolder(model.folder, BestPath(run_dir, record.step));
}

absl::StatusOr<BestFolder> BestFolder::Open(const std::string& run_dir, int64_t step,
                                            const ParameterList& parameters,
                                            const std::string& weights_file) {
  const std::string folder = BestPath(run_dir, step);
  RETURN_IF_ERROR(AddChecksumsIfOld(folder));
  ASSIGN_OR_RETURN(std::vector<FileDescriptor> files,
                   OpenNeeded(folder, {weights_file, kRecordFile}));
  ASSIGN_OR_RETURN(ChecksumList checksums, ChecksumList::Read(folder));
  RETURN_IF_ERROR(checksums.CheckFile(kRecordFile, files.back()));
  ASSIGN_OR_RETURN(const std::string json, ReadAll(files.back()));
  std::optional<BestRecord> record = ParseBestRecord(json);
  if (!record || record->step != step) {
    return absl::DataLossError(
        absl::StrCat(folder, "/", kRecordFile, " is not that step's record"));
  }
  ASSIGN_OR_RETURN(ModelReader weights,
                   ModelReader::Open(std::move(files.front()),
                                     absl::StrCat(folder, "/", weights_file), parameters));
  return BestFolder{*std::move(record), std::move(weights), std::move(checksums), weights_file};
}

absl::Status BestFolder::CheckWeights(const std::stop_token& stop) const {
  return checksums.CheckFile(weights_file, weights.file(), stop);
}

}  // namespace shoal::ps
