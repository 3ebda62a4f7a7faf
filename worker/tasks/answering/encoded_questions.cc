#include "worker/tasks/answering/encoded_questions.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "worker/io/files/input_error.h"

namespace shoal::answering {
namespace {

// Numbers of questions, for the notes.
struct Counts {
  int64_t without_answer = 0;
  int64_t cut = 0;
  int64_t answer_in_no_window = 0;
  int64_t smaller_overlap = 0;

  void Add(const Settings& settings, const Question& source, const EncodedQuestion& question) {
    const Windows& windows = question.windows;
    if (windows.count() > 1 && windows.overlap() < settings.doc_stride) ++smaller_overlap;
    bool held = false;
    for (int64_t window = 0; window < windows.count() && !held; ++window) {
      held = question.HoldsAnswer(window);
    }
    if (!held) ++(source.answers.empty() ? without_answer : answer_in_no_window);
  }
};

void AddNotes(const Config& config, const EncodedQuestions& encoded, const Counts& counts,
              std::string_view title, std::vector<std::string>& notes) {
  std::string note = absl::StrCat(title, ": ", Counted(std::ssize(encoded.questions), "question"),
                                  " in ", Counted(encoded.first_samples.back(), "window"));
  if (counts.without_answer > 0 && config.purpose != Purpose::kPredict) {
    absl::StrAppend(&note, ", ", counts.without_answer, " with no answer");
  }
  if (counts.cut > 0) absl::StrAppend(&note, ", ", Counted(counts.cut, "question"), " cut short");
  if (counts.answer_in_no_window > 0) {
    absl::StrAppend(&note, ", ", Counted(counts.answer_in_no_window, "answer"),
                    " whole in no window");
  }
  notes.push_back(std::move(note));
  if (counts.smaller_overlap == 0) return;
  notes.push_back(absl::StrCat(
      title, ": data.doc_stride ", config.task_settings.Of<Settings>().doc_stride,
      " does not fit in data.max_length ", config.data.max_length, " beside ",
      Counted(counts.smaller_overlap, "question"), "; their windows overlap by half instead"));
}

void SetAnswer(TextRange answer, const std::vector<TextRange>& tokens, EncodedQuestion& question) {
  if (answer.begin == answer.end) return;
  const auto begin = std::ranges::upper_bound(tokens, answer.begin, {}, &TextRange::end);
  const auto end = std::ranges::lower_bound(begin, tokens.end(), answer.end, {}, &TextRange::begin);
  question.answer_begin = static_cast<int32_t>(begin - tokens.begin());
  question.answer_end = static_cast<int32_t>(end - tokens.begin());
}

}  // namespace

absl::StatusOr<std::shared_ptr<const EncodedQuestions>> EncodeQuestions(
    const Config& config, const Tokenizer& tokenizer, QuestionSet set, std::string_view title,
    std::vector<std::string>& notes) {
  if (config.data.max_length < Windows::kMinLength) {
    return InputError(config.Place("data.max_length"), config.data.max_length,
                      " leaves no room for a question and a context; the least is ",
                      Windows::kMinLength);
  }
  EncodedQuestions encoded = {.cls_id = tokenizer.cls_id(), .sep_id = tokenizer.sep_id()};
  encoded.contexts.reserve(set.contexts.size());
  for (const std::string& context : set.contexts) {
    encoded.contexts.push_back(tokenizer.TokenizeWithOffsets(context));
  }
  const Settings& settings = config.task_settings.Of<Settings>();
  Counts counts;
  encoded.questions.reserve(set.questions.size());
  for (const Question& source : set.questions) {
    const TokensWithOffsets& context = encoded.contexts[source.context];
    std::vector<int32_t> ids = tokenizer.Tokenize(source.text);
    const Windows windows(settings, config.data.max_length, std::ssize(ids),
                          std::ssize(context.ids));
    if (windows.count() > EncodedQuestions::kMaxWindows) {
      return InputError(config.Place("data.doc_stride"), "question ", Quoted(source.text),
                        " needs ", Counted(windows.count(), "window"), ", and the limit is ",
                        EncodedQuestions::kMaxWindows,
                        "; lower this, raise data.max_length, or divide the context");
    }
    if (windows.question_tokens() < std::ssize(ids)) ++counts.cut;
    ids.resize(windows.question_tokens());
    EncodedQuestion question = {std::move(ids), windows};
    SetAnswer(source.first_answer, context.offsets, question);
    counts.Add(settings, source, question);
    encoded.questions.push_back(std::move(question));
    encoded.first_samples.push_back(encoded.first_samples.back() + windows.count());
  }
  if (encoded.first_samples.back() > INT32_MAX) {
    return InputError(title, "has more than the limit of ", Counted(INT32_MAX, "window"));
  }
  AddNotes(config, encoded, counts, title, notes);
  encoded.source = std::move(set);
  return std::make_shared<const EncodedQuestions>(std::move(encoded));
}

}  // namespace shoal::answering
