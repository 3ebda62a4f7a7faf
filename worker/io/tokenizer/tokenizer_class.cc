#include "worker/io/tokenizer/tokenizer_class.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

using enum TokenizerClass::Rules;
using enum TokenizerKind;

constexpr TokenizerClass kBert = {kSettings, true, kWordPiece, "BertTokenizer"};
constexpr TokenizerClass kRoberta = {kSettings, false, kByteLevelBpe, "RobertaTokenizer"};
constexpr TokenizerClass kXlmRoberta = {kSettings, false, kUnigram, "XLMRobertaTokenizer"};

// A class's name may also end in "Fast". A generic class takes its kind from tokenizer.json.
constexpr TokenizerClass kClasses[] = {
    kBert,
    kRoberta,
    kXlmRoberta,
    {kSettings, false, kWordPiece, "DistilBertTokenizer"},
    {kSettings, true, kWordPiece, "ElectraTokenizer"},
    {kSettings, true, kWordPiece, "MobileBertTokenizer"},
    {kSettings, true, kWordPiece, "SqueezeBertTokenizer"},
    {kTokenizerJson, false, kWordPiece, "PreTrainedTokenizer"},
    {kTokenizerJson, false, kWordPiece, "TokenizersBackend"},
};

// The class that transformers gives each model type.
constexpr std::pair<std::string_view, TokenizerClass> kModelTypes[] = {
    {"bert", kBert},
    {"convbert", kBert},
    {"distilbert", kBert},
    {"electra", kBert},
    {"ernie", kBert},
    {"layoutlm", kBert},
    {"mobilebert", kBert},
    {"squeezebert", kBert},
    {"megatron-bert", kBert},
    {"roberta", kRoberta},
    {"xlm-roberta", kXlmRoberta}};

constexpr char kSupported[] = "; Shoal implements only the tokenizers of BERT, RoBERTa and XLM-R";

absl::StatusOr<TokenizerClass> NamedClass(const SettingsFile& file) {
  const Json& name = Member(file.fields, "tokenizer_class");
  const std::string text = name.is_string() ? name.get<std::string>() : "";
  const std::string_view stem = absl::StripSuffix(text, "Fast");
  for (const TokenizerClass& known : kClasses) {
    if (known.name == stem) return known;
  }
  return InputError(file.path, "tokenizer_class is ", ShowJson(name), kSupported);
}

absl::StatusOr<TokenizerClass> ClassOf(const SettingsFile& settings, const SettingsFile& model) {
  for (const SettingsFile* file : {&settings, &model}) {
    if (!Member(file->fields, "tokenizer_class").is_null()) return NamedClass(*file);
  }
  const Json& type = Member(model.fields, "model_type");
  if (type.is_null()) return TokenizerClass();
  for (const auto& [known_type, tokenizer_class] : kModelTypes) {
    if (type == Json(known_type)) return tokenizer_class;
  }
  return InputError(model.path, "model_type is ", ShowJson(type),
                    ", which has a tokenizer of its own", kSupported);
}

}  // namespace

absl::StatusOr<TokenizerClass> ChooseTokenizerClass(const SettingsFile& settings,
                                                    const SettingsFile& model) {
  for (const SettingsFile* file : {&settings, &model}) {
    // An older form of the map is a list of the tokenizer's classes alone.
    const Json& map = Member(file->fields, "auto_map");
    const Json& code = map.is_array() ? map : Member(map, "AutoTokenizer");
    if (code.empty()) continue;
    return InputError(file->path, "auto_map names the tokenizer's own code, ", ShowJson(code),
                      kSupported);
  }
  ASSIGN_OR_RETURN(TokenizerClass chosen, ClassOf(settings, model));
  if (const Json& inputs = Member(settings.fields, "model_input_names"); inputs.is_array()) {
    chosen.has_token_types = std::count(inputs.begin(), inputs.end(), Json("token_type_ids")) > 0;
  }
  return chosen;
}

TokenizerKind KindOfTokenizerJson(const Json& root) {
  const Json& model = Member(root, "model");
  const Json& type = Member(model, "type");
  // Older files state no type.
  if (type.is_null() ? model.contains("merges") : type == "BPE") return kByteLevelBpe;
  if (type.is_null() ? Member(model, "vocab").is_array() : type == "Unigram") return kUnigram;
  return kWordPiece;
}

}  // namespace shoal
