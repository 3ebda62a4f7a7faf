#ifndef MODELS_ENCODER_PACKED_TEXT_H_
#define MODELS_ENCODER_PACKED_TEXT_H_

#include <cstdint>
#include <optional>

#include "models/arena.h"
#include "models/batch.h"
#include "models/device.h"
#include "models/model.h"

namespace shoal::encoder {

// Some of a batch's tokens, as the rows of a matrix.
struct TokenSelection {
  TokenMatrix matrix;
  const int32_t* tokens;  // [matrix.rows] Each row's place among all tokens; null if it has all.
};

// Which tokens' final states are read.
enum class WantedTokens {
  kAll,
  kTargets,          // Batch::target_tokens.
  kFirst,            // Each sample's [CLS].
  kTargetsAndFirst,  // The targets, then the [CLS]. A token that is both has two rows.
};

// How much a batch holds. `targets` counts the target tokens that a model reads.
struct TextSize {
  int samples;
  int tokens;
  int targets;

  int64_t Rows(WantedTokens wanted) const;
};

// A Batch's text in a device's memory.
class PackedText {
 public:
  // If `pad_position` is set, it is both the pad token's id and its row of the position embeddings,
  // and the other tokens of a sample take the rows after it.
  PackedText(TextSize size, std::optional<int32_t> pad_position, Arena& arena);

  // `batch` has the size that the constructor was told.
  void Load(const Batch& batch, const Pass& pass);

  TextSize size() const { return size_; }
  const int32_t* offsets() const { return offsets_; }
  const int32_t* token_ids() const { return token_ids_; }
  const int32_t* token_types() const { return token_types_; }
  // Each token's row of the position embeddings.
  const int32_t* position_rows() const { return position_rows_; }

  TokenMatrix AllTokens(int columns) const {
    return {size_.tokens, columns, token_samples_, positions_};
  }

  TokenSelection Select(WantedTokens wanted, int columns) const;

  AttentionShape Attention(int heads, int head_size) const {
    return {size_.samples,
            size_.tokens,
            max_length_,
            heads,
            head_size,
            offsets_,
            chosen_samples_ + size_.targets};
  }

 private:
  void LoadPositions(const Batch& batch, Device& device);
  void LoadPositionRows(const Batch& batch, int32_t pad, Device& device);
  void LoadChosen(const Batch& batch, Device& device);

  TextSize size_;
  std::optional<int32_t> pad_position_;
  int max_length_ = 0;
  int32_t* offsets_;    // [samples + 1]
  int32_t* token_ids_;  // [tokens], like the next four.
  int32_t* token_types_;
  int32_t* token_samples_;
  int32_t* positions_;
  int32_t* position_rows_;  // The same array as `positions_`, unless `pad_position_` is set.
  int32_t* chosen_tokens_;  // [targets + samples] kTargetsAndFirst's rows, like the next two.
  int32_t* chosen_samples_;
  int32_t* chosen_positions_;
};

}  // namespace shoal::encoder

#endif  // MODELS_ENCODER_PACKED_TEXT_H_
