#include "worker/tasks/encoder/bert_source.h"

#include <optional>

#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/hub/hub.h"
#include "worker/tasks/base/class_names.h"
#include "worker/tasks/encoder/vocabulary_check.h"

namespace shoal {
namespace {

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
  // A missing or unsupported tokenizer is no error here, because `model.vocab` replaces it.
  const absl::StatusOr<LoadedTokenizer> own =
      ReadTokenizer(*source.pretrained, source.tokenizer.spec.normalizer.lowercase);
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
    ASSIGN_OR_RETURN(file, ReadModelConfig(*path, "bert"));
    source.class_names =
        config.purpose == Purpose::kTrain ? ClassNamesIn(file.fields) : HeadNamesIn(file.fields);
  }
  ASSIGN_OR_RETURN(source.tokenizer, OpenTokenizer(config, source.pretrained.get(), hub));
  ASSIGN_OR_RETURN(source.settings, ResolveBertSettings(config, file, source.tokenizer.spec));
  RETURN_IF_ERROR(CheckGivenVocabulary(config, source));
  return source;
}

}  // namespace shoal
