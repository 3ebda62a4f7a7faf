#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/json_file.h"
#include "worker/tasks/answering/answering_scorer.h"
#include "worker/tasks/answering/encoded_questions.h"
#include "worker/tasks/answering/question_reader.h"
#include "worker/tasks/answering/spec/answering_spec.h"
#include "worker/tasks/base/task.h"
#include "worker/tasks/encoder/bert_source.h"
#include "worker/tasks/encoder/bert_task.h"

namespace shoal::answering {
namespace {

// The field of an export's config.json that says whether the model learnt to give no answer.
constexpr char kNoAnswerField[] = "allow_no_answer";

absl::StatusOr<QuestionSplit> ReadSplit(const Config& config, std::vector<std::string>& notes) {
  QuestionSplit split;
  if (config.purpose == Purpose::kTrain || config.data.eval_fraction) {
    ASSIGN_OR_RETURN(split.train, ReadQuestions(config, DataKey::kTrain, notes));
  }
  if (config.data.eval_fraction) return HoldOutQuestions(config, split.train);
  if (!config.data.eval.empty()) {
    ASSIGN_OR_RETURN(split.eval, ReadQuestions(config, DataKey::kEval, notes));
  }
  return split;
}

AnsweringScorer::Options ScorerOptions(const Config& config, const QuestionSet& eval,
                                       const Json& model, std::vector<std::string>& notes) {
  const Settings& settings = config.task_settings.Of<Settings>();
  const bool allow = settings.allow_no_answer.value_or(
      eval.allows_no_answer.value_or(Member(model, kNoAnswerField) == true));
  if (!settings.allow_no_answer.has_value()) {
    notes.push_back(
        absl::StrCat(allow ? "A question may get no answer" : "Every question gets an answer",
                     " (guessed from the ", eval.allows_no_answer.has_value() ? "data" : "model",
                     "; see data.allow_no_answer)"));
  }
  AnsweringScorer::Options options = {.max_answer_length = settings.max_answer_length};
  if (allow) options.no_answer_threshold = settings.no_answer_threshold;
  return options;
}

absl::StatusOr<Task> LoadAnsweringTask(const Config& config) {
  Task task;
  ASSIGN_OR_RETURN(QuestionSplit split, ReadSplit(config, task.notes));
  ASSIGN_OR_RETURN(BertSource source, OpenBertSource(config));
  const Tokenizer tokenizer(source.tokenizer.spec);
  if (config.purpose == Purpose::kTrain) {
    source.settings.fields[kNoAnswerField] =
        config.task_settings.Of<Settings>().allow_no_answer.value_or(
            split.train.allows_no_answer.value_or(false));
    ASSIGN_OR_RETURN(auto train, EncodeQuestions(config, tokenizer, std::move(split.train),
                                                 "Training data", task.notes));
    task.train = std::make_unique<AnsweringDataset>(std::move(train));
  }
  if (!split.eval.questions.empty()) {
    ASSIGN_OR_RETURN(const auto eval, EncodeQuestions(config, tokenizer, std::move(split.eval),
                                                      EvalTitle(config), task.notes));
    task.eval = std::make_unique<AnsweringDataset>(eval);
    task.scorer = std::make_unique<AnsweringScorer>(
        eval, ScorerOptions(config, eval->source, source.config_file.fields, task.notes));
  }
  RETURN_IF_ERROR(AddBert(config, std::move(source), BertHead::kSpans, {}, task));
  return task;
}

}  // namespace

const TaskLoader kLoader = {FetchBert, LoadAnsweringTask};

}  // namespace shoal::answering
