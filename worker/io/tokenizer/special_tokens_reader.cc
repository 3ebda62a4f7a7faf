#include "worker/io/tokenizer/special_tokens_reader.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/tokenizer/characters.h"
#include "worker/io/tokenizer/spec_writer.h"

namespace shoal {
namespace {

// The tokens that RoBERTa's and XLM-R's classes name by default.
constexpr std::pair<const char*, const char*> kUsualTokens[] = {
    {"bos_token", "<s>"},   {"eos_token", "</s>"},  {"cls_token", "<s>"},    {"sep_token", "</s>"},
    {"unk_token", "<unk>"}, {"pad_token", "<pad>"}, {"mask_token", "<mask>"}};

// Returns the added tokens that the files list, by id. Of two with one id, the later one counts.
absl::StatusOr<std::map<int32_t, AddedToken>> ListedTokens(const TokenizerSource& source) {
  std::map<int32_t, AddedToken> listed;
  const auto add = [&](const SettingsFile& file, const Json& token, const Json& id) {
    absl::StatusOr<AddedToken> added = ReadAddedToken(file.path, token, id);
    if (added.ok()) listed[added->id] = *added;
    return added.status();
  };
  for (const auto& [token, id] : source.added_tokens.fields.items()) {
    RETURN_IF_ERROR(add(source.added_tokens, token, id));
  }
  // A model's own class passes over those of tokenizer.json if the settings have a list.
  if (!source.has_own_class() || !source.lists_added_tokens()) {
    for (const Json& token : Member(source.tokenizer_json.fields, "added_tokens")) {
      RETURN_IF_ERROR(add(source.tokenizer_json, token, Member(token, "id")));
    }
  }
  for (const auto& [key, token] : Member(source.settings.fields, "added_tokens_decoder").items()) {
    uint32_t id;
    RETURN_IF_ERROR(add(source.settings, token, absl::SimpleAtoi(key, &id) ? Json(id) : Json(key)));
  }
  return listed;
}

// Returns the special tokens that have a name, such as "mask_token".
Json NamedTokens(const TokenizerSource& source) {
  Json named = Json::object();
  if (source.has_own_class()) {
    for (const auto& [key, token] : kUsualTokens) named[key] = token;
  }
  for (const SettingsFile* file : {&source.settings, &source.special_tokens}) {
    for (const auto& [key, token] : file->fields.items()) {
      if (key.ends_with("_token") && !token.is_boolean()) named[key] = token;
    }
    const Json& extra = Member(file->fields, "extra_special_tokens");
    if (extra.is_object()) named.update(extra);
  }
  return named;
}

// Returns the special tokens that have no name. The newer key's list outranks the older key's.
std::vector<Json> UnnamedTokens(const TokenizerSource& source) {
  const Json& settings = source.settings.fields;
  const Json& map = source.special_tokens.fields;
  const Json& stated =
      Member(settings, settings.contains("extra_special_tokens") ? "extra_special_tokens"
                                                                 : "additional_special_tokens");
  const Json& extra = Member(map, "extra_special_tokens");
  const bool is_older = !stated.is_array() && !extra.is_array();
  std::vector<Json> tokens;
  for (const Json* list :
       {&stated, is_older ? &Member(map, "additional_special_tokens") : &extra}) {
    if (list->is_array()) tokens.insert(tokens.end(), list->begin(), list->end());
  }
  return tokens;
}

// Gives added tokens their ids as transformers does, whatever the files state: the id in the
// vocabulary, or else the next one after the vocabulary's size and the earlier added tokens.
class AddedTokenList {
 public:
  AddedTokenList(const TokenizerSource& source, TokenizerSpec& spec)
      : source_(source), spec_(spec) {
    ids_.reserve(spec.vocabulary.size());
    for (int32_t id = 0; id < std::ssize(spec.vocabulary); ++id) {
      ids_[spec.vocabulary[id]] = id;
      if (!spec.vocabulary[id].empty()) ++next_id_;
    }
  }

  absl::Status AddListed(const AddedToken& token) {
    const auto known = ids_.find(token.content);
    const int32_t id = known != ids_.end() ? known->second : next_id_;
    if (id != token.id || !places_.try_emplace(token.content, spec_.added.size()).second) {
      return MisnumberedToken(source_.description, token);
    }
    spec_.added.push_back(token);
    next_id_ = std::max(next_id_, id + 1);
    return absl::OkStatus();
  }

  // A token that is listed keeps the flags that it has there.
  absl::Status MakeSpecial(const Json& token) {
    const std::string content = Content(token);
    if (content.empty()) return absl::OkStatus();
    if (const auto place = places_.find(content); place != places_.end()) {
      AddedToken& listed = spec_.added[place->second];
      listed.special = true;
      if (IsListedWithoutFlags(listed)) listed.normalized = false;
      return absl::OkStatus();
    }
    const auto known = ids_.find(content);
    if (known == ids_.end()) return MissingSpecialToken(source_.description, content);
    ASSIGN_OR_RETURN(AddedToken added, ReadAddedToken(source_.description, token,
                                                      static_cast<uint32_t>(known->second)));
    added.special = true;
    added.normalized = Flag(token, "normalized").value_or(false);
    return AddListed(added);
  }

