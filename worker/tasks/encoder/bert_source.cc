#include "worker/tasks/encoder/bert_source.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/io/files/input_error.h"
#include "worker/io/hub/hub.h"
#include "worker/io/tokenizer/spec.h"
#include "worker/tasks/base/class_names.h"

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

// Refuses a `given` vocabulary whose ids are not those that a pretrained model has learnt in its
// table of `table_rows` embeddings. `own` is the model's own vocabulary; where that is null, only
// the sizes can be compared. Errors begin with `place`.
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

bool UsesOwnTokenizer(const ModelConfig& model) {
  return model.vocab.empty() || model.vocab == model.pretrained;
}

absl::StatusOr<LoadedTokenizer> OpenTokenizer(const Config& config, ModelFolder* pretrained,
                                              const hub::HubSettings& hub) {
  const ModelConfig& model = config.model;
  if (pretrained != nullptr && UsesOwnTokenizer(model)) {
    return ReadTokenizer(*pretrained, model.lowercase);
  }
  if (model.vocab.empty()) {
    return InputError(config.Place("model.vocab"), "is needed when model.pretrained is not set");
  }
  if (model.vocab.starts_with('/') && PathExists(model.vocab) && !IsDirectory(model.vocab)) {
    return ReadTokenizerFile(model.vocab, model.lowercase);
  }
  const bool revision_is_taken = pretrained != nullptr && !pretrained->commit().empty();
  ASSIGN_OR_RETURN(const std::unique_ptr<ModelFolder> folder,
                   hub::OpenModelFolder(model.vocab, revision_is_taken ? "" : model.revision,
                                        config.Place("model.vocab"), hub));
  return ReadTokenizer(*folder, model.lowercase);
}

absl::Status CheckGivenVocabulary(const Config& config, const BertSource& source) {
  if (source.pretrained == nullptr || UsesOwnTokenizer(config.model)) return absl::OkStatus();
  // A missing or unsupported tokenizer is no error here, because `model.vocab` replaces it. Letter
  // case does not matter to a comparison of the tokens.
  const absl::StatusOr<LoadedTokenizer> own =
      ReadTokenizer(*source.pretrained, /*lowercase=*/false);
  return CheckVocabularyIsModels(source.tokenizer.spec, own.ok() ? &own->spec : nullptr,
                                 source.settings.bert.vocab_size, config.Place("model.vocab"));
}

}  // namespace

absl::StatusOr<BertSource> OpenBertSource(const Config& config) {
  const hub::HubSettings hub = hub::HubSettingsFromEnvironment();
  BertSource source;
  ModelConfigFile& file = source.config_file;
  if (!config.model.pretrained.empty()) {
    ASSIGN_OR_RETURN(source.pretrained,
                     hub::OpenModelFolder(config.model.pretrained, config.model.revision,
                                          config.Place("model.pretrained"), hub));
    ASSIGN_OR_RETURN(const std::optional<std::string> path, source.pretrained->Find("config.json"));
    if (!path) return source.pretrained->Missing("config.json");
    file.path = *path;
    ASSIGN_OR_RETURN(file.fields, ReadJsonObject(*path));
    source.class_names =
        config.purpose == Purpose::kTrain ? ClassNamesIn(file.fields) : HeadNamesIn(file.fields);
  }
  ASSIGN_OR_RETURN(const EncoderFamily* const family, ChooseEncoderFamily(config, file));
  ASSIGN_OR_RETURN(source.tokenizer, OpenTokenizer(config, source.pretrained.get(), hub));
  ASSIGN_OR_RETURN(source.settings,
                   ResolveBertSettings(config, *family, file, source.tokenizer.spec));
  RETURN_IF_ERROR(CheckGivenVocabulary(config, source));
  return source;
}

}  // namespace shoal
