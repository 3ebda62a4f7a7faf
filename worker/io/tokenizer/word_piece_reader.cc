#include "worker/io/tokenizer/word_piece_reader.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/text_file.h"
#include "worker/io/tokenizer/spec_writer.h"
#include "worker/io/tokenizer/word_piece.h"

namespace shoal {
namespace {

using Rules = TokenizerClass::Rules;

constexpr int64_t kMaxVocabBytes = 16 << 20;

// A stage of a tokenizer.json that is absent or null does nothing, and so is not BERT's.
absl::Status ExpectStage(const std::string& path, const Json& root, std::string_view stage,
                         std::string_view type) {
  const Json& stated = Member(Member(root, stage), "type");
  if (stated == Json(type)) return absl::OkStatus();
  return Unsupported(path, stage, stated, absl::StrCat(Quoted(type), " for WordPiece"));
}

bool HasCapitals(const std::vector<std::string>& vocabulary) {
  return std::ranges::any_of(vocabulary, [](const std::string& token) {
    if (token.starts_with('[') || token.starts_with('<')) return false;
    return Normalize(token, {.lowercase = true, .strip_accents = false}) !=
           Normalize(token, {.lowercase = false});
  });
}

// Whether `processor` is one of the two ways to write BERT's post-processor.
bool IsBertPostProcessor(const Json& processor, const TokenizerSpec& spec) {
  if (Member(processor, "type") == "BertProcessing") {
    const auto with_id = [&](const std::string& token) {
      return Json::array({token, spec.AddedId(token)});
    };
    return Member(processor, "cls") == with_id(spec.cls_token) &&
           Member(processor, "sep") == with_id(spec.sep_token);
  }
  return IsSameTemplate(processor, spec);
}

// Gathers a spec from files, of which later ones override earlier ones, as in transformers.
class SpecBuilder {
 public:
  explicit SpecBuilder(const TokenizerSource& source)
      : rules_(source.tokenizer_class.rules), settings_list_added_(source.lists_added_tokens()) {
    spec_.has_token_types = source.tokenizer_class.has_token_types;
  }

  absl::Status ReadVocabTxt(const std::string& path) {
    path_ = path;
    ASSIGN_OR_RETURN(const TextFile file, ReadTextFile(path, kMaxVocabBytes));
    const std::vector<std::string_view> lines = SplitLines(file.text);
    if (lines.size() > TokenizerSpec::kMaxTokens) {
      return InputError(path, "has more than the limit of ", TokenizerSpec::kMaxTokens, " tokens");
    }
    for (const std::string_view line : lines) {
      spec_.vocabulary.emplace_back(absl::StripTrailingAsciiWhitespace(line));
    }
    return absl::OkStatus();
  }

  absl::Status ReadTokenizerJson(const SettingsFile& file) {
    const auto& [path, root] = file;
    path_ = path;
    const Json& model = Member(root, "model");
    const Json& normalizer = Member(root, "normalizer");
    if (const Json& type = Member(model, "type"); !type.is_null() && type != "WordPiece") {
      return Unsupported(path, "model.type", type, "WordPiece, BPE and Unigram");
    }
    RETURN_IF_ERROR(Expect(path, model, "continuing_subword_prefix", "##"));
    RETURN_IF_ERROR(Expect(path, model, "max_input_chars_per_word", WordPiece::kMaxWordCharacters));
    RETURN_IF_ERROR(Expect(path, normalizer, "clean_text", true));
    const Json& vocabulary = Member(model, "vocab");
    if (!vocabulary.is_object()) {
      return InputError(path, "has no WordPiece vocabulary under model.vocab");
    }
    ASSIGN_OR_RETURN(spec_.vocabulary, ReadTokenIds(path, vocabulary));
    // A model's own class passes over the added tokens here if the settings have a list.
    if (rules_ != Rules::kSettings || !settings_list_added_) {
      for (const Json& token : Member(root, "added_tokens")) {
        RETURN_IF_ERROR(Add(path, token, Member(token, "id")));
      }
    }
    RETURN_IF_ERROR(ExpectStage(path, root, "normalizer", "BertNormalizer"));
    RETURN_IF_ERROR(ExpectStage(path, root, "pre_tokenizer", "BertPreTokenizer"));
    post_processor_ = Member(root, "post_processor");
    if (const std::string unk = Content(Member(model, "unk_token")); !unk.empty()) {
      spec_.unk_token = unk;
    }
    SetNormalizer(normalizer, "lowercase", "handle_chinese_chars");
    return absl::OkStatus();
  }

  absl::Status ReadAddedTokensJson(const SettingsFile& file) {
    const auto& [path, root] = file;
    for (const auto& [token, id] : root.items()) RETURN_IF_ERROR(Add(path, token, id));
    return absl::OkStatus();
  }

