#include "worker/io/tokenizer/added_token_finder.h"

#include <cstdint>
#include <string>

#include "worker/io/files/utf8.h"
#include "worker/io/tokenizer/characters.h"

namespace shoal {
namespace {

bool StartsWithWordCharacter(std::string_view text) {
  return !text.empty() && IsWordCharacter(PopCodePoint(text));
}

bool EndsWithWordCharacter(std::string_view text) {
  return StartsWithWordCharacter(LastCharacter(text));
}

std::vector<std::string> Contents(const std::vector<AddedToken>& tokens) {
  std::vector<std::string> contents;
  contents.reserve(tokens.size());
  for (const AddedToken& token : tokens) contents.push_back(token.content);
  return contents;
}

}  // namespace

// The tokens are reversed because the trie keeps the last of equal pieces.
AddedTokenFinder::AddedTokenFinder(const std::vector<AddedToken>& tokens)
    : tokens_(tokens.rbegin(), tokens.rend()), trie_(Contents(tokens_)) {
  for (const AddedToken& token : tokens_) {
    if (!token.content.empty()) first_bytes_.set(static_cast<uint8_t>(token.content.front()));
  }
}

const AddedToken* AddedTokenFinder::LongestPrefix(std::string_view text) const {
  const AddedToken* longest = nullptr;
  if (first_bytes_[static_cast<uint8_t>(text.front())]) {
    trie_.ForEachPrefix(text, [&](int32_t place, size_t /*length*/) { longest = &tokens_[place]; });
  }
  return longest;
}

void AddedTokenFinder::Split(std::string_view text, TokenSink& sink,
                             absl::FunctionRef<void(std::string_view)> between) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* match = LongestPrefix(text.substr(at));
    if (match == nullptr) {
      ++at;
      continue;
    }
    size_t end = at + match->content.size();
    if (!match->single_word || (!EndsWithWordCharacter(text.substr(0, at)) &&
                                !StartsWithWordCharacter(text.substr(end)))) {
      if (match->lstrip) at -= TrailingSpaces(text.substr(done, at - done)).size();
      if (match->rstrip) end += LeadingSpaces(text.substr(end)).size();
      if (at > done) between(text.substr(done, at - done));
      sink.Add(match->id, text.substr(at, end - at), /*is_added_token=*/true);
      done = end;
    }
    at = end;
  }
  if (done < text.size()) between(text.substr(done));
}

}  // namespace shoal
