#include "worker/io/tokenizer/spec_writer.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "worker/io/tokenizer/tokenizer.h"

namespace shoal {
namespace {

Json OrNull(std::optional<bool> flag) { return flag ? Json(*flag) : Json(); }
Json OrNull(const std::string& token) { return token.empty() ? Json() : Json(token); }

Json AddedTokenJson(const AddedToken& token) {
  // Stripping the spaces beside a token changes no id, since spaces make none.
  return {{"content", token.content},
          {"special", token.special},
          {"normalized", token.normalized},
          {"single_word", token.single_word},
          {"lstrip", false},
          {"rstrip", false}};
}

Json TokenizerJson(const TokenizerSpec& spec) {
  Json root = {{"version", "1.0"}, {"truncation", nullptr}, {"padding", nullptr}};
  for (const AddedToken& token : spec.added) {
    root["added_tokens"].emplace_back(AddedTokenJson(token))["id"] = token.id;
  }
  root["normalizer"] = {{"type", "BertNormalizer"},
                        {"clean_text", true},
                        {"handle_chinese_chars", spec.normalizer.split_chinese},
                        {"strip_accents", OrNull(spec.normalizer.strip_accents)},
                        {"lowercase", spec.normalizer.lowercase}};
  root["pre_tokenizer"]["type"] = "BertPreTokenizer";
  root["post_processor"] = BertPostProcessor(spec);
  root["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}};
  root["model"] = {{"type", "WordPiece"},
                   {"unk_token", spec.unk_token},
                   {"continuing_subword_prefix", "##"},
                   {"max_input_chars_per_word", Tokenizer::kMaxWordCharacters}};
  Json& vocabulary = root["model"]["vocab"];
  for (size_t id = 0; id < spec.vocabulary.size(); ++id) {
    if (!spec.vocabulary[id].empty()) vocabulary[spec.vocabulary[id]] = id;
  }
  return root;
}

Json SettingsJson(const TokenizerSpec& spec, int max_length) {
  Json root = {{"tokenizer_class", "BertTokenizer"},
               {"model_max_length", max_length},
               {"do_lower_case", spec.normalizer.lowercase},
               {"strip_accents", OrNull(spec.normalizer.strip_accents)},
               {"tokenize_chinese_chars", spec.normalizer.split_chinese},
               {"unk_token", spec.unk_token},
               {"cls_token", spec.cls_token},
               {"sep_token", spec.sep_token},
               {"pad_token", OrNull(spec.pad_token)},
               {"mask_token", OrNull(spec.mask_token)}};
  if (!spec.has_token_types) {
    root["model_input_names"] = Json::array({"input_ids", "attention_mask"});
  }
  for (const AddedToken& token : spec.added) {
    root["added_tokens_decoder"][absl::StrCat(token.id)] = AddedTokenJson(token);
  }
  return root;
}

}  // namespace

Json BertPostProcessor(const TokenizerSpec& spec) {
  const auto part = [](const char* kind, const std::string& id, int type) {
    return Json{{kind, {{"id", id}, {"type_id", type}}}};
  };
  const Json single = {part("SpecialToken", spec.cls_token, 0), part("Sequence", "A", 0),
                       part("SpecialToken", spec.sep_token, 0)};
  Json pair = single;
  pair.push_back(part("Sequence", "B", 1));
  pair.push_back(part("SpecialToken", spec.sep_token, 1));
  Json special;
  for (const std::string& token : {spec.cls_token, spec.sep_token}) {
    special[token] = {{"id", token},
                      {"ids", Json::array({spec.AddedId(token)})},
                      {"tokens", Json::array({token})}};
  }
  return {{"type", "TemplateProcessing"},
          {"single", single},
          {"pair", pair},
          {"special_tokens", special}};
}

std::map<std::string, std::string> TokenizerFiles(const TokenizerSpec& spec, int max_length) {
  return {{"tokenizer.json", JsonFileText(TokenizerJson(spec))},
          {"tokenizer_config.json", JsonFileText(SettingsJson(spec, max_length))},
          {"vocab.txt", absl::StrJoin(spec.vocabulary, "\n") + "\n"}};
}

}  // namespace shoal
