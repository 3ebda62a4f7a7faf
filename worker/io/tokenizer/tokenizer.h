#ifndef WORKER_IO_TOKENIZER_TOKENIZER_H_
#define WORKER_IO_TOKENIZER_TOKENIZER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "worker/io/tokenizer/spec.h"
#include "worker/io/tokenizer/text_range.h"

namespace shoal {

struct TokenSink;

// One text or a pair with its special tokens, laid out as TokenizerSpec::SpecialTokens says.
struct Encoding {
  std::vector<int32_t> ids;
  int first_length = 0;  // How many ids have token type 0; the rest have type 1.
  bool truncated = false;
  bool has_empty_text = false;  // Whether one of the texts has no token.
};

struct TokensWithOffsets {
  std::vector<int32_t> ids;
  // Whole characters of the original text, whose ends never fall. Tokens from one character, such
  // as the bytes of an emoji, share it. A token of spaces alone may have an empty range.
  std::vector<TextRange> offsets;
};

// Gives the ids of transformers' tokenizers, for each TokenizerKind. Immutable, and so safe to
// share between threads. A text is any bytes, under 2 GiB.
class Tokenizer {
 public:
  explicit Tokenizer(const TokenizerSpec& spec);

  // Returns the ids of `text`, without special tokens around them.
  std::vector<int32_t> Tokenize(std::string_view text) const;

  // Appends the ids of `text` to `ids`.
  void AppendIds(std::string_view text, std::vector<int32_t>& ids) const;

  // Returns the ids with transformers' offset_mapping, but in bytes.
  TokensWithOffsets TokenizeWithOffsets(std::string_view text) const;

  // Cuts the longer text first until there are `max_length` ids at most. That must leave room for
  // the special tokens.
  Encoding Encode(std::string_view first, std::optional<std::string_view> second,
                  int max_length) const;

  TokenizerKind kind() const { return kind_; }
  int32_t unk_id() const { return unk_id_; }
  int32_t cls_id() const { return cls_id_; }
  int32_t sep_id() const { return sep_id_; }
  // How many separators stand between the texts of a pair.
  int pair_separators() const { return pair_separators_; }
  bool has_token_types() const { return has_token_types_; }

 private:
  struct Stages;

  void AppendText(std::string_view text, TokenSink& sink) const;

  std::shared_ptr<const Stages> stages_;
  TokenizerKind kind_;
  int32_t unk_id_;
  int32_t cls_id_;
  int32_t sep_id_;
  int pair_separators_;
  bool has_token_types_;
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_TOKENIZER_H_
