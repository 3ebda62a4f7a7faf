#include "worker/tasks/answering/question_split.h"

#include <map>
#include <utility>

#include "common/base/status_macros.h"
#include "worker/tasks/base/holdout.h"

namespace shoal::answering {
namespace {

// Gives `side`, whose questions still index `contexts`, the ones it uses.
void CopyContexts(const std::vector<std::string>& contexts, QuestionSet& side) {
  std::map<int32_t, int32_t> indices;
  for (Question& question : side.questions) {
    const auto [index, is_new] = indices.emplace(question.context, side.contexts.size());
    if (is_new) side.contexts.push_back(contexts[question.context]);
    question.context = index->second;
  }
}

}  // namespace

absl::StatusOr<QuestionSplit> HoldOutQuestions(const Config& config, QuestionSet all) {
  const bool by_context = all.contexts.size() > 1;
  ASSIGN_OR_RETURN(const Holdout holdout,
                   by_context ? Holdout::Create(config, std::ssize(all.contexts), "context")
                              : Holdout::Create(config, std::ssize(all.questions), "question"));
  QuestionSplit split;
  for (int64_t index = 0; index < std::ssize(all.questions); ++index) {
    Question& question = all.questions[index];
    const bool held_out = holdout.HoldsOut(by_context ? question.context : index);
    (held_out ? split.eval : split.train).questions.push_back(std::move(question));
  }
  for (QuestionSet* side : {&split.train, &split.eval}) {
    CopyContexts(all.contexts, *side);
    side->allows_no_answer = all.allows_no_answer;
  }
  return split;
}

}  // namespace shoal::answering
