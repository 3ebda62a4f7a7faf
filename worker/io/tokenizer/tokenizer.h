#ifndef WORKER_IO_TOKENIZER_TOKENIZER_H_
#define WORKER_IO_TOKENIZER_TOKENIZER_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// "[CLS] first [SEP]" or "[CLS] first [SEP] second [SEP]".
struct Encoding {
  std::vector<int32_t> ids;
  int first_length = 0;  // How many ids have token type 0; the rest have type 1.
  bool truncated = false;
};

// The bytes of a text from `begin` up to `end`.
struct TextRange {
  int32_t begin = 0;
  int32_t end = 0;

  bool operator==(const TextRange&) const = default;
};

struct TokensWithOffsets {
  std::vector<int32_t> ids;
  // Whole characters of the original text, whose begins and ends never fall. Tokens from one
  // character, such as the letters of a Korean syllable, share it.
  std::vector<TextRange> offsets;
};

// WordPiece, with the ids of transformers' BertTokenizer. Immutable, and so safe to share between
// threads.
class Tokenizer {
 public:
  // A word with more characters than this becomes the unknown token.
  static constexpr int kMaxWordCharacters = 100;

  explicit Tokenizer(const TokenizerSpec& spec);

  // Returns the ids of `text`, without special tokens around them.
  std::vector<int32_t> Tokenize(std::string_view text) const;

  // Appends the ids of `text` to `ids`.
  void AppendIds(std::string_view text, std::vector<int32_t>& ids) const;

  // Returns the ids with transformers' offset_mapping, but in bytes. `text` is under 2 GiB.
  TokensWithOffsets TokenizeWithOffsets(std::string_view text) const;

  // Cuts the longer text first until there are `max_length` ids at most. That must leave room for
  // the special tokens.
  Encoding Encode(std::string_view first, std::optional<std::string_view> second,
                  int max_length) const;

  int32_t unk_id() const { return unk_id_; }
  int32_t cls_id() const { return cls_id_; }
  int32_t sep_id() const { return sep_id_; }

 private:
  // Added tokens by their first byte, longest first.
  using AddedTokens = std::array<std::vector<AddedToken>, 256>;
  struct Sink;

  // Appends the `tokens` in `text`, and calls `between` with the text around them.
  static void SplitAt(const AddedTokens& tokens, std::string_view text, Sink& sink,
                      absl::FunctionRef<void(std::string_view)> between);
  void AppendText(std::string_view text, Sink& sink) const;
  void AppendWords(std::string_view normalized, Sink& sink) const;
  void AppendPieces(std::string_view word, Sink& sink) const;

  NormalizerOptions normalizer_;
  AddedTokens raw_added_;
  AddedTokens normalized_added_;
  absl::flat_hash_map<std::string, int32_t> word_starts_;
  // The pieces that continue a word, without their "##".
  absl::flat_hash_map<std::string, int32_t> continuations_;
  size_t longest_piece_ = 0;
  int32_t unk_id_;
  int32_t cls_id_;
  int32_t sep_id_;
  bool has_token_types_;
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_TOKENIZER_H_
