#include "worker/io/tokenizer/spec_writer.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/tokenizer/word_piece.h"

namespace shoal {
namespace {

Json OrNull(std::optional<bool> flag) { return flag ? Json(*flag) : Json(); }
Json OrNull(const std::string& token) { return token.empty() ? Json() : Json(token); }

Json AddedTokenJson(const AddedToken& token) {
  return {{"content", token.content},       {"special", token.special},
          {"normalized", token.normalized}, {"single_word", token.single_word},
          {"lstrip", token.lstrip},         {"rstrip", token.rstrip}};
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
  root["post_processor"] = TemplateProcessor(spec);
  root["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}};
  root["model"] = {{"type", "WordPiece"},
                   {"unk_token", spec.unk_token},
                   {"continuing_subword_prefix", "##"},
                   {"max_input_chars_per_word", WordPiece::kMaxWordCharacters}};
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

// Sets the value at `pointer` in the text of a JSON file that a reader has accepted.
void SetInFile(std::string& text, const char* pointer, const Json& value) {
  Json root = Json::parse(text);
  root[Json::json_pointer(pointer)] = value;
  text = JsonFileText(root);
}

}  // namespace

Json TemplateProcessor(const TokenizerSpec& spec) {
  const auto part = [](const char* kind, const std::string& id, int type) {
    return Json{{kind, {{"id", id}, {"type_id", type}}}};
  };
  const Json single = {part("SpecialToken", spec.cls_token, 0), part("Sequence", "A", 0),
                       part("SpecialToken", spec.sep_token, 0)};
  Json pair = single;
  const bool is_berts = spec.kind == TokenizerKind::kWordPiece;
  if (!is_berts) pair.push_back(single.back());
  pair.push_back(part("Sequence", "B", is_berts ? 1 : 0));
  pair.push_back(part("SpecialToken", spec.sep_token, is_berts ? 1 : 0));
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

bool IsSameTemplate(const Json& processor, const TokenizerSpec& spec) {
  const Json expected = TemplateProcessor(spec);
  for (const char* key : {"type", "single", "pair"}) {
    if (Member(processor, key) != Member(expected, key)) return false;
  }
  // A template may list further special tokens that it does not use.
  for (const std::string& token : {spec.cls_token, spec.sep_token}) {
    const Json& ids = Member(Member(Member(processor, "special_tokens"), token), "ids");
    if (ids != Json::array({spec.AddedId(token)})) return false;
  }
  return true;
}

std::map<std::string, std::string> TokenizerFiles(const TokenizerSpec& spec, int max_length) {
  if (spec.kind == TokenizerKind::kWordPiece) {
    return {{"tokenizer.json", JsonFileText(TokenizerJson(spec))},
            {"tokenizer_config.json", JsonFileText(SettingsJson(spec, max_length))},
            {"vocab.txt", absl::StrJoin(spec.vocabulary, "\n") + "\n"}};
  }
  std::map<std::string, std::string> files = spec.files;
  SetInFile(files.at("tokenizer_config.json"), "/model_max_length", max_length);
  return files;
}

uint64_t TokenizerFingerprint(const TokenizerSpec& spec) {
  uint64_t hash = 0;
  for (const auto& [name, content] : TokenizerFiles(spec, 0)) {
    // WordPiece's tokenizer.json says all that its other files do.
    if (spec.kind != TokenizerKind::kWordPiece || name == "tokenizer.json") {
      hash = FingerprintAfter(hash, content);
    }
  }
  return hash;
}

void AdaptToSplitWords(TokenizerSpec& spec) {
  if (spec.kind != TokenizerKind::kByteLevelBpe || spec.add_prefix_space) return;
  spec.add_prefix_space = true;
  // RoBERTa's class goes by the first of these files, and the generic classes by the second.
  SetInFile(spec.files.at("tokenizer_config.json"), "/add_prefix_space", true);
  if (const auto file = spec.files.find("tokenizer.json"); file != spec.files.end()) {
    SetInFile(file->second, "/pre_tokenizer/add_prefix_space", true);
  }
}

}  // namespace shoal
