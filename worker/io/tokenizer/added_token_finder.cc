#include "worker/io/tokenizer/added_token_finder.h"

#include <algorithm>
#include <functional>
#include <utility>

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

}  // namespace

void AddedTokenFinder::Add(AddedToken token) {
  if (token.content.empty()) return;
  std::vector<AddedToken>& group = groups_[static_cast<uint8_t>(token.content.front())];
  const auto length = [](const AddedToken& each) { return each.content.size(); };
  const auto place = std::ranges::upper_bound(group, length(token), std::greater(), length);
  group.insert(place, std::move(token));
}

void AddedTokenFinder::Split(std::string_view text, TokenSink& sink,
                             absl::FunctionRef<void(std::string_view)> between) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const std::vector<AddedToken>& group = groups_[static_cast<uint8_t>(text[at])];
    const auto match = std::ranges::find_if(
        group, [&](const AddedToken& token) { return text.substr(at).starts_with(token.content); });
    if (match == group.end()) {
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
