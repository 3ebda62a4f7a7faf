#include "worker/io/tokenizer/tokenizer_class.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

using enum TokenizerClass::Rules;

// A class's name may also end in "Fast".
struct KnownClass {
  std::string_view name;
  TokenizerClass behaviour;
};

constexpr KnownClass kClasses[] = {
    {"BertTokenizer", {kSettings, true}},
    {"DistilBertTokenizer", {kSettings, false}},
    {"ElectraTokenizer", {kSettings, true}},
    {"MobileBertTokenizer", {kSettings, true}},
    {"SqueezeBertTokenizer", {kSettings, true}},
    {"PreTrainedTokenizer", {kTokenizerJson, false}},
    {"TokenizersBackend", {kTokenizerJson, false}},
};

// transformers gives these model types BertTokenizer.
constexpr std::string_view kModelTypes[] = {"bert",       "convbert",      "distilbert",
                                            "electra",    "ernie",         "layoutlm",
                                            "mobilebert", "megatron-bert", "squeezebert"};

constexpr char kOnlyWordPiece[] = "; only BERT's WordPiece tokenizer is supported";

absl::StatusOr<TokenizerClass> NamedClass(const SettingsFile& file) {
  const Json& name = Member(file.fields, "tokenizer_class");
  const std::string text = name.is_string() ? name.get<std::string>() : "";
  const std::string_view stem = absl::StripSuffix(text, "Fast");
  for (const KnownClass& known : kClasses) {
    if (known.name == stem) return known.behaviour;
  }
  return InputError(file.path, "tokenizer_class is ", ShowJson(name), kOnlyWordPiece);
}

absl::StatusOr<TokenizerClass> ClassOf(const SettingsFile& settings, const SettingsFile& model) {
  for (const SettingsFile* file : {&settings, &model}) {
    if (!Member(file->fields, "tokenizer_class").is_null()) return NamedClass(*file);
  }
  const Json& type = Member(model.fields, "model_type");
  if (type.is_null()) return TokenizerClass();
  if (type.is_string() && std::ranges::count(kModelTypes, type.get<std::string>()) > 0) {
    return TokenizerClass{kSettings, true};
  }
  return InputError(model.path, "model_type is ", ShowJson(type),
                    ", which has a tokenizer of its own", kOnlyWordPiece);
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
                      kOnlyWordPiece);
  }
  ASSIGN_OR_RETURN(TokenizerClass chosen, ClassOf(settings, model));
  if (const Json& inputs = Member(settings.fields, "model_input_names"); inputs.is_array()) {
    chosen.has_token_types = std::count(inputs.begin(), inputs.end(), Json("token_type_ids")) > 0;
  }
  return chosen;
}

}  // namespace shoal
