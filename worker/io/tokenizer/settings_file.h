// The JSON files of a tokenizer, and the values in them that every kind has.
#ifndef WORKER_IO_TOKENIZER_SETTINGS_FILE_H_
#define WORKER_IO_TOKENIZER_SETTINGS_FILE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/model_folder.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal {

// A JSON file of a model's folder.
struct SettingsFile {
  std::string path;  // Empty if the folder has no such file.
  Json fields = Json::object();
};

absl::StatusOr<SettingsFile> ReadIfPresent(ModelFolder& folder, const std::string& name);

// Returns the member `key` of `object` if that is true or false.
std::optional<bool> Flag(const Json& object, std::string_view key);

// Returns the text of a token, which is written as that or as an object with that as its "content".
std::string Content(const Json& token);

// Returns the error for a `value` of `key` that Shoal does not implement.
absl::Status Unsupported(const std::string& path, std::string_view key, const Json& value,
                         std::string_view supported);

// Refuses a member `key` of `object` that is neither absent, nor null, nor `expected`.
absl::Status Expect(const std::string& path, const Json& object, std::string_view key,
                    const Json& expected);

// Refuses settings of tokenizer_config.json and tokenizer.json that no kind implements.
absl::Status CheckCommonSettings(const SettingsFile& settings, const SettingsFile& tokenizer_json);

// Reads an added token with its flags.
absl::StatusOr<AddedToken> ReadAddedToken(const std::string& path, const Json& token,
                                          const Json& id);

// Returns the tokens by id, from an object that gives each token's id.
absl::StatusOr<std::vector<std::string>> ReadTokenIds(const std::string& path, const Json& ids);

// The error for an added token whose stated id is not the one that transformers would use.
absl::Status MisnumberedToken(std::string_view source, const AddedToken& token);

// The error for a special token that the files name but give no id.
absl::Status MissingSpecialToken(std::string_view source, std::string_view content);

}  // namespace shoal

#endif  // WORKER_IO_TOKENIZER_SETTINGS_FILE_H_