 private:
  bool IsListedWithoutFlags(const AddedToken& token) const {
    const Json& with_flags = Member(source_.tokenizer_json.fields, "added_tokens");
    return source_.added_tokens.fields.contains(token.content) &&
           std::none_of(with_flags.begin(), with_flags.end(),
                        [&](const Json& each) { return Content(each) == token.content; });
  }

  const TokenizerSource& source_;
  TokenizerSpec& spec_;
  int32_t next_id_ = 0;
  absl::flat_hash_map<std::string_view, int32_t> ids_;
  absl::flat_hash_map<std::string, size_t> places_;  // Each token's index in `spec_.added`.
};

// Returns the element at `index` of a list, or null.
Json Element(const Json& list, size_t index) {
  return list.is_array() && index < list.size() ? list[index] : Json();
}

// A generic class leaves the tokens around a text to the post-processor of tokenizer.json.
absl::Status ReadPostProcessor(const SettingsFile& file, TokenizerSpec& spec) {
  const Json& processor = Member(file.fields, "post_processor");
  if (spec.kind == TokenizerKind::kByteLevelBpe &&
      Member(processor, "type") == "RobertaProcessing") {
    const Json& cls = Member(processor, "cls");
    const Json& sep = Member(processor, "sep");
    spec.cls_token = Content(Element(cls, 0));
    spec.sep_token = Content(Element(sep, 0));
    if (Element(cls, 1) == spec.AddedId(spec.cls_token) &&
        Element(sep, 1) == spec.AddedId(spec.sep_token)) {
      return absl::OkStatus();
    }
  } else {
    const auto token_at = [&](size_t index) {
      const Json part = Element(Member(processor, "single"), index);
      return Content(Member(Member(part, "SpecialToken"), "id"));
    };
    spec.cls_token = token_at(0);
    spec.sep_token = token_at(2);
    if (IsSameTemplate(processor, spec)) return absl::OkStatus();
  }
  return Unsupported(file.path, "post_processor", processor,
                     "<s> A </s></s> B </s>, of added tokens, for BPE and Unigram");
}

absl::Status SetRoles(const TokenizerSource& source, Json named, TokenizerSpec& spec) {
  for (const auto& [key, token] : kUsualTokens) {
    if (spec.AddedId(token) >= 0) named.emplace(key, token);
  }
  spec.unk_token = Content(named["unk_token"]);
  spec.pad_token = Content(named["pad_token"]);
  spec.mask_token = Content(named["mask_token"]);
  if (source.has_own_class()) {
    // XLM-R's class frames a text with other roles than RoBERTa's does.
    const bool is_xlm = spec.kind == TokenizerKind::kUnigram;
    spec.cls_token = Content(named[is_xlm ? "bos_token" : "cls_token"]);
    spec.sep_token = Content(named[is_xlm ? "eos_token" : "sep_token"]);
  } else {
    RETURN_IF_ERROR(ReadPostProcessor(source.tokenizer_json, spec));
  }
  for (const std::string* token : {&spec.cls_token, &spec.sep_token, &spec.unk_token}) {
    if (spec.AddedId(*token) >= 0) continue;
    return InputError(source.description, "the tokenizer needs special tokens that begin a text, ",
                      "end it, and stand for what is unknown, such as <s>, </s> and <unk>");
  }
  return absl::OkStatus();
}

// transformers would find a token of spaces inside the spaces that another has taken in.
absl::Status CheckTokensCannotOverlap(const TokenizerSource& source, const TokenizerSpec& spec) {
  const auto strips = std::ranges::find_if(spec.added, &AddedToken::rstrip);
  const auto spaced = std::ranges::find_if(
      spec.added, [](const AddedToken& token) { return !LeadingSpaces(token.content).empty(); });
  if (strips == spec.added.end() || spaced == spec.added.end()) return absl::OkStatus();
  return InputError(source.description, "the added token ", Quoted(strips->content),
                    " has rstrip, which Shoal does not implement beside an added token that ",
                    "begins with a space, such as ", Quoted(spaced->content));
}

}  // namespace

absl::Status ReadSpecialTokens(const TokenizerSource& source, TokenizerSpec& spec) {
  AddedTokenList list(source, spec);
  ASSIGN_OR_RETURN(const auto listed, ListedTokens(source));
  for (const auto& [id, token] : listed) RETURN_IF_ERROR(list.AddListed(token));
  Json named = NamedTokens(source);
  for (const Json& token : named) RETURN_IF_ERROR(list.MakeSpecial(token));
  for (const Json& token : UnnamedTokens(source)) RETURN_IF_ERROR(list.MakeSpecial(token));
  RETURN_IF_ERROR(SetRoles(source, std::move(named), spec));
  return CheckTokensCannotOverlap(source, spec);
}

}  // namespace shoal
