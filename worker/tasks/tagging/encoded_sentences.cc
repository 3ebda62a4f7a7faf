#include "worker/tasks/tagging/encoded_sentences.h"

#include <optional>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/input_error.h"
#include "worker/tasks/base/tokenize_in_chunks.h"

namespace shoal::tagging {
namespace {

constexpr int64_t kChunkSentences = 1024;

// Continues `bounds` with `later`, which counts from 0.
void AppendBounds(const SpillArray<int64_t>& later, SpillArray<int64_t>& bounds) {
  const int64_t shift = bounds.back();
  for (const int64_t bound : later.Slice(1, later.size())) bounds.push_back(shift + bound);
}

class Encoder {
 public:
  Encoder(const Tokenizer& tokenizer, const Classes& classes, int64_t max_length)
      : tokenizer_(tokenizer), classes_(classes), max_length_(max_length) {}

  void Add(const Sentence& sentence) {
    const int64_t first_sample = samples();
    encoded_.token_ids.push_back(tokenizer_.cls_id());
    for (size_t i = 0; i < sentence.words.size(); ++i) {
      const std::optional<int32_t> label =
          sentence.tags.empty() ? 0 : classes_.Find(sentence.tags[i]);
      CHECK(label.has_value());
      AddWord(sentence.words[i], *label);
    }
    if (sentence.words.empty()) AddWord("", 0);
    EndSample();
    encoded_.first_samples.push_back(samples());
    words_ += std::ssize(sentence.words);
    if (samples() > first_sample + 1) ++divided_;
  }

  // Adds the sentences of `later`, which has the same settings.
  void Append(const Encoder& later) {
    const EncodedSentences& more = later.encoded_;
    AppendBounds(more.first_samples, encoded_.first_samples);
    AppendBounds(more.first_tokens, encoded_.first_tokens);
    AppendBounds(more.first_targets, encoded_.first_targets);
    encoded_.token_ids.append(more.token_ids);
    encoded_.positions.append(more.positions);
    encoded_.labels.append(more.labels);
    words_ += later.words_;
    divided_ += later.divided_;
    cut_ += later.cut_;
  }

  int64_t samples() const { return std::ssize(encoded_.first_tokens) - 1; }

  std::string Note(std::string_view title) const {
    std::string note =
        absl::StrCat(title, ": ", Counted(std::ssize(encoded_.first_samples) - 1, "sentence"), ", ",
                     Counted(words_, "word"));
    if (divided_ > 0) {
      absl::StrAppend(&note, ", ", Counted(divided_, "sentence"), " divided to fit ", max_length_,
                      " tokens, making ", Counted(samples(), "sample"));
    }
    if (cut_ > 0) absl::StrAppend(&note, ", ", Counted(cut_, "word"), " cut to fit a sample");
    return note;
  }

  EncodedSentences Finish(SentenceList source) && {
    encoded_.source = std::move(source);
    return std::move(encoded_);
  }

 private:
  // How many tokens the sample that is being built has.
  int64_t tokens() const { return std::ssize(encoded_.token_ids) - encoded_.first_tokens.back(); }

  void AddWord(std::string_view word, int32_t label) {
    pieces_.clear();
    tokenizer_.AppendIds(word, pieces_);
    if (pieces_.empty()) pieces_.push_back(tokenizer_.unk_id());
    if (std::ssize(pieces_) > max_length_ - 2) {
      pieces_.resize(max_length_ - 2);
      ++cut_;
    }
    if (tokens() + std::ssize(pieces_) >= max_length_) {
      EndSample();
      encoded_.token_ids.push_back(tokenizer_.cls_id());
    }
    encoded_.positions.push_back(static_cast<int32_t>(tokens()));
    encoded_.labels.push_back(label);
    encoded_.token_ids.append(pieces_);
  }

  void EndSample() {
    encoded_.token_ids.push_back(tokenizer_.sep_id());
    encoded_.first_tokens.push_back(std::ssize(encoded_.token_ids));
    encoded_.first_targets.push_back(std::ssize(encoded_.labels));
  }

  const Tokenizer& tokenizer_;
  const Classes& classes_;
  int64_t max_length_;
  EncodedSentences encoded_;
  std::vector<int32_t> pieces_;
  int64_t words_ = 0;
  int64_t divided_ = 0;
  int64_t cut_ = 0;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const EncodedSentences>> EncodeSentences(
    const Config& config, const Tokenizer& tokenizer, const Classes& classes,
    SentenceList sentences, std::string_view title, std::vector<std::string>& notes) {
  const int64_t max_length = config.data.max_length;
  CHECK_GE(max_length, 3);
  for (int64_t index = 0; index < sentences.size(); ++index) {
    if (sentences.CountWords(index) <= Sentence::kMaxWords) continue;
    return InputError(title, "the sentence that begins with ", Quoted(sentences[index].words[0]),
                      " has more than the limit of ", Counted(Sentence::kMaxWords, "word"));
  }
  Encoder encoder(tokenizer, classes, max_length);
  RETURN_IF_ERROR(TokenizeInChunks<Encoder>(
      config, title, sentences.size(), kChunkSentences,
      [&](int64_t begin, int64_t end) {
        Encoder chunk(tokenizer, classes, max_length);
        for (int64_t index = begin; index < end; ++index) chunk.Add(sentences[index]);
        return chunk;
      },
      [&encoder](const Encoder& chunk) { encoder.Append(chunk); }));
  if (encoder.samples() > INT32_MAX) {
    return InputError(title, "has more than the limit of ", Counted(INT32_MAX, "sample"));
  }
  notes.push_back(encoder.Note(title));
  return std::make_shared<const EncodedSentences>(std::move(encoder).Finish(std::move(sentences)));
}

int TaggingDataset::Tokens(int32_t sample, int64_t /*epoch*/) const {
  return static_cast<int>(data_->first_tokens[sample + 1] - data_->first_tokens[sample]);
}

int TaggingDataset::Targets(int32_t sample, int64_t /*epoch*/) const {
  return static_cast<int>(data_->first_targets[sample + 1] - data_->first_targets[sample]);
}

void TaggingDataset::Fill(absl::Span<const int32_t> samples, int64_t /*epoch*/,
                          Batch& batch) const {
  const EncodedSentences& data = *data_;
  batch.samples.assign(samples.begin(), samples.end());
  batch.labels.clear();
  batch.target_tokens.clear();
  batch.offsets.assign(1, 0);
  batch.token_ids.clear();
  for (const int32_t sample : samples) {
    for (int64_t at = data.first_targets[sample]; at < data.first_targets[sample + 1]; ++at) {
      batch.target_tokens.push_back(batch.offsets.back() + data.positions[at]);
      batch.labels.push_back(data.labels[at]);
    }
    batch.token_ids.insert(batch.token_ids.end(),
                           data.token_ids.begin() + data.first_tokens[sample],
                           data.token_ids.begin() + data.first_tokens[sample + 1]);
    batch.offsets.push_back(static_cast<int32_t>(batch.token_ids.size()));
  }
  batch.token_types.assign(batch.token_ids.size(), 0);
}

uint64_t TaggingDataset::Fingerprint() const {
  return FingerprintOf(data_->token_ids, data_->first_tokens, data_->first_targets,
                       data_->positions, data_->labels);
}

}  // namespace shoal::tagging
