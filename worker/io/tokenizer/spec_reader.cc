#include "worker/io/tokenizer/spec_reader.h"

#include <string_view>
#include <utility>

#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/text_file.h"
#include "worker/io/tokenizer/bpe_reader.h"
#include "worker/io/tokenizer/tokenizer_source.h"
#include "worker/io/tokenizer/unigram_reader.h"
#include "worker/io/tokenizer/word_piece_reader.h"

namespace shoal {
namespace {

std::string_view NameOf(TokenizerKind kind) {
  if (kind == TokenizerKind::kWordPiece) return "WordPiece";
  return kind == TokenizerKind::kUnigram ? "Unigram" : "byte-level BPE";
}

// Adds the JSON files of `source` to those that the export carries. Its tokenizer_config.json must
// name the class, because the exported model's type may imply another.
absl::Status KeepFiles(const TokenizerSource& source, TokenizerSpec& spec) {
  for (const auto& [name, file] : {std::pair("tokenizer.json", &source.tokenizer_json),
                                   std::pair("special_tokens_map.json", &source.special_tokens),
                                   std::pair("added_tokens.json", &source.added_tokens)}) {
    if (file->path.empty()) continue;
    ASSIGN_OR_RETURN(TextFile read, ReadTextFile(file->path, kMaxJsonFileBytes));
    spec.files[name] = std::move(read.text);
  }
  Json settings = source.settings.fields;
  if (Member(settings, "tokenizer_class").is_null()) {
    settings["tokenizer_class"] =
        source.has_own_class() ? source.tokenizer_class.name : "PreTrainedTokenizerFast";
  }
  // The generic classes know no special token by default.
  for (const auto& [key, token] :
       {std::pair("cls_token", &spec.cls_token), std::pair("sep_token", &spec.sep_token),
        std::pair("unk_token", &spec.unk_token), std::pair("pad_token", &spec.pad_token),
        std::pair("mask_token", &spec.mask_token)}) {
    if (!source.has_own_class() && !token->empty()) settings.emplace(key, *token);
  }
  spec.files["tokenizer_config.json"] = JsonFileText(settings);
  return absl::OkStatus();
}

absl::StatusOr<TokenizerKind> KindOf(const TokenizerSource& source) {
  const TokenizerClass& stated = source.tokenizer_class;
  if (!source.has_tokenizer_json()) return stated.kind;
  const TokenizerKind kind = KindOfTokenizerJson(source.tokenizer_json.fields);
  if (!source.has_own_class() || kind == stated.kind) return kind;
  return InputError(source.tokenizer_json.path, "its model is not ", NameOf(stated.kind),
                    ", which the folder's class, ", stated.name,
                    ", needs; name the right tokenizer_class in tokenizer_config.json");
}

absl::StatusOr<LoadedTokenizer> Read(const TokenizerSource& source, std::optional<bool> lowercase) {
  RETURN_IF_ERROR(CheckCommonSettings(source.settings, source.tokenizer_json));
  ASSIGN_OR_RETURN(const TokenizerKind kind, KindOf(source));
  if (kind == TokenizerKind::kWordPiece) return ReadWordPiece(source, lowercase);
  if (lowercase.value_or(false)) {
    return InputError(source.description, "its tokenizer is ", NameOf(kind),
                      ", which keeps the case of letters; leave model.lowercase out");
  }
  TokenizerSpec spec = {.normalizer = {.lowercase = false}, .has_token_types = false, .kind = kind};
  RETURN_IF_ERROR(kind == TokenizerKind::kUnigram ? ReadUnigram(source, spec)
                                                  : ReadByteLevelBpe(source, spec));
  RETURN_IF_ERROR(KeepFiles(source, spec));
  std::string note = absl::StrCat("Tokenizer: ", source.description, ", ",
                                  Counted(spec.size(), "token"), ", ", NameOf(kind));
  return LoadedTokenizer{std::move(spec), std::move(note)};
}

}  // namespace

absl::StatusOr<LoadedTokenizer> ReadTokenizerFile(const std::string& path,
                                                  std::optional<bool> lowercase) {
  TokenizerSource source = {.description = Printable(path)};
  if (path.ends_with(".json")) {
    source.tokenizer_json.path = path;
    ASSIGN_OR_RETURN(source.tokenizer_json.fields, ReadJsonObject(path));
  } else {
    source.vocab_txt = path;
  }
  return Read(source, lowercase);
}

absl::StatusOr<LoadedTokenizer> ReadTokenizer(ModelFolder& folder, std::optional<bool> lowercase) {
  TokenizerSource source = {.folder = &folder};
  ASSIGN_OR_RETURN(source.settings, ReadIfPresent(folder, "tokenizer_config.json"));
  ASSIGN_OR_RETURN(const SettingsFile model, ReadIfPresent(folder, "config.json"));
  ASSIGN_OR_RETURN(source.tokenizer_class, ChooseTokenizerClass(source.settings, model));
  ASSIGN_OR_RETURN(source.tokenizer_json, ReadIfPresent(folder, "tokenizer.json"));
  if (!source.has_tokenizer_json() &&
      source.tokenizer_class.rules == TokenizerClass::Rules::kTokenizerJson) {
    return folder.Missing("tokenizer.json, which its tokenizer_class needs");
  }
  if (!source.lists_added_tokens()) {
    ASSIGN_OR_RETURN(source.special_tokens, ReadIfPresent(folder, "special_tokens_map.json"));
    ASSIGN_OR_RETURN(source.added_tokens, ReadIfPresent(folder, "added_tokens.json"));
  }
  source.description = folder.Description();
  return Read(source, lowercase);
}

}  // namespace shoal
