#include "worker/tasks/text/text_dataset.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/spill/spill_array.h"
#include "worker/tasks/base/tokenize_in_chunks.h"

namespace shoal::text {
namespace {

constexpr int64_t kChunkSamples = 4096;

// The tokens of consecutive samples.
struct Chunk {
  std::vector<int32_t> token_ids;
  std::vector<int32_t> lengths;
  std::vector<int32_t> first_lengths;
  int64_t truncated = 0;
  int64_t empty = 0;
};

Chunk EncodeChunk(const Tokenizer& tokenizer, const std::vector<LabeledTable>& files,
                  absl::Span<const int32_t> samples, int max_length) {
  Chunk chunk;
  ForEachSample(files, samples, [&](const LabeledTable& file, int64_t row) {
    const std::vector<int>& text = file.columns.text;
    std::optional<std::string_view> second;
    if (text.size() == 2) second = file.table.Cell(row, text[1]);
    const Encoding encoding = tokenizer.Encode(file.table.Cell(row, text[0]), second, max_length);
    chunk.token_ids.insert(chunk.token_ids.end(), encoding.ids.begin(), encoding.ids.end());
    chunk.lengths.push_back(static_cast<int32_t>(encoding.ids.size()));
    chunk.first_lengths.push_back(encoding.first_length);
    if (encoding.truncated) ++chunk.truncated;
    if (encoding.has_empty_text) ++chunk.empty;
  });
  return chunk;
}

// Tokenised texts or pairs, with their labels.
class TextDataset final : public Dataset {
 public:
  explicit TextDataset(RowLabels labels) : labels_(std::move(labels)) {}

  // Adds the tokens of the labels' next rows. All are added before the data set is shared.
  void Add(const Chunk& chunk);

  int64_t size() const override { return std::ssize(first_lengths_); }
  int Tokens(int32_t sample, int64_t epoch) const override;
  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override;
  void FillLabels(absl::Span<const int32_t> samples, Batch& batch) const override {
    labels_.Fill(samples, batch);
  }
  uint64_t Fingerprint() const override;

 private:
  SpillArray<int32_t> token_ids_;
  SpillArray<int64_t> offsets_ = {0};
  SpillArray<int32_t> first_lengths_;
  RowLabels labels_;
};

void TextDataset::Add(const Chunk& chunk) {
  token_ids_.append(chunk.token_ids);
  for (const int32_t length : chunk.lengths) offsets_.push_back(offsets_.back() + length);
  first_lengths_.append(chunk.first_lengths);
}

int TextDataset::Tokens(int32_t sample, int64_t /*epoch*/) const {
  return static_cast<int>(offsets_[sample + 1] - offsets_[sample]);
}

void TextDataset::Fill(absl::Span<const int32_t> samples, int64_t /*epoch*/, Batch& batch) const {
  batch.samples.assign(samples.begin(), samples.end());
  labels_.Fill(samples, batch);
  batch.target_tokens.clear();
  batch.next_sentence.clear();
  batch.offsets.assign(1, 0);
  batch.token_ids.clear();
  batch.token_types.clear();
  batch.pixels.clear();
  for (const int32_t sample : samples) {
    batch.token_ids.insert(batch.token_ids.end(), token_ids_.begin() + offsets_[sample],
                           token_ids_.begin() + offsets_[sample + 1]);
    batch.token_types.insert(batch.token_types.end(), first_lengths_[sample], 0);
    batch.token_types.resize(batch.token_ids.size(), 1);
    batch.offsets.push_back(static_cast<int32_t>(batch.token_ids.size()));
  }
}

uint64_t TextDataset::Fingerprint() const {
  return labels_.Fingerprint(FingerprintOf(token_ids_, offsets_, first_lengths_));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Dataset>> EncodeTexts(const Config& config,
                                                     const Tokenizer& tokenizer,
                                                     const std::vector<LabeledTable>& files,
                                                     absl::Span<const int32_t> samples,
                                                     RowLabels labels, std::string_view title,
                                                     std::vector<std::string>& notes) {
  const auto max_length = static_cast<int>(config.data.max_length);
  auto dataset = std::make_unique<TextDataset>(std::move(labels));
  int64_t truncated = 0;
  int64_t empty = 0;
  RETURN_IF_ERROR(TokenizeInChunks<Chunk>(
      config, title, std::ssize(samples), kChunkSamples,
      [&](int64_t begin, int64_t end) {
        return EncodeChunk(tokenizer, files, samples.subspan(begin, end - begin), max_length);
      },
      [&](const Chunk& chunk) {
        dataset->Add(chunk);
        truncated += chunk.truncated;
        empty += chunk.empty;
      }));
  std::string note = absl::StrCat(title, ": ", Counted(dataset->size(), "sample"));
  if (truncated > 0) absl::StrAppend(&note, ", ", truncated, " cut to ", max_length, " tokens");
  if (empty > 0) absl::StrAppend(&note, ", ", empty, " with an empty text");
  notes.push_back(std::move(note));
  return dataset;
}

}  // namespace shoal::text
