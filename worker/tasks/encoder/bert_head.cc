#include "worker/tasks/encoder/bert_head.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "worker/io/files/input_error.h"
#include "worker/io/labels/classes.h"

namespace shoal {
namespace {

// Architectures without a classifier. Older versions of transformers left such a name in the
// config.json of a fine-tuned model, where it says nothing about the classifier.
constexpr std::string_view kWithoutClassifier[] = {
    "BertModel", "BertForMaskedLM", "BertForNextSentencePrediction", "BertForPreTraining",
    "BertForQuestionAnswering"};

// Says how the stored classifier was trained for another task; empty if nothing shows that it was.
std::string OtherTask(const Json& fields, const BertHeadNames& names) {
  for (const Json& stored : Member(fields, "architectures")) {
    if (!stored.is_string() || stored == Json(names.architecture) ||
        std::ranges::count(kWithoutClassifier, stored.get<std::string>()) > 0) {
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

}  // namespace

BertHeadNames NamesOf(BertHead head) {
  constexpr std::string_view kSequence = "BertForSequenceClassification";
  switch (head) {
    case BertHead::kClassification:
      return {kSequence, "classifier.", "single_label_classification"};
    case BertHead::kMultiLabel:
      return {kSequence, "classifier.", "multi_label_classification"};
    case BertHead::kRegression:
      return {kSequence, "classifier.", "regression"};
    case BertHead::kTokens:
      return {"BertForTokenClassification", "classifier."};
    case BertHead::kSpans:
      return {"BertForQuestionAnswering", "qa_outputs."};
    case BertHead::kMaskedLm:
      return {"BertForMaskedLM", "cls.predictions."};
    case BertHead::kPretraining:
      break;
  }
  return {"BertForPreTraining", "cls.predictions."};
}

absl::StatusOr<HeadReuse> ChooseHeadReuse(const Config& config, const ModelConfigFile& file,
                                          BertHead head,
                                          const std::vector<std::string>& class_names) {
  const BertHeadNames names = NamesOf(head);
  if (names.prefix == "cls.predictions." && Member(file.fields, "tie_word_embeddings") == false) {
    return InputError(file.path, "tie_word_embeddings is false; pre-training needs a tied decoder");
  }
  if (names.prefix != "classifier.") return HeadReuse();
  const bool trains = config.purpose == Purpose::kTrain;
  if (const std::string other = OtherTask(file.fields, names); !other.empty()) {
    if (!trains) return InputError(file.path, other);
    return HeadReuse{.why_new = other};
  }
  // A job that does not train has taken its classes from the model, in the model's order.
  if (!trains || head == BertHead::kRegression) return HeadReuse();
  return MatchClasses(HeadNamesIn(file.fields), class_names, Classes::AreListed(config));
}

}  // namespace shoal
