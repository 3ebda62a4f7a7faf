#include "worker/tasks/encoder/bert_task.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "models/encoder/bert_variants.h"
#include "worker/io/files/input_error.h"
#include "worker/io/labels/classes.h"
#include "worker/io/tokenizer/spec_writer.h"
#include "worker/tasks/base/class_names.h"
#include "worker/tasks/base/initial_weights.h"
#include "worker/tasks/base/model_config.h"
#include "worker/tasks/base/pretrained_weights.h"

namespace shoal {
namespace {

// The names by which transformers knows a head.
struct BertHeadNames {
  std::string_view class_suffix;  // The name of the model's class, after its family's prefix.
  std::string prefix;             // The names of the head's tensors begin with this.
  std::string_view problem_type;
  std::string architecture;  // The whole name of the model's class.
};

constexpr std::string_view kSequenceClass = "ForSequenceClassification";
constexpr std::string_view kTokenClass = "ForTokenClassification";

// Classes without a classifier. Older versions of transformers left such a name in the config.json
// of a fine-tuned model, where it says nothing about the classifier.
constexpr std::string_view kWithoutClassifier[] = {
    "Model", "ForMaskedLM", "ForNextSentencePrediction", "ForPreTraining", "ForQuestionAnswering"};

// Any family's prefix is taken off, since XLM-R's checkpoints may name RoBERTa's classes.
std::string_view ClassSuffix(std::string_view name) {
  for (const EncoderFamily& family : EncoderFamilies()) {
    if (name.starts_with(family.class_prefix)) return name.substr(family.class_prefix.size());
  }
  return name;
}

// Says how the stored classifier was trained for another task; empty if nothing shows that it was.
std::string OtherTask(const Json& fields, const BertHeadNames& names) {
  for (const Json& stored : Member(fields, "architectures")) {
    if (!stored.is_string()) continue;
    const std::string_view suffix = ClassSuffix(stored.get_ref<const std::string&>());
    if (suffix == names.class_suffix || std::ranges::count(kWithoutClassifier, suffix) > 0) {
      continue;
    }
    return absl::StrCat("the model is a ", ShowJson(stored), ", and this task needs a ",
                        names.architecture);
  }
  const Json& problem = Member(fields, "problem_type");
  if (problem.is_null() || names.problem_type.empty() || problem == Json(names.problem_type)) {
    return "";
  }
  return absl::StrCat("the model was trained for ", ShowJson(problem), ", and this task is ",
                      names.problem_type);
}

BertHeadNames NamesOf(const EncoderFamily& family, BertHead head) {
  const encoder::VariantTraits& traits = encoder::TraitsOf(family.variant);
  const std::string classifier = absl::StrCat(traits.pooled.classifier, ".");
  const auto names = [&](std::string_view suffix, std::string_view prefix,
                         std::string_view problem_type = "") {
    return BertHeadNames{suffix, std::string(prefix), problem_type,
                         absl::StrCat(family.class_prefix, suffix)};
  };
  switch (head) {
    case BertHead::kClassification:
      return names(kSequenceClass, classifier, "single_label_classification");
    case BertHead::kMultiLabel:
      return names(kSequenceClass, classifier, "multi_label_classification");
    case BertHead::kRegression:
      return names(kSequenceClass, classifier, "regression");
    case BertHead::kTokens:
      return names(kTokenClass, "classifier.");
    case BertHead::kSpans:
      return names("ForQuestionAnswering", "qa_outputs.");
    case BertHead::kMaskedLm:
      return names("ForMaskedLM", traits.masked_lm.prefix);
    case BertHead::kPretraining:
      break;
  }
  return names("ForPreTraining", traits.masked_lm.prefix);
}

LoadingRules RulesFor(const EncoderFamily& family, const BertHeadNames& names,
                      const HeadReuse& reuse) {
  const encoder::VariantTraits& traits = encoder::TraitsOf(family.variant);
  return {.base = std::string(traits.base),
          .optional = {absl::StrCat(traits.pooled.pooler, "."), "cls.seq_relationship."},
          .head = names.prefix,
          .head_reuse = reuse,
          .tied = {{"embeddings.word_embeddings.weight", std::string(family.decoder_weight)},
                   {absl::StrCat(traits.masked_lm.prefix, traits.masked_lm.decoder_bias),
                    std::string(family.decoder_bias)}}};
}

// Finds out from the pretrained model's config whether its head means what the job's does. A head
// that does not is new in training, and an error in a job that does not train.
absl::StatusOr<HeadReuse> ChooseHeadReuse(const Config& config, const BertSource& source,
                                          BertHead head, const BertHeadNames& names,
                                          const std::vector<std::string>& class_names) {
  const ModelConfigFile& file = source.config_file;
  const bool has_decoder = head == BertHead::kMaskedLm || head == BertHead::kPretraining;
  if (has_decoder && Member(file.fields, "tie_word_embeddings") == false) {
    return InputError(file.path, "tie_word_embeddings is false; pre-training needs a tied decoder");
  }
  if (has_decoder || head == BertHead::kSpans) return HeadReuse();
  const bool trains = config.purpose == Purpose::kTrain;
  if (const std::string other = OtherTask(file.fields, names); !other.empty()) {
    if (!trains) return InputError(file.path, other);
    return HeadReuse{.why_new = other};
  }
  // A job that does not train has taken its classes from the model, in the model's order.
  if (!trains || head == BertHead::kRegression) return HeadReuse();
  return MatchClasses(HeadNamesIn(file.fields), class_names,
                      Classes::AreListed(config) || source.data_orders_classes);
}

// The task decides the architecture, so `model.config` may only repeat it.
absl::Status CheckStatedArchitecture(const Config& config, const Json& architectures) {
  const auto stated = config.model.config.find("architectures");
  if (stated == config.model.config.end()) return absl::OkStatus();
  const std::string place = config.Place("model.config.architectures");
  ASSIGN_OR_RETURN(const Json value, ParseJson(stated->second, place));
  if (value.is_null() || value == architectures) return absl::OkStatus();
  return InputError(place, ShowJson(value), " has no effect, because the job's task makes it ",
                    ShowJson(architectures), "; remove it, or set task");
}

}  // namespace

absl::StatusOr<std::string> FetchBert(const Config& config) {
  ASSIGN_OR_RETURN(const BertSource source, OpenBertSource(config));
  if (source.pretrained == nullptr) return "";
  RETURN_IF_ERROR(OpenWeightFiles(*source.pretrained).status());
  return source.pretrained->commit();
}

absl::Status AddBert(const Config& config, BertSource source, BertHead head,
                     const std::vector<std::string>& class_names, Task& task) {
  const EncoderFamily& family = *source.settings.family;
  const BertHeadNames names = NamesOf(family, head);
  const Json architectures = Json::array({names.architecture});
  RETURN_IF_ERROR(CheckStatedArchitecture(config, architectures));
  ASSIGN_OR_RETURN(const HeadReuse reuse,
                   ChooseHeadReuse(config, source, head, names, class_names));
  const BertConfig& bert = source.settings.bert;
  task.notes.push_back(source.tokenizer.note);
  task.model = MakeBert(bert, head, static_cast<int>(class_names.size()));
  task.notes.push_back(absl::StrCat(
      "Model: ", family.title, ", ", Counted(bert.num_hidden_layers, "layer"), " of width ",
      bert.hidden_size, ", ", Counted(task.model->parameters().total_size(), "parameter")));
  RETURN_IF_ERROR(SetInitialWeights({.seed = static_cast<uint64_t>(config.seed),
                                     .folder = source.pretrained.get(),
                                     .rules = RulesFor(family, names, reuse),
                                     .needs_head = config.purpose != Purpose::kTrain},
                                    task));

  Json& fields = source.settings.fields;
  fields["architectures"] = architectures;
  task.export_files = TokenizerFiles(source.tokenizer.spec, MaxTokensOf(bert));
  task.export_files["config.json"] =
      ClassifierConfigText(std::move(fields), class_names, names.problem_type);
  return absl::OkStatus();
}

}  // namespace shoal
