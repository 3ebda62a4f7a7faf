#include "worker/tasks/answering/encoded_questions.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/input_error.h"
#include "worker/io/tokenizer/characters.h"
#include "worker/tasks/base/tokenize_in_chunks.h"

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

void SetAnswer(TextRange answer, absl::Span<const TextRange> tokens, TokenizerKind kind,
               EncodedQuestion& question) {
  if (answer.begin == answer.end) return;
  auto begin = std::ranges::upper_bound(tokens, answer.begin, {}, &TextRange::end);
  auto end = std::ranges::lower_bound(begin, tokens.end(), answer.end, {}, &TextRange::begin);
  // BPE and Unigram often make several tokens of one character. As in transformers' run_qa.py, the
  // answer then begins at the last of them and ends at the first, but never before it begins.
  if (kind != TokenizerKind::kWordPiece) {
    while (end - begin > 1 && begin[1].begin <= answer.begin) ++begin;
    while (end - begin > 1 && end[-2].end >= answer.end) --end;
  }
  question.answer_begin = static_cast<int32_t>(begin - tokens.begin());
  question.answer_end = static_cast<int32_t>(end - tokens.begin());
}

absl::Status EncodeContexts(const Config& config, const Tokenizer& tokenizer,
                            const SpillStrings& contexts, std::string_view title,
                            EncodedQuestions& encoded) {
  constexpr int64_t kChunkContexts = 128;
  using Chunk = std::vector<TokensWithOffsets>;
  return TokenizeInChunks<Chunk>(
      config, title, contexts.size(), kChunkContexts,
      [&](int64_t begin, int64_t end) {
        Chunk chunk(end - begin);
        for (TokensWithOffsets& tokens : chunk) {
          tokens = tokenizer.TokenizeWithOffsets(contexts[begin++]);
        }
        return chunk;
      },
      [&encoded](const Chunk& chunk) {
        for (const TokensWithOffsets& tokens : chunk) {
          encoded.context_ids.append(tokens.ids);
          encoded.context_offsets.append(tokens.offsets);
          encoded.context_starts.push_back(std::ssize(encoded.context_ids));
        }
      });
}

}  // namespace

absl::StatusOr<std::shared_ptr<const EncodedQuestions>> EncodeQuestions(
    const Config& config, const Tokenizer& tokenizer, QuestionSet set, std::string_view title,
    std::vector<std::string>& notes) {
  const int separators = tokenizer.pair_separators();
  if (config.data.max_length < Windows::MinLength(separators)) {
    return InputError(config.Place("data.max_length"), config.data.max_length,
                      " leaves no room for a question and a context; the least is ",
                      Windows::MinLength(separators));
  }
  EncodedQuestions encoded = {.cls_id = tokenizer.cls_id(),
                              .sep_id = tokenizer.sep_id(),
                              .separators = separators,
                              .context_type = tokenizer.has_token_types() ? 1 : 0};
  RETURN_IF_ERROR(EncodeContexts(config, tokenizer, set.contexts, title, encoded));
  const Settings& settings = config.task_settings.Of<Settings>();
  Counts counts;
  for (const Question& source : set.questions) {
    const absl::Span<const TextRange> context = encoded.ContextOffsets(source.context);
    // As in run_qa.py, spaces before a question make no tokens.
    const std::string_view text = source.text;
    std::vector<int32_t> ids = tokenizer.Tokenize(text.substr(LeadingSpaces(text).size()));
    const Windows windows(settings, config.data.max_length, separators, std::ssize(ids),
                          std::ssize(context));
    if (windows.count() > EncodedQuestions::kMaxWindows) {
      return InputError(config.Place("data.doc_stride"), "question ", Quoted(source.text),
                        " needs ", Counted(windows.count(), "window"), ", and the limit is ",
                        EncodedQuestions::kMaxWindows,
                        "; lower this, raise data.max_length, or divide the context");
    }
    if (windows.question_tokens() < std::ssize(ids)) ++counts.cut;
    ids.resize(windows.question_tokens());
    EncodedQuestion question = {std::ssize(encoded.question_ids), windows};
    encoded.question_ids.append(ids);
    SetAnswer(source.first_answer, context, tokenizer.kind(), question);
    counts.Add(settings, source, question);
    encoded.questions.push_back(question);
    encoded.first_samples.push_back(encoded.first_samples.back() + windows.count());
  }
  if (encoded.first_samples.back() > INT32_MAX) {
    return InputError(title, "has more than the limit of ", Counted(INT32_MAX, "window"));
  }
  AddNotes(config, encoded, counts, title, notes);
  encoded.source = std::move(set);
  return std::make_shared<const EncodedQuestions>(std::move(encoded));
}

