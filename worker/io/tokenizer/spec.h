#ifndef WORKER_IO_TOKENIZER_SPEC_H_
#define WORKER_IO_TOKENIZER_SPEC_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "worker/io/tokenizer/normalizer.h"

namespace shoal {

enum class TokenizerKind {
  kWordPiece,     // BERT's and DistilBERT's.
  kByteLevelBpe,  // RoBERTa's.
  kUnigram,       // XLM-R's.
};

// A token that is matched whole in the text before that is cut into words.
struct AddedToken {
  std::string content;  // The content is never empty.
  int32_t id = 0;
  bool special = false;
  bool normalized = true;    // Matched after normalisation rather than before.
  bool single_word = false;  // Not matched inside a word.
  bool lstrip = false;       // The token takes in the spaces before it.
  bool rstrip = false;       // The token takes in the spaces after it.
};

// A rule of BPE, which joins two neighbouring tokens. Each member is an id.
struct Merge {
  int32_t left = 0;
  int32_t right = 0;
  int32_t joined = 0;
};

// How byte-level BPE takes the spaces at a token's ends out of its offsets.
enum class OffsetTrimming {
  kNone,
  kAllSpaces,
  kAllButPrefixSpace,  // A single space that begins the text is left in.
};

// Everything that decides a tokenizer's ids and offsets.
struct TokenizerSpec {
  static constexpr int kMaxTokens = 1'000'000;

  std::vector<std::string> vocabulary;  // The tokens by id; an empty string leaves its id unused.
  std::vector<AddedToken> added;
  NormalizerOptions normalizer;  // Only WordPiece has this normaliser.

  // Each special token is in `added`, though padding and mask may be empty instead.
  std::string unk_token = "[UNK]";
  std::string cls_token = "[CLS]";
  std::string sep_token = "[SEP]";
  std::string pad_token = "[PAD]";
  std::string mask_token = "[MASK]";

  // Without token types, the second text of a pair has type 0 like the first.
  bool has_token_types = true;

  TokenizerKind kind = TokenizerKind::kWordPiece;

  // Byte-level BPE applies earlier merges first.
  std::vector<Merge> merges;
  OffsetTrimming offset_trimming = OffsetTrimming::kNone;

  // Unigram has a log-probability for each token of the vocabulary, and normalises text with
  // SentencePiece's precompiled map of characters, unless that is empty.
  std::vector<double> scores;
  std::string character_map;

  // Whether BPE puts a space before a text, or Unigram its mark for a space before each word.
  bool add_prefix_space = false;

  // BPE and Unigram keep the files that they were read from, by name, for the export.
  std::map<std::string, std::string> files;

  // One more than the highest id.
  int32_t size() const {
    auto size = static_cast<int32_t>(vocabulary.size());
    for (const AddedToken& token : added) size = std::max(size, token.id + 1);
    return size;
  }

  // Returns an added token's id, or -1 if there is no such token.
  int32_t AddedId(const std::string& content) const {
    const auto token = std::ranges::find(added, content, &AddedToken::content);
    return token == added.end() ? -1 : token->id;
  }

  // The id of padding, or -1 if the tokenizer has none.
  int32_t pad_id() const { return AddedId(pad_token); }

  // How many special tokens a sample has. A single text is "[CLS] A [SEP]". A pair is
  // "[CLS] A [SEP] B [SEP]" in WordPiece, and otherwise "<s> A </s></s> B </s>".
  int SpecialTokens(bool pair) const {
    if (!pair) return 2;
    return kind == TokenizerKind::kWordPiece ? 3 : 4;
  }
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_SPEC_H_
