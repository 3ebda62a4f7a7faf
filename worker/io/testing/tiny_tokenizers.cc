#include "worker/io/testing/tiny_tokenizers.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace shoal {
namespace {

constexpr char kAddedTokens[] = R"("added_tokens": [
  {"id": 0, "content": "<s>", "special": true}, {"id": 1, "content": "<pad>", "special": true},
  {"id": 2, "content": "</s>", "special": true}, {"id": 3, "content": "<unk>", "special": true},
  {"id": 4, "content": "<mask>", "special": true, "lstrip": true}])";

// Writes SentencePiece's precompiled map: a double array in the format of Darts-clone.
class CharacterMapWriter {
 public:
  using Replacements = std::map<std::string, std::string>;

  std::string Write(const Replacements& replacements) {
    AddChildren(0, replacements);
    units_.resize(*taken_.rbegin() + 1);
    units_.insert(units_.begin(), units_.size() * sizeof(uint32_t));
    const std::string_view trie(reinterpret_cast<const char*>(units_.data()),
                                units_.size() * sizeof(uint32_t));
    return absl::StrCat(trie, texts_);
  }

 private:
  // `below` has the rest of each key that passes through `node`.
  void AddChildren(uint32_t node, const Replacements& below) {
    // The byte 0 leads to the value of a key that ends here.
    std::map<uint8_t, Replacements> children;
    for (const auto& [key, text] : below) {
      children[key[0]][key.substr(key.empty() ? 0 : 1)] = text;
    }
    uint32_t base = 1;
    const auto is_taken = [&](const auto& child) { return taken_.contains(base ^ child.first); };
    while (bases_.contains(base) || std::ranges::any_of(children, is_taken)) ++base;
    bases_.insert(base);
    units_[node] |= (node ^ base) << 10 | (children.contains(0) ? 0x100 : 0);
    for (const auto& [byte, rest] : children) taken_.insert(base ^ byte);
    for (const auto& [byte, rest] : children) {
      units_[base ^ byte] = byte != 0 ? byte : 0x80000000 | texts_.size();
      if (byte != 0) {
        AddChildren(base ^ byte, rest);
      } else {
        texts_.append(rest.at("")).push_back('\0');
      }
    }
  }

  std::vector<uint32_t> units_ = std::vector<uint32_t>(256);
  std::set<uint32_t> taken_ = {0};
  std::set<uint32_t> bases_;
  std::string texts_;
};

}  // namespace

std::string TinyBpeJson() {
  return absl::StrCat("{", kAddedTokens, R"(,
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2],
                     "trim_offsets": true, "add_prefix_space": false},
  "model": {"type": "BPE", "merges": ["a a", "a b", "Ġ a", ["Ġ", "ab"], "' s"], "vocab": {
    "<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3, "<mask>": 4, "a": 5, "b": 6, "s": 7, "'": 8,
    "Ġ": 9, "Ċ": 10, "Ã": 11, "©": 12, "aa": 13, "ab": 14, "Ġa": 15, "Ġab": 16, "'s": 17}}})");
}

std::string TinyUnigramJson() {
  const std::string map = CharacterMapWriter().Write(
      {{"A", "a"}, {"Æ", "ab"}, {"\t", " "}, {"e\u0301", "é"}, {"\x01", ""}});
  return absl::StrCat("{", kAddedTokens, R"(,
  "normalizer": {"type": "Precompiled", "precompiled_charsmap": ")",
                      absl::Base64Escape(map), R"("},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "▁"}]},
  "post_processor": {"type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}},
               {"Sequence": {"id": "A", "type_id": 0}},
               {"SpecialToken": {"id": "</s>", "type_id": 0}}],
    "pair": [{"SpecialToken": {"id": "<s>", "type_id": 0}},
             {"Sequence": {"id": "A", "type_id": 0}},
             {"SpecialToken": {"id": "</s>", "type_id": 0}},
             {"SpecialToken": {"id": "</s>", "type_id": 0}},
             {"Sequence": {"id": "B", "type_id": 0}},
             {"SpecialToken": {"id": "</s>", "type_id": 0}}],
    "special_tokens": {"<s>": {"ids": [0]}, "</s>": {"ids": [2]}}},
  "model": {"type": "Unigram", "unk_id": 3, "vocab": [
    ["<s>", 0], ["<pad>", 0], ["</s>", 0], ["<unk>", 0], ["<mask>", 0], ["▁", -1], ["a", -2],
    ["b", -2], ["é", -3], ["aa", -2.5], ["ab", -2.25], ["▁a", -2.75]]}})");
}

}  // namespace shoal
