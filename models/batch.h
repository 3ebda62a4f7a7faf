#ifndef MODELS_BATCH_H_
#define MODELS_BATCH_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "models/pixel_scale.h"

namespace shoal {

// One micro-batch in host memory. Reusing one keeps its capacity, so a steady step allocates
// nothing. A model reads either the text fields or the pixels.
struct Batch {
  std::vector<int32_t> samples;  // [size] Indices in the data set.

  // The loss has a term for each TARGET: a sample, or else each of `target_tokens`. Data without
  // labels has zeros for them.
  // [targets] A class or a token id. For spans [size, 2]: the positions within the sample of the
  // answer's first and last token.
  std::vector<int32_t> labels;
  std::vector<float> values;  // [size, classes] Instead of `labels`: numbers, or 0 and 1.
  // [targets] Indices among all the batch's tokens, ascending, with at least one in each sample.
  // Only for heads on tokens: tagging and masked LM.
  std::vector<int32_t> target_tokens;
  std::vector<int32_t> next_sentence;  // [size] 0 if the second text follows the first, else 1.

  // Packed text, [CLS] first in each sample, with no padding.
  std::vector<int32_t> offsets;      // [size + 1] Each sample's first token, then the token count.
  std::vector<int32_t> token_ids;    // [tokens]
  std::vector<int32_t> token_types;  // [tokens]

  std::vector<uint8_t> pixels;  // [size, height, width, channels]
  PixelScale pixel_scale;

  // Not OK if a file that was checked cannot be read after all. Other fields are then undefined.
  absl::Status failure;

  int size() const { return static_cast<int>(samples.size()); }
};

}  // namespace shoal

#endif  // MODELS_BATCH_H_
