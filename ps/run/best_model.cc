#include "ps/run/best_model.h"

#include <cmath>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/files.h"
#include "common/json_depth.h"
#include "common/metrics.h"
#include "common/status_macros.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;

// It is written last, so a folder that has one is whole.
constexpr std::string_view kRecordFile = "/evaluation.json";

std::vector<std::string> StepFolders(const std::string& root) {
  std::vector<std::string> folders;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(root, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with("step-")) folders.push_back(entry->path());
  }
  return folders;
}

}  // namespace

BestModel::BestModel(const Config& config, const Manifest& manifest, int64_t total_steps)
    : root_(config.output_dir + "/best"),
      metric_(config.train.best_metric),
      data_(absl::StrCat(absl::Hex(manifest.eval_fingerprint, absl::kZeroPad16))) {
  for (const std::string& folder : StepFolders(root_)) {
    Json record =
        ParseOrderedJson(ReadFile(absl::StrCat(folder, kRecordFile), 1 << 20).value_or(""));
    if (!record.is_object() || record["metric"] != metric_ || record["data"] != data_ ||
        !record["step"].is_number_integer()) {
      continue;
    }
    const auto step = record["step"].get<int64_t>();
    if (step <= total_steps && folder == FolderOf(step) && IsBeatenBy(record["eval"])) {
      best_ = {step, record["eval"]};
    }
  }
}

bool BestModel::IsBeatenBy(const Evaluation& evaluation) const {
  const auto found = evaluation.find(metric_);
  if (found == evaluation.end() || !found->is_number()) return false;
  const auto value = found->get<double>();
  if (!std::isfinite(value)) return false;
  if (!best_) return true;
  const auto standing = best_->evaluation[metric_].get<double>();
  return LowerIsBetter(metric_) ? value < standing : value > standing;
}

std::string BestModel::FolderOf(int64_t step) const { return absl::StrCat(root_, "/step-", step); }

absl::Status BestModel::Accept(Entry entry) {
  const std::string folder = FolderOf(entry.step);
  const Json record = {
      {"step", entry.step}, {"metric", metric_}, {"data", data_}, {"eval", entry.evaluation}};
  RETURN_IF_ERROR(WriteFileAtomically(absl::StrCat(folder, kRecordFile), record.dump(2) + "\n"));
  best_ = std::move(entry);
  for (const std::string& other : StepFolders(root_)) {
    if (other == folder) continue;
    // The record first, so that a crash leaves no part of a model that looks whole.
    std::error_code ignored;
    std::filesystem::remove(absl::StrCat(other, kRecordFile), ignored);
    std::filesystem::remove_all(other, ignored);
  }
  return absl::OkStatus();
}

}  // namespace shoal
