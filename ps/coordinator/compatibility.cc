#include "ps/coordinator/compatibility.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/json_depth.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/keys.h"
#include "ps/coordinator/table_compatibility.h"

namespace shoal::ps {
namespace {

constexpr std::string_view kSeedAdvice =
    ", and if a frozen layer starts from random values, set a seed before the model is made";

bool Has(const ParameterList& list, const std::string& name) {
  return std::ranges::count(list.tensors(), name, &Parameter::name) > 0;
}

bool SameButForDecay(const Parameter& expected, Parameter found) {
  found.decays = expected.decays;
  return found == expected;
}

std::string DescribeTensor(const Parameter& tensor, std::string_view fault) {
  return absl::StrCat("tensor ", tensor.name, ", which ", fault);
}

std::string Fault(const Parameter& expected, const Parameter& found) {
  if (found.name != expected.name) return "comes in another place";
  if (found.shape != expected.shape) {
    return absl::StrCat("has shape [", absl::StrJoin(found.shape, ", "), "] rather than [",
                        absl::StrJoin(expected.shape, ", "), "]");
  }
  if (found.frozen != expected.frozen) return found.frozen ? "is frozen" : "is not frozen";
  if (found.aliases != expected.aliases) return "is tied otherwise";
  return "is of another kind";
}

absl::Status OtherData(std::string_view key, int64_t theirs, int64_t ours) {
  return absl::InvalidArgumentError(absl::StrCat(
      "its ", key, " is not the job's: ",
      theirs == ours ? "the samples differ"
                     : absl::StrCat("it has ", Counted(theirs, "sample"), " and the job ", ours)));
}

std::string DescribeBase(const Manifest& manifest) {
  constexpr size_t kShownDigits = 16;
  if (manifest.base_checksum.empty()) return "none";
  const std::string& name = manifest.base_name;
  return absl::StrCat(name.empty() ? "one without a name" : Printable(name), " (checksum ",
                      manifest.base_checksum.substr(0, kShownDigits), ")");
}

absl::Status CheckSameCallback(const Manifest& theirs, const Manifest& ours) {
  if ((theirs.eval_samples > 0) != (ours.eval_samples > 0)) {
    return absl::InvalidArgumentError(
        ours.eval_samples > 0 ? "it has no evaluate callback, and the job's first worker had one"
                              : "it has an evaluate callback, and the job's first worker had none");
  }
  const auto rows = [](const Manifest& manifest) -> std::string {
    return manifest.traits.evaluates_by_rows ? absl::StrCat(manifest.eval_samples) : "None";
  };
  if (rows(theirs) == rows(ours)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("its eval_samples is ", rows(theirs),
                                                 ", and the job's first worker had ", rows(ours)));
}

bool SameTrainingData(const Manifest& a, const Manifest& b) {
  return a.train_samples == b.train_samples && a.train_fingerprint == b.train_fingerprint;
}

// Whether the files of an export say the same of what the weights mean.
bool SameMeaning(const Manifest& now, const Manifest& earlier) {
  auto meaning = [&now](std::map<std::string, std::string> files) {
    for (const auto& [name, field] : now.traits.meaning_fields) {
      std::string& content = files[name];
      if (field.empty()) content.clear();
      const nlohmann::ordered_json fields = ParseOrderedJson(content);
      if (fields.contains(field)) content = fields[field].dump();
    }
    return files;
  };
  return meaning(now.export_files) == meaning(earlier.export_files);
}

// Says how the first of WorkerTraits::meaning_fields differs, among the files that both exports
// have: "its adapter_config.json has lora_alpha 8 rather than 16".
std::optional<std::string> FirstFieldDifference(const Manifest& expected, const Manifest& found) {
  for (const auto& [file, field] : found.traits.meaning_fields) {
    if (field.empty() || !expected.export_files.contains(file) ||
        !found.export_files.contains(file)) {
      continue;
    }
    const auto value_in = [&](const Manifest& manifest) {
      const nlohmann::ordered_json fields = ParseOrderedJson(manifest.export_files.at(file));
      return fields.contains(field) ? fields[field] : nlohmann::ordered_json();
    };
    if (value_in(found) == value_in(expected)) continue;
    return Printable(absl::StrCat("its ", file, " has ", field, " ", value_in(found).dump(),
                                  " rather than ", value_in(expected).dump()));
  }
  return std::nullopt;
}

// Scores of other data cannot be compared with those by which the best model so far was chosen.
absl::Status CheckSameEvaluation(const Job& job, const Manifest& earlier,
                                 const std::vector<std::string>& allowed_changes) {
  if (job.config.train.best_metric.empty() ||
      job.manifest.eval_fingerprint == earlier.eval_fingerprint ||
      AnyKeyAlters(allowed_changes, &ChangeScope::evaluation)) {
    return absl::OkStatus();
  }
  const bool own_data = job.manifest.traits.supplies_data;
  return absl::InvalidArgumentError(absl::StrCat(
      own_data ? "eval_samples has"
               : job.config.Place("data.eval") + ": its samples, or how they are scored, have",
      " changed since the run in ", job.config.output_dir, " chose its best model; restore ",
      own_data ? "it" : "them",
      ", or give --allow-change data.eval to choose among later steps only"));
}

}  // namespace

std::optional<std::string> FirstDifference(const ParameterList& expected,
                                           const ParameterList& found) {
  if (std::optional<std::string> table = FirstTableDifference(expected, found)) return table;
  const auto [ours, theirs] =
      std::ranges::mismatch(expected.tensors(), found.tensors(), SameButForDecay);
  const bool ours_left = ours != expected.tensors().end();
  const bool theirs_left = theirs != found.tensors().end();
  if (ours_left && (!theirs_left || !Has(found, ours->name))) {
    return DescribeTensor(*ours, "is missing");
  }
  if (!theirs_left) return std::nullopt;
  if (!ours_left || !Has(expected, theirs->name)) return DescribeTensor(*theirs, "is new");
  return DescribeTensor(*ours, Fault(*ours, *theirs));
}

absl::Status CheckOffer(const Job& job, const Offer& offer) {
  const Config& config = job.config;
  const Manifest& manifest = job.manifest;
  const Manifest& theirs = offer.manifest;
  if (offer.device != config.cluster.device) {
    return absl::InvalidArgumentError(
        absl::StrCat("the job runs on ", config.cluster.device == DeviceKind::kCpu ? "cpu" : "cuda",
                     ", and it has ", offer.hardware));
  }
  if (offer.precision != config.train.precision) {
    return absl::InvalidArgumentError(absl::StrCat(
        "another worker has meanwhile settled the job on ", NameOf(*config.train.precision),
        ", and it chose ", NameOf(offer.precision), "; start it again, or set train.precision"));
  }
  if (config.train.deterministic && config.purpose == Purpose::kTrain &&
      offer.kernels != job.kernels) {
    return absl::InvalidArgumentError(
        absl::StrCat("train.deterministic needs the same kernels in every worker, and it has ",
                     offer.kernels, " where the job has ", job.kernels));
  }
  if (theirs.base_checksum != manifest.base_checksum) {
    return absl::InvalidArgumentError(
        absl::StrCat("its frozen base is not the job's: it has ", DescribeBase(theirs),
                     ", and the job ", DescribeBase(manifest),
                     "; load the same weights, in the same dtype, in every worker", kSeedAdvice));
  }
  if (const auto difference = FirstDifference(manifest.parameters, theirs.parameters)) {
    return absl::InvalidArgumentError("its model is not the job's, from " + *difference);
  }
  if (const auto difference = FirstFieldDifference(manifest, theirs);
      difference && manifest.traits.supplies_data) {
    return absl::InvalidArgumentError("its model is not the job's: " + *difference);
  }
  if (theirs.revision != manifest.revision) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it has revision ", theirs.revision, " of the model, and the job ", manifest.revision));
  }
  if (!SameTrainingData(theirs, manifest)) {
    return OtherData(manifest.traits.supplies_data ? "data set" : "data.train",
                     theirs.train_samples, manifest.train_samples);
  }
  if (manifest.traits.evaluates_by_callback) RETURN_IF_ERROR(CheckSameCallback(theirs, manifest));
  if (theirs.eval_samples != manifest.eval_samples ||
      theirs.eval_fingerprint != manifest.eval_fingerprint) {
    return OtherData("data.eval", theirs.eval_samples, manifest.eval_samples);
  }
  if (theirs.traits != manifest.traits || theirs.weights_file != manifest.weights_file) {
    return absl::InvalidArgumentError("it is another kind of worker than the job's first");
  }
  return absl::OkStatus();
}

