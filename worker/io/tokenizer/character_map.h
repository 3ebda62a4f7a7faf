#ifndef WORKER_IO_TOKENIZER_CHARACTER_MAP_H_
#define WORKER_IO_TOKENIZER_CHARACTER_MAP_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

// SentencePiece's precompiled normalisation, applied as Hugging Face's `tokenizers` library does.
// SentencePiece's own normaliser gives other text: it replaces the longest match at each place,
// where the library replaces a short grapheme cluster, whole, by its shortest match.
class CharacterMap {
 public:
  // Whether `bytes` are empty, or have the map's layout: the size of a trie, the trie as a double
  // array, and the replacements, each of which ends with a NUL.
  static bool IsValid(std::string_view bytes);

  // `bytes` are valid. An empty map changes no text.
  explicit CharacterMap(std::string_view bytes);

  // `origins`, if given, is set to the character of `text` that each byte of the result came from.
  std::string Normalize(std::string_view text, std::vector<std::string_view>* origins) const;

 private:
  // Returns the replacement for the shortest key with which `text` begins.
  std::optional<std::string_view> Find(std::string_view text) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_CHARACTER_MAP_H_