  // Reads tokenizer_config.json. `lowercase` is the job's own setting.
  absl::Status ReadSettings(const SettingsFile& file, std::optional<bool> lowercase) {
    const auto& [path, root] = file;
    RETURN_IF_ERROR(Expect(path, root, "do_basic_tokenize", true));
    RETURN_IF_ERROR(Expect(path, root, "word_tokenizer_type", "basic"));
    RETURN_IF_ERROR(Expect(path, root, "subword_tokenizer_type", "wordpiece"));
    if (rules_ == Rules::kSettings) RETURN_IF_ERROR(CheckDefaultsAgree(root, lowercase));
    if (rules_ != Rules::kTokenizerJson) {
      SetNormalizer(root, "do_lower_case", "tokenize_chinese_chars");
    }
    for (const auto& [key, token] : Member(root, "added_tokens_decoder").items()) {
      uint32_t id;
      RETURN_IF_ERROR(Add(path, token, absl::SimpleAtoi(key, &id) ? Json(id) : Json(key)));
    }
    ReadSpecialTokens(root);
    for (const Json& word : Member(root, "never_split")) never_split_.push_back(Content(word));
    settings_path_ = path;
    return absl::OkStatus();
  }

  // Reads special_tokens_map.json, or the same keys of tokenizer_config.json.
  void ReadSpecialTokens(const Json& root) {
    for (const auto& [key, token] : Roles()) {
      const bool is_fixed = token == &spec_.unk_token && rules_ == Rules::kTokenizerJson;
      if (root.contains(key) && !is_fixed) *token = Content(Member(root, key));
    }
    for (const auto& [key, value] : root.items()) {
      if (key == "additional_special_tokens" || key == "extra_special_tokens") {
        for (const Json& token : value) more_special_.push_back(Content(token));
      } else if (key.ends_with("_token")) {
        named_special_[key] = Content(value);
      }
    }
  }

  absl::StatusOr<LoadedTokenizer> Finish(std::string_view source, std::optional<bool> lowercase) {
    for (const std::string& token : more_special_) {
      if (!token.empty() && !MakeSpecial(token)) return MissingSpecialToken(source, token);
    }
    // Published folders name roles such as eos_token for which the model has no embedding.
    for (const auto& [key, token] : named_special_) MakeSpecial(token);
    for (const auto& [key, token] : Roles()) {
      if (MakeSpecial(*token)) continue;
      if (token != &spec_.pad_token && token != &spec_.mask_token) {
        return InputError(path_, "has no token ", Quoted(*token),
                          ", so it is not a BERT vocabulary with one token on each line");
      }
      token->clear();
    }
    for (auto& [content, token] : added_) spec_.added.push_back(std::move(token));
    std::ranges::stable_sort(spec_.added, {}, &AddedToken::id);
    // Only programs write the list in the settings, and they state the ids that they trained with.
    if (!settings_list_added_) RETURN_IF_ERROR(CheckAddedIds(source));
    RETURN_IF_ERROR(CheckUsesOfTokens());

    const std::string_view why = lowercase    ? "model.lowercase"
                                 : lowercase_ ? "the tokenizer's setting"
                                              : "guessed from the tokens";
    if (lowercase) lowercase_ = lowercase;
    spec_.normalizer.lowercase = lowercase_ ? *lowercase_ : !HasCapitals(spec_.vocabulary);
    std::string note =
        absl::StrCat("Tokenizer: ", source, ", ", Counted(spec_.size(), "token"), ", ",
                     spec_.normalizer.lowercase ? "lower-cased" : "cased", " (", why, ")");
    return LoadedTokenizer{std::move(spec_), std::move(note)};
  }

 private:
  // Where `settings` are silent, BertTokenizer overrules tokenizer.json with its own defaults. If
  // those differ, nothing shows which of the two the model was trained with.
  absl::Status CheckDefaultsAgree(const Json& settings, std::optional<bool> lowercase) const {
    const NormalizerOptions& stated = spec_.normalizer;
    if (!lowercase) lowercase = Flag(settings, "do_lower_case");
    std::string_view key;
    if (!lowercase && lowercase_ == false) {
      key = "model.lowercase, or do_lower_case";
    } else if (!settings.contains("strip_accents") && stated.strip_accents &&
               *stated.strip_accents != lowercase.value_or(true)) {
      key = "strip_accents";
    } else if (!settings.contains("tokenize_chinese_chars") && !stated.split_chinese) {
      key = "tokenize_chinese_chars";
    }
    if (key.empty()) return absl::OkStatus();
    return InputError(path_, "its normalizer differs from BertTokenizer's defaults, which ",
                      "transformers would use; to say which is meant, set ", key,
                      " in tokenizer_config.json");
  }

