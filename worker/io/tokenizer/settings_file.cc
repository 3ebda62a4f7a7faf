#include "worker/io/tokenizer/settings_file.h"

#include <algorithm>
#include <utility>

#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

absl::Status CheckId(const std::string& path, std::string_view token, const Json& id) {
  if (id.is_number_unsigned() && id.get<uint64_t>() < TokenizerSpec::kMaxTokens) {
    return absl::OkStatus();
  }
  return InputError(path, "token ", Quoted(token), " has id ", ShowJson(id),
                    "; ids are whole numbers below ", TokenizerSpec::kMaxTokens);
}

}  // namespace

absl::StatusOr<SettingsFile> ReadIfPresent(ModelFolder& folder, const std::string& name) {
  ASSIGN_OR_RETURN(const std::optional<std::string> path, folder.Find(name));
  if (!path) return SettingsFile();
  ASSIGN_OR_RETURN(Json fields, ReadJsonObject(*path));
  return SettingsFile{*path, std::move(fields)};
}

std::optional<bool> Flag(const Json& object, std::string_view key) {
  const Json& value = Member(object, key);
  return value.is_boolean() ? std::optional(value.get<bool>()) : std::nullopt;
}

std::string Content(const Json& token) {
  const Json& text = token.is_object() ? Member(token, "content") : token;
  return text.is_string() ? text.get<std::string>() : "";
}

absl::Status Unsupported(const std::string& path, std::string_view key, const Json& value,
                         std::string_view supported) {
  return InputError(path, key, " is ", ShowJson(value), ", but Shoal implements only ", supported);
}

absl::Status Expect(const std::string& path, const Json& object, std::string_view key,
                    const Json& expected) {
  const Json& value = Member(object, key);
  if (value.is_null() || value == expected) return absl::OkStatus();
  return Unsupported(path, key, value, ShowJson(expected));
}

absl::Status CheckCommonSettings(const SettingsFile& settings, const SettingsFile& tokenizer_json) {
  RETURN_IF_ERROR(Expect(settings.path, settings.fields, "truncation_side", "right"));
  RETURN_IF_ERROR(Expect(settings.path, settings.fields, "split_special_tokens", false));
  return Expect(tokenizer_json.path, Member(tokenizer_json.fields, "truncation"), "direction",
                "Right");
}

absl::StatusOr<AddedToken> ReadAddedToken(const std::string& path, const Json& token,
                                          const Json& id) {
  const std::string content = Content(token);
  if (content.empty()) return InputError(path, "added token ", ShowJson(token), " has no text");
  RETURN_IF_ERROR(CheckId(path, content, id));
  const bool special = Flag(token, "special").value_or(false);
  return AddedToken{.content = content,
                    .id = id.get<int32_t>(),
                    .special = special,
                    .normalized = Flag(token, "normalized").value_or(!special),
                    .single_word = Flag(token, "single_word").value_or(false),
                    .lstrip = Flag(token, "lstrip").value_or(false),
                    .rstrip = Flag(token, "rstrip").value_or(false)};
}

absl::Status MisnumberedToken(std::string_view source, const AddedToken& token) {
  return InputError(source, "the added token ", Quoted(token.content), " has id ", token.id,
                    " in the tokenizer's files, but transformers gives it another");
}

absl::Status MissingSpecialToken(std::string_view source, std::string_view content) {
  return InputError(source, "the special token ", Quoted(content),
                    " is neither in the vocabulary nor among the added tokens");
}

absl::StatusOr<std::vector<std::string>> ReadTokenIds(const std::string& path, const Json& ids) {
  std::vector<std::string> tokens;
  for (const auto& [token, id] : ids.items()) {
    RETURN_IF_ERROR(CheckId(path, token, id));
    tokens.resize(std::max(tokens.size(), id.get<size_t>() + 1));
    std::string& slot = tokens[id.get<size_t>()];
    if (!slot.empty()) return InputError(path, "two tokens have id ", ShowJson(id));
    slot = token;
  }
  return tokens;
}

}  // namespace shoal