absl::Status CheckResume(const Job& job, const Manifest& earlier,
                         const std::vector<std::string>& allowed_changes) {
  const Config& config = job.config;
  const Manifest& manifest = job.manifest;
  if (manifest.base_checksum != earlier.base_checksum) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.output_dir, " holds a run with another frozen base: the run has ",
                     DescribeBase(earlier), ", and this script ", DescribeBase(manifest),
                     "; choose another output_dir, or load the run's base in the dtype that it had",
                     kSeedAdvice));
  }
  if (const auto difference = FirstDifference(earlier.parameters, manifest.parameters)) {
    return absl::InvalidArgumentError(absl::StrCat(
        config.output_dir, " holds a run of another model, or with another model.freeze, from ",
        *difference, "; choose another output_dir"));
  }
  if (manifest.weights_file != earlier.weights_file) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.output_dir, " holds a run whose weights go to ", earlier.weights_file,
                     " rather than ", manifest.weights_file, "; choose another output_dir"));
  }
  // A built-in model's files follow from its data and its config, which have their own checks.
  if (const auto difference = FirstFieldDifference(earlier, manifest);
      difference && manifest.traits.supplies_data) {
    return absl::InvalidArgumentError(absl::StrCat("this script's model is not that of the run in ",
                                                   config.output_dir, ": ", *difference,
                                                   "; restore that, or choose another output_dir"));
  }
  if (config.data.eval_fraction && manifest.traits.fingerprint_ignores_split &&
      AnyKeyAlters(allowed_changes, &ChangeScope::split)) {
    return absl::InvalidArgumentError(
        absl::StrCat(config.Place("seed"),
                     ": with another seed, data.eval_fraction would hold out text that "
                     "the model was trained on; keep the seed, or give data.eval in its place"));
  }
  if (SameTrainingData(manifest, earlier)) {
    return CheckSameEvaluation(job, earlier, allowed_changes);
  }
  if (config.data.eval_fraction) {
    return absl::InvalidArgumentError(absl::StrCat(
        config.Place("data.train"), ": its samples have changed since the run in ",
        config.output_dir,
        " began, so data.eval_fraction would hold out rows that the model was trained on; choose "
        "another output_dir, or give data.eval in its place and go on with --allow-change "
        "data.train --allow-change data.eval_fraction"));
  }
  if (AnyKeyAlters(allowed_changes, &ChangeScope::samples)) {
    if (manifest.traits.supplies_data || SameMeaning(manifest, earlier) ||
        AnyKeyAlters(allowed_changes, &ChangeScope::meaning)) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(absl::StrCat(
        config.Place("data.train"), ": its classes are not those that the run in ",
        config.output_dir,
        " has learnt; list them in that order in data.labels, and --allow-change data.labels"));
  }
  if (manifest.traits.supplies_data) {
    const std::string change = manifest.train_samples == earlier.train_samples
                                   ? "data_id is not what it was"
                                   : absl::StrCat("num_samples is ", manifest.train_samples,
                                                  ", and was ", earlier.train_samples);
    return absl::InvalidArgumentError(
        absl::StrCat(change, " when the run in ", config.output_dir,
                     " began; choose another output_dir, or go on with --allow-change data.train"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      config.Place("data.train"), ": its samples have changed since the run in ", config.output_dir,
      " began; choose another output_dir, or go on with --allow-change data.train"));
}

}  // namespace shoal::ps