  // transformers ignores a stated id, and takes the one in the vocabulary or else the next free
  // one. Its versions differ on whether a token that the vocabulary repeats counts twice.
  absl::Status CheckAddedIds(std::string_view source) const {
    const std::vector<std::string>& vocabulary = spec_.vocabulary;
    absl::flat_hash_set<std::string_view> known(vocabulary.begin(), vocabulary.end());
    known.erase("");
    int64_t new_tokens = 0;
    for (const AddedToken& token : spec_.added) {
      if (token.id < std::ssize(vocabulary) && vocabulary[token.id] == token.content) continue;
      const int64_t first_free = token.id - new_tokens++;
      if (known.contains(token.content) ||
          (first_free != std::ssize(known) && first_free != std::ssize(vocabulary))) {
        return MisnumberedToken(source, token);
      }
    }
    return absl::OkStatus();
  }

  // The checks of the post-processor need the ids of the special tokens, and so come last.
  absl::Status CheckUsesOfTokens() const {
    // BertTokenizer puts in its own post-processor where tokenizer.json has none.
    if ((!post_processor_.is_null() || rules_ == Rules::kTokenizerJson) &&
        !IsBertPostProcessor(post_processor_, spec_)) {
      return Unsupported(path_, "post_processor", post_processor_,
                         "[CLS] A [SEP] B [SEP] for WordPiece, with token type 1 from B on");
    }
    for (const std::string& word : never_split_) {
      if (spec_.AddedId(word) >= 0) continue;
      return InputError(
          settings_path_, "never_split has ", Quoted(word), ", which only some of ",
          "transformers' tokenizers keep whole; make it an added token, or remove it");
    }
    return absl::OkStatus();
  }

  std::vector<std::pair<std::string_view, std::string*>> Roles() {
    return {{"unk_token", &spec_.unk_token},
            {"cls_token", &spec_.cls_token},
            {"sep_token", &spec_.sep_token},
            {"pad_token", &spec_.pad_token},
            {"mask_token", &spec_.mask_token}};
  }

  void SetNormalizer(const Json& object, std::string_view lowercase, std::string_view chinese) {
    NormalizerOptions& options = spec_.normalizer;
    if (const auto flag = Flag(object, lowercase)) lowercase_ = flag;
    if (object.contains("strip_accents")) options.strip_accents = Flag(object, "strip_accents");
    options.split_chinese = Flag(object, chinese).value_or(options.split_chinese);
  }

  absl::Status Add(const std::string& path, const Json& token, const Json& id) {
    ASSIGN_OR_RETURN(AddedToken added, ReadAddedToken(path, token, id));
    // Taking in the spaces beside a token changes no id, since spaces make none.
    added.lstrip = added.rstrip = false;
    added_[added.content] = added;
    return absl::OkStatus();
  }

  // Adds a special token, and returns false if the tokenizer has no such token.
  bool MakeSpecial(const std::string& content) {
    if (content.empty()) return false;
    if (!added_.contains(content)) {
      // A token that is listed twice has the later id.
      const auto last = std::find(spec_.vocabulary.rbegin(), spec_.vocabulary.rend(), content);
      if (last == spec_.vocabulary.rend()) return false;
      added_[content] = {content, static_cast<int32_t>(spec_.vocabulary.rend() - last - 1)};
    }
    AddedToken& token = added_[content];
    if (!std::exchange(token.special, true)) token.normalized = false;
    return true;
  }

  Rules rules_;
  bool settings_list_added_;
  std::string path_;  // The vocabulary's path.
  std::string settings_path_;
  Json post_processor_;
  std::vector<std::string> never_split_;
  // Further special tokens by their keys, such as eos_token.
  std::map<std::string, std::string> named_special_;
  TokenizerSpec spec_;
  std::map<std::string, AddedToken> added_;
  std::vector<std::string> more_special_;
  std::optional<bool> lowercase_;
};

}  // namespace

absl::StatusOr<LoadedTokenizer> ReadWordPiece(const TokenizerSource& source,
                                              std::optional<bool> lowercase) {
  SpecBuilder builder(source);
  RETURN_IF_ERROR(builder.ReadAddedTokensJson(source.added_tokens));
  if (source.has_tokenizer_json()) {
    RETURN_IF_ERROR(builder.ReadTokenizerJson(source.tokenizer_json));
  } else if (source.folder == nullptr) {
    RETURN_IF_ERROR(builder.ReadVocabTxt(source.vocab_txt));
  } else {
    ModelFolder& folder = *source.folder;
    ASSIGN_OR_RETURN(const std::optional<std::string> path, folder.Find("vocab.txt"));
    if (!path) return folder.Missing("tokenizer.json or vocab.txt (model.vocab can name one)");
    RETURN_IF_ERROR(builder.ReadVocabTxt(*path));
  }
  RETURN_IF_ERROR(builder.ReadSettings(source.settings, lowercase));
  builder.ReadSpecialTokens(source.special_tokens.fields);
  return builder.Finish(source.description, lowercase);
}

}  // namespace shoal
