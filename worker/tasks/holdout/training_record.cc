#include "worker/tasks/holdout/training_record.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"

namespace shoal {
namespace {

constexpr int kFormat = 1;
constexpr int64_t kMaxBytesOfAllFilters = 4 * KeyFilter::kMaxBytes;
constexpr int64_t kMaxTokens = 65535;
// The names are in the order of InputKind.
constexpr std::array<std::string_view, 5> kKindNames = {"table", "sentences", "questions", "corpus",
                                                        "images"};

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
  Json json = {{"input", kKindNames[static_cast<int>(training.kind)]},
               {"max_length", training.cut.max_length},
               {"max_question_length", training.cut.max_question_length},
               {"doc_stride", training.cut.doc_stride},
               {"next_sentence", training.cut.next_sentence},
               {"eval_fraction", training.eval_fraction.value_or(0)},
               {"seed", training.seed},
               {"samples", training.samples},
               {"fingerprint", absl::StrCat(absl::Hex(training.fingerprint, absl::kZeroPad16))}};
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
  const auto name = std::ranges::find(kKindNames, json.at("input").get<std::string>());
  Require(name != kKindNames.end(), "input");
  training.kind = static_cast<InputKind>(name - kKindNames.begin());
  training.cut = {
      Integer(json, "max_length", training.kind == InputKind::kImages ? 0 : 3, kMaxTokens),
      Integer(json, "max_question_length", 0, INT32_MAX), Integer(json, "doc_stride", 0, INT32_MAX),
      json.at("next_sentence").get<bool>()};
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

InputKind InputKindOf(TaskKind task) {
  switch (task) {
    case TaskKind::kImageClassification:
      return InputKind::kImages;
    case TaskKind::kTokenClassification:
      return InputKind::kSentences;
    case TaskKind::kQuestionAnswering:
      return InputKind::kQuestions;
    case TaskKind::kPretraining:
      return InputKind::kCorpus;
    case TaskKind::kClassification:
    case TaskKind::kMultiLabel:
    case TaskKind::kRegression:
      break;
  }
  return InputKind::kTable;
}

Cut Cut::Of(const Config& config) {
  const DataConfig& data = config.data;
  if (config.task == TaskKind::kImageClassification) return {};
  if (config.task == TaskKind::kQuestionAnswering) {
    return {data.max_length, data.max_question_length, data.doc_stride};
  }
  return {.max_length = data.max_length, .next_sentence = data.next_sentence};
}

Config Cut::AppliedTo(Config config) const {
  if (config.task != TaskKind::kImageClassification) config.data.max_length = max_length;
  if (config.task == TaskKind::kPretraining) config.data.next_sentence = next_sentence;
  if (config.task == TaskKind::kQuestionAnswering) {
    config.data.max_question_length = max_question_length;
    config.data.doc_stride = doc_stride;
  }
  return config;
}

Training Training::Of(const Config& config, int64_t samples, uint64_t fingerprint) {
  return {.kind = InputKindOf(config.task),
          .cut = Cut::Of(config),
          .eval_fraction = config.data.eval_fraction,
          .seed = config.data.eval_fraction ? config.seed : 0,
          .samples = samples,
          .fingerprint = fingerprint};
}

bool Training::HasSameSamples(const Training& other) const {
  // A corpus's fingerprint counts the samples that are kept, but does not say which they are.
  return kind == other.kind && samples == other.samples && fingerprint == other.fingerprint &&
         (kind != InputKind::kCorpus || seed == other.seed);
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

}  // namespace shoal
