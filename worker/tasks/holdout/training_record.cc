#include "worker/tasks/holdout/training_record.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/file/keys.h"
#include "worker/io/files/input_error.h"

namespace shoal::holdout {
namespace {

constexpr int kFormat = 1;
constexpr int64_t kMaxBytesOfAllFilters = 4 * KeyFilter::kMaxBytes;
constexpr int64_t kMaxTokens = 65535;

// Returns null if no task reads that kind of data.
const TaskSpec* TaskOfKind(std::string_view kind) {
  const auto task = std::ranges::find(RegisteredTasks(), kind, &TaskSpec::data_kind);
  return task == RegisteredTasks().end() ? nullptr : *task;
}

const ConfigKey& DataKey(std::string_view name) { return *FindKey(absl::StrCat("data.", name)); }

int64_t FilterBytes(const Training& training) {
  return training.keys ? std::ssize(training.keys->bits()) : 0;
}

void ShrinkFilters(std::vector<Training>& trainings) {
  int64_t total = 0;
  for (const Training& training : trainings) total += FilterBytes(training);
  while (total > kMaxBytesOfAllFilters) {
    Training& largest = *std::ranges::max_element(trainings, {}, FilterBytes);
    if (FilterBytes(largest) <= KeyFilter::kMinBytes) return;
    largest.keys->Halve();
    total -= FilterBytes(largest);
  }
}

Json ToJson(const Training& training) {
  Json json = {{"input", training.kind},
               {"max_length", training.cut.max_length},
               {"eval_fraction", training.eval_fraction.value_or(0)},
               {"seed", training.seed},
               {"samples", training.samples},
               {"fingerprint", absl::StrCat(absl::Hex(training.fingerprint, absl::kZeroPad16))}};
  json.update(training.cut.task_keys);
  if (training.keys) {
    json["filter"] = absl::Base64Escape(training.keys->bits());
    json["filter_probes"] = training.keys->probes();
    json["filter_share"] = training.keyed_share;
  }
  return json;
}

void Require(bool holds, std::string_view field) {
  if (!holds) throw std::invalid_argument(absl::StrCat("its ", field, " is not valid"));
}

int64_t Integer(const Json& json, std::string_view field, int64_t least, int64_t most) {
  const Json& value = Member(json, field);
  Require(value.is_number_integer(), field);
  const auto number = value.get<int64_t>();
  Require(least <= number && number <= most, field);
  return number;
}

Training FromJson(const Json& json) {
  Training training;
  const TaskSpec* task = TaskOfKind(json.at("input").get<std::string>());
  Require(task != nullptr, "input");
  training.kind = task->data_kind;
  Cut& cut = training.cut;
  cut.max_length = Integer(json, "max_length", task->input == Modality::kText ? 3 : 0, kMaxTokens);
  for (const std::string_view key : task->cut_keys) {
    const Json& value = cut.task_keys[key] = Member(json, key);
    Require(value.is_boolean() || (value.is_number() && value >= 0), key);
  }
  const auto fraction = json.at("eval_fraction").get<double>();
  Require(0 <= fraction && fraction < 1, "eval_fraction");
  if (fraction > 0) training.eval_fraction = fraction;
  training.seed = Integer(json, "seed", INT64_MIN, INT64_MAX);
  training.samples = Integer(json, "samples", 0, INT32_MAX);
  Require(absl::SimpleHexAtoi(json.at("fingerprint").get<std::string>(), &training.fingerprint),
          "fingerprint");
  if (!json.contains("filter")) return training;
  std::string bits;
  Require(absl::Base64Unescape(json.at("filter").get<std::string>(), &bits), "filter");
  training.keys = KeyFilter::FromParts(std::move(bits), Integer(json, "filter_probes", 1, 64));
  Require(training.keys.has_value(), "filter");
  training.keyed_share = json.at("filter_share").get<double>();
  Require(0 < training.keyed_share && training.keyed_share <= 1, "filter_share");
  return training;
}

}  // namespace

Cut Cut::Of(const Config& config) {
  Cut cut = {config.task->input == Modality::kText ? config.data.max_length : 0};
  for (const std::string_view key : config.task->cut_keys) {
    cut.task_keys[key] = Json::parse(DataKey(key).write(config));
  }
  return cut;
}

Config Cut::AppliedTo(Config config) const {
  if (config.task->input == Modality::kText) config.data.max_length = max_length;
  for (const std::string_view key : config.task->cut_keys) {
    // A value out of the key's range, such as the 0 of an unknown cut, leaves the job's own.
    DataKey(key).read(YAML::Node(Member(task_keys, key).dump()), config).IgnoreError();
  }
  return config;
}

std::string Cut::Describe(const TaskSpec& task) const {
  std::string text = absl::StrCat("data.max_length ", max_length);
  for (const std::string_view key : task.cut_keys) {
    absl::StrAppend(&text, ", data.", key, " ", Member(task_keys, key).dump());
  }
  return text;
}

Training Training::Of(const Config& config, int64_t samples, uint64_t fingerprint) {
  return {.kind = config.task->data_kind,
          .cut = Cut::Of(config),
          .eval_fraction = config.data.eval_fraction,
          .seed = config.data.eval_fraction ? config.seed : 0,
          .samples = samples,
          .fingerprint = fingerprint};
}

bool Training::HasSameSamples(const Training& other) const {
  // A corpus's fingerprint counts the samples that are kept, but does not say which they are.
  return kind == other.kind && samples == other.samples && fingerprint == other.fingerprint &&
         (!TaskOfKind(kind)->reads_corpus || seed == other.seed);
}

std::string TrainingRecordText(std::vector<Training> trainings) {
  std::vector<Training> distinct;
  for (Training& training : trainings) {
    const auto same = std::ranges::find_if(
        distinct, [&](const Training& other) { return other.HasSameSamples(training); });
    if (same == distinct.end()) {
      distinct.push_back(std::move(training));
    } else if (!same->keys) {
      *same = std::move(training);
    }
  }
  ShrinkFilters(distinct);
  Json list = Json::array();
  for (const Training& training : distinct) list.push_back(ToJson(training));
  return JsonFileText({{"format", kFormat}, {"trainings", std::move(list)}});
}

absl::StatusOr<std::vector<Training>> ParseTrainingRecord(std::string_view text,
                                                          std::string_view place) {
  ASSIGN_OR_RETURN(const Json json, ParseJson(text, place));
  try {
    Require(Member(json, "format") == kFormat, "format");
    Require(Member(json, "trainings").is_array(), "list of trainings");
    std::vector<Training> trainings;
    for (const Json& item : json.at("trainings")) trainings.push_back(FromJson(item));
    return trainings;
  } catch (const std::exception& error) {
    return InputError(place, "is damaged, or a later release wrote it: ", Printable(error.what()));
  }
}

}  // namespace shoal::holdout
