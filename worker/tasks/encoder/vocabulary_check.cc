#include "worker/tasks/encoder/vocabulary_check.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "common/base/text.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

constexpr int kLargestPadding = 1024;

constexpr char kWayOut[] =
    "; give the model's own vocabulary or, if this one is meant, put it in the model's folder and "
    "leave model.vocab out";

std::vector<std::string> TokensById(const TokenizerSpec& spec) {
  std::vector<std::string> tokens = spec.vocabulary;
  tokens.resize(spec.size());
  for (const AddedToken& token : spec.added) tokens[token.id] = token.content;
  return tokens;
}

// Tables are padded for speed, to the next multiple of a power of two.
bool IsOnlyPadded(int table_rows, int tokens) {
  const int multiple = std::min(table_rows & -table_rows, kLargestPadding);
  return table_rows - tokens < multiple;
}

}  // namespace

absl::Status CheckVocabularyIsModels(const TokenizerSpec& given, const TokenizerSpec* own,
                                     int table_rows, std::string_view place) {
  if (own == nullptr ? !IsOnlyPadded(table_rows, given.size()) : given.size() < own->size()) {
    return InputError(place, "has ", Counted(given.size(), "token"), ", and the pretrained model ",
                      Counted(own == nullptr ? table_rows : own->size(), "token"), kWayOut);
  }
  if (own == nullptr) return absl::OkStatus();
  const std::vector<std::string> ours = TokensById(given);
  const std::vector<std::string> learnt = TokensById(*own);
  for (size_t id = 0; id < learnt.size(); ++id) {
    // Vocabularies keep entries such as [unused0] for their users to rename.
    const bool is_spare = learnt[id].empty() || absl::StrContainsIgnoreCase(learnt[id], "unused");
    // A token that vocab.txt lists twice has only its later id in tokenizer.json.
    if (ours[id] == learnt[id] || is_spare || ours[id].empty()) continue;
    return InputError(place, "its token ", id, " is ", Quoted(ours[id]),
                      ", but the pretrained model's is ", Quoted(learnt[id]), kWayOut);
  }
  return absl::OkStatus();
}

}  // namespace shoal
