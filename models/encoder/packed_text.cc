#include "models/encoder/packed_text.h"

#include <algorithm>
#include <array>

#include "absl/log/check.h"
#include "models/layers.h"

namespace shoal::encoder {
namespace {

// Writes an array to a device in pieces, through the stack: a model has no heap memory to use.
class IndexWriter {
 public:
  IndexWriter(Device& device, int32_t* destination) : device_(device), destination_(destination) {}
  IndexWriter(const IndexWriter&) = delete;
  IndexWriter& operator=(const IndexWriter&) = delete;
  ~IndexWriter() { Flush(); }

  void Append(int32_t value) {
    pending_[count_++] = value;
    if (count_ == pending_.size()) Flush();
  }

 private:
  void Flush() {
    if (count_ > 0) device_.CopyToDevice(pending_.data(), count_ * sizeof(int32_t), destination_);
    destination_ += count_;
    count_ = 0;
  }

  Device& device_;
  int32_t* destination_;
  std::array<int32_t, 2048> pending_;
  size_t count_ = 0;
};

}  // namespace

int64_t TextSize::Rows(WantedTokens wanted) const {
  if (wanted == WantedTokens::kAll) return tokens;
  return int64_t{wanted == WantedTokens::kFirst ? 0 : targets} +
         (wanted == WantedTokens::kTargets ? 0 : samples);
}

PackedText::PackedText(TextSize size, std::optional<int32_t> pad_position, Arena& arena)
    : size_(size),
      pad_position_(pad_position),
      offsets_(arena.Take<int32_t>(size.samples + 1)),
      token_ids_(arena.Take<int32_t>(size.tokens)),
      token_types_(arena.Take<int32_t>(size.tokens)),
      token_samples_(arena.Take<int32_t>(size.tokens)),
      positions_(arena.Take<int32_t>(size.tokens)),
      position_rows_(pad_position ? arena.Take<int32_t>(size.tokens) : positions_),
      chosen_tokens_(arena.Take<int32_t>(size.Rows(WantedTokens::kTargetsAndFirst))),
      chosen_samples_(arena.Take<int32_t>(size.Rows(WantedTokens::kTargetsAndFirst))),
      chosen_positions_(arena.Take<int32_t>(size.Rows(WantedTokens::kTargetsAndFirst))) {}

void PackedText::Load(const Batch& batch, const Pass& pass) {
  Upload(pass, batch.offsets, size_.samples + 1, offsets_);
  Upload(pass, batch.token_ids, size_.tokens, token_ids_);
  Upload(pass, batch.token_types, size_.tokens, token_types_);
  LoadPositions(batch, *pass.device);
  if (pad_position_) LoadPositionRows(batch, *pad_position_, *pass.device);
  LoadChosen(batch, *pass.device);
}

TokenSelection PackedText::Select(WantedTokens wanted, int columns) const {
  if (wanted == WantedTokens::kAll) return {AllTokens(columns), nullptr};
  const int first = wanted == WantedTokens::kFirst ? size_.targets : 0;
  return {{static_cast<int>(size_.Rows(wanted)), columns, chosen_samples_ + first,
           chosen_positions_ + first},
          chosen_tokens_ + first};
}

void PackedText::LoadPositions(const Batch& batch, Device& device) {
  IndexWriter samples(device, token_samples_);
  IndexWriter positions(device, positions_);
  max_length_ = 0;
  for (int i = 0; i < size_.samples; ++i) {
    const int length = batch.offsets[i + 1] - batch.offsets[i];
    max_length_ = std::max(max_length_, length);
    for (int position = 0; position < length; ++position) {
      samples.Append(batch.samples[i]);
      positions.Append(position);
    }
  }
}

void PackedText::LoadPositionRows(const Batch& batch, int32_t pad, Device& device) {
  IndexWriter rows(device, position_rows_);
  for (int i = 0; i < size_.samples; ++i) {
    int32_t row = pad;
    for (int token = batch.offsets[i]; token < batch.offsets[i + 1]; ++token) {
      rows.Append(batch.token_ids[token] == pad ? pad : ++row);
    }
  }
}

void PackedText::LoadChosen(const Batch& batch, Device& device) {
  IndexWriter tokens(device, chosen_tokens_);
  IndexWriter samples(device, chosen_samples_);
  IndexWriter positions(device, chosen_positions_);
  const auto choose = [&](int i, int32_t token) {
    tokens.Append(token);
    samples.Append(batch.samples[i]);
    positions.Append(token - batch.offsets[i]);
  };
  int target = 0;
  for (int i = 0; i < size_.samples; ++i) {
    for (; target < size_.targets && batch.target_tokens[target] < batch.offsets[i + 1]; ++target) {
      choose(i, batch.target_tokens[target]);
    }
  }
  CHECK_EQ(target, size_.targets) << "a target lies beyond the batch's tokens";
  for (int i = 0; i < size_.samples; ++i) choose(i, batch.offsets[i]);
}

}  // namespace shoal::encoder