std::pair<int64_t, int64_t> AnsweringDataset::Find(int32_t sample) const {
  const auto first = std::ranges::upper_bound(data_->first_samples, sample) - 1;
  return {first - data_->first_samples.begin(), sample - *first};
}

int AnsweringDataset::Tokens(int32_t sample, int64_t /*epoch*/) const {
  const auto [index, window] = Find(sample);
  return static_cast<int>(data_->questions[index].windows.SampleTokens(window));
}

void AnsweringDataset::Fill(absl::Span<const int32_t> samples, int64_t /*epoch*/,
                            Batch& batch) const {
  batch.samples.assign(samples.begin(), samples.end());
  batch.labels.clear();
  batch.offsets.assign(1, 0);
  batch.token_types.clear();
  std::vector<int32_t>& ids = batch.token_ids;
  ids.clear();
  for (const int32_t sample : samples) {
    const auto [index, window] = Find(sample);
    const EncodedQuestion& question = data_->questions[index];
    const Windows& windows = question.windows;
    const int32_t* const context =
        data_->ContextIds(data_->source.questions.ContextOf(index)).data();
    const absl::Span<const int32_t> question_ids = data_->QuestionIds(question);
    ids.push_back(data_->cls_id);
    ids.insert(ids.end(), question_ids.begin(), question_ids.end());
    ids.resize(ids.size() + data_->separators, data_->sep_id);
    batch.token_types.resize(ids.size(), 0);
    ids.insert(ids.end(), context + windows.Begin(window), context + windows.End(window));
    ids.push_back(data_->sep_id);
    batch.token_types.resize(ids.size(), data_->context_type);
    batch.offsets.push_back(static_cast<int32_t>(ids.size()));

    const bool held = question.HoldsAnswer(window);
    const auto shift = static_cast<int32_t>(windows.first_position() - windows.Begin(window));
    batch.labels.push_back(held ? shift + question.answer_begin : 0);
    batch.labels.push_back(held ? shift + question.answer_end - 1 : 0);
  }
}

uint64_t AnsweringDataset::Fingerprint() const {
  SpillArray<uint64_t> contexts;
  for (int64_t context = 0; context < data_->source.contexts.size(); ++context) {
    contexts.push_back(FingerprintOf(data_->ContextIds(context)));
  }
  SpillArray<uint64_t> questions;
  for (int64_t index = 0; index < std::ssize(data_->questions); ++index) {
    const EncodedQuestion& question = data_->questions[index];
    const std::array<int64_t, 4> places = {question.windows.End(0), question.windows.Begin(1),
                                           question.answer_begin, question.answer_end};
    const std::array<uint64_t, 1> context = {contexts[data_->source.questions.ContextOf(index)]};
    questions.push_back(FingerprintOf(data_->QuestionIds(question), context, places));
  }
  std::vector<int32_t> frame = {data_->cls_id};
  frame.resize(1 + data_->separators, data_->sep_id);
  if (data_->context_type != 1) frame.push_back(data_->context_type);
  return FingerprintOf(questions, frame);
}

}  // namespace shoal::answering
