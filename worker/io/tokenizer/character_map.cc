#include "worker/io/tokenizer/character_map.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "worker/io/files/utf8.h"
#include "worker/io/tokenizer/characters.h"

namespace shoal {
namespace {

constexpr size_t kUnitBytes = sizeof(uint32_t);
// A longer grapheme cluster is replaced one character at a time.
constexpr size_t kMaxWholeClusterBytes = 5;

size_t TrieBytes(std::string_view bytes) {
  uint32_t size;
  std::memcpy(&size, bytes.data(), kUnitBytes);
  return size;
}

// These are the fields of a unit of the double array, in the format of Darts-clone.
uint32_t Label(uint32_t unit) { return unit & 0x800000FF; }
bool HasValue(uint32_t unit) { return (unit & 0x100) != 0; }
uint32_t ChildrenOffset(uint32_t unit) { return (unit >> 10) << ((unit & 0x200) != 0 ? 8 : 0); }
uint32_t Value(uint32_t unit) { return unit & 0x7FFFFFFF; }

// `text` is not empty.
std::string_view FirstGraphemeCluster(std::string_view text) {
  if (text.size() > 1 && absl::ascii_isprint(text[0]) && absl::ascii_isascii(text[1])) {
    return text.substr(0, 1);
  }
  std::string_view rest = text;
  int32_t previous = PopCodePoint(rest);
  int32_t state = 0;
  for (std::string_view after = rest; previous != kNotUtf8 && !after.empty(); rest = after) {
    const int32_t next = PopCodePoint(after);
    if (next == kNotUtf8 || utf8proc_grapheme_break_stateful(previous, next, &state)) break;
    previous = next;
  }
  return text.substr(0, text.size() - rest.size());
}

// Follows which character of a text each character of its normalised form came from, by the
// library's rules. Old and new characters of a replacement correspond in order, and further new
// ones share the last old one. Characters that are dropped count towards the new character before
// them; at the start of a text there is none, so there the library's offsets lag behind.
class Alignment {
 public:
  void Replace(std::string_view old_text, std::string_view new_text) {
    int old_characters = 0;
    for (; !old_text.empty(); PopCodePoint(old_text)) ++old_characters;
    while (!new_text.empty()) {
      const size_t bytes = FirstCharacter(new_text).size();
      const int consumed = std::min(old_characters, 1);
      steps_.push_back({.bytes = static_cast<int>(bytes), .consumed = consumed});
      old_characters -= consumed;
      new_text.remove_prefix(bytes);
    }
    if (!steps_.empty()) steps_.back().consumed += old_characters;
  }

  std::vector<std::string_view> Origins(std::string_view text) const {
    std::vector<std::string_view> origins;
    origins.reserve(text.size());
    std::string_view last_consumed;
    for (const Step& step : steps_) {
      origins.insert(origins.end(), static_cast<size_t>(step.bytes),
                     step.consumed > 0 ? FirstCharacter(text) : last_consumed);
      for (int i = 0; i < step.consumed; ++i) {
        last_consumed = FirstCharacter(text);
        text.remove_prefix(last_consumed.size());
      }
    }
    return origins;
  }

 private:
  // A new character of so many `bytes`, which uses up so many old characters.
  struct Step {
    int bytes;
    int consumed;
  };

  std::vector<Step> steps_;
};

}  // namespace

bool CharacterMap::IsValid(std::string_view bytes) {
  if (bytes.empty()) return true;
  if (bytes.size() < kUnitBytes) return false;
  const size_t trie = TrieBytes(bytes);
  return trie > 0 && trie % kUnitBytes == 0 && kUnitBytes + trie < bytes.size() &&
         bytes.back() == '\0';
}

CharacterMap::CharacterMap(std::string_view bytes) {
  if (bytes.empty()) return;
  const size_t trie = TrieBytes(bytes);
  units_.resize(trie / kUnitBytes);
  std::memcpy(units_.data(), bytes.data() + kUnitBytes, trie);
  replacements_ = bytes.substr(kUnitBytes + trie);
}

std::string CharacterMap::Normalize(std::string_view text,
                                    std::vector<std::string_view>* origins) const {
  std::string normalized;
  normalized.reserve(text.size());
  Alignment alignment;
  const auto replace = [&](std::string_view old_text, std::string_view new_text) {
    normalized.append(new_text);
    if (origins != nullptr) alignment.Replace(old_text, new_text);
  };
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view cluster = FirstGraphemeCluster(rest);
    rest.remove_prefix(cluster.size());
    if (cluster.size() > 1 && cluster.size() <= kMaxWholeClusterBytes) {
      if (const std::optional<std::string_view> replacement = Find(cluster)) {
        replace(cluster, *replacement);
        continue;
      }
    }
    while (!cluster.empty()) {
      const std::string_view character = FirstCharacter(cluster);
      replace(character, Find(character).value_or(character));
      cluster.remove_prefix(character.size());
    }
  }
  if (origins != nullptr) *origins = alignment.Origins(text);
  return normalized;
}

std::optional<std::string_view> CharacterMap::Find(std::string_view text) const {
  if (units_.empty()) return std::nullopt;
  size_t children = ChildrenOffset(units_.front());
  for (const uint8_t byte : text) {
    const size_t node = children ^ byte;
    if (byte == 0 || node >= units_.size() || Label(units_[node]) != byte) break;
    children = node ^ ChildrenOffset(units_[node]);
    if (!HasValue(units_[node])) continue;
    if (children >= units_.size() || Value(units_[children]) >= replacements_.size()) break;
    return replacements_.c_str() + Value(units_[children]);
  }
  return std::nullopt;
}

}  // namespace shoal
