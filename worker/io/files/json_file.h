#ifndef WORKER_IO_FILES_JSON_FILE_H_
#define WORKER_IO_FILES_JSON_FILE_H_

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace shoal {

using Json = nlohmann::json;

inline constexpr int64_t kMaxJsonFileBytes = 32 << 20;

// Parses strict JSON. Errors begin with `place` and the line.
absl::StatusOr<Json> ParseJson(std::string_view text, std::string_view place);

// Parses a JSON value that starts at `line` of the file at `path`.
absl::StatusOr<Json> ParseJsonAt(std::string_view text, std::string_view path, int64_t line);

// Parses JSON, but keeps each number that is no plain integer as a string of its spelling, so that
// the labels 3.1 and 3.10 stay apart. The result is_discarded() if `text` is not JSON.
Json ParseKeepingSpellings(std::string_view text);

// Reads a text file that holds one JSON object.
absl::StatusOr<Json> ReadJsonObject(const std::string& path);

// Returns the member `key`, or null if there is none, or if `object` is no object.
const Json& Member(const Json& object, std::string_view key);

// Formats `value` for a message: on one line, and shortened.
std::string ShowJson(const Json& value);

// Formats `value` on one line, with nothing in it that any reader takes for a line break. Bytes
// that are not UTF-8 become U+FFFD.
std::string JsonText(const Json& value);

// Formats `value`, indented, as the whole text of a JSON file.
std::string JsonFileText(const Json& value);

}  // namespace shoal

#endif  // WORKER_IO_FILES_JSON_FILE_H_
