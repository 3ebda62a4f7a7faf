#include "worker/io/files/json_objects.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/json_depth.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

// Replaces Python's NaN and Infinity, which JSON lacks, with null where they start at one of
// `places`.
std::string WithNulls(std::string_view text, const std::vector<size_t>& places) {
  std::string result;
  size_t copied = 0;
  for (const size_t place : places) {
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (place < copied || !text.substr(place).starts_with(word)) continue;
      absl::StrAppend(&result, text.substr(copied, place - copied), "null");
      copied = place + word.size();
    }
  }
  return result.append(text.substr(copied));
}

}  // namespace

std::string_view SkipJsonFiller(std::string_view text) {
  while (true) {
    text = absl::StripLeadingAsciiWhitespace(text);
    if (text.starts_with("//") || text.starts_with('#')) {
      text.remove_prefix(std::min(text.find('\n'), text.size()));
    } else if (!absl::ConsumePrefix(&text, "\xEF\xBB\xBF")) {
      return text;
    }
  }
}

bool LooksLikeJsonLines(std::string_view text) {
  text = SkipJsonFiller(text);
  if (absl::ConsumePrefix(&text, "[")) text = SkipJsonFiller(text);
  if (!absl::ConsumePrefix(&text, "{")) return false;
  const std::string_view line = absl::StripAsciiWhitespace(text.substr(0, text.find('\n')));
  if (line.empty()) return true;
  return (line.front() == '"' || line.front() == '\'') && !absl::StrContains(line, "}\t");
}

JsonObjects::JsonObjects(std::string path, std::string_view text, int64_t first_line,
                         int64_t max_bytes)
    : path_(std::move(path)), rest_(text), line_(first_line), max_bytes_(max_bytes) {
  MoveTo(SkipJsonFiller(rest_));
  in_array_ = absl::ConsumePrefix(&rest_, "[");
}

std::string JsonObjects::place() const {
  const std::string line = FileLine(path_, object_line_);
  return in_array_ && !rest_.empty() ? absl::StrCat(line, ": [", index_, "]") : line;
}

absl::StatusOr<bool> JsonObjects::Next() {
  MoveTo(SkipJsonFiller(rest_));
  if (in_array_ && absl::ConsumePrefix(&rest_, "]")) {
    in_array_ = false;
  } else if (in_array_ && index_ >= 0 && !rest_.empty() && !absl::ConsumePrefix(&rest_, ",")) {
    return InputError(FileLine(path_, line_), "is not valid JSON: expected a comma or ]");
  }
  MoveTo(SkipJsonFiller(rest_));
  object_line_ = line_;
  ++index_;
  if (rest_.empty() && in_array_) return InputError(place(), "the JSON array is never closed");
  if (rest_.empty()) return false;
  if (!rest_.starts_with('{')) {
    return InputError(place(), "expected a JSON object, in { }, not ",
                      Quoted(rest_.substr(0, rest_.find('\n'))));
  }
  ASSIGN_OR_RETURN(const Extent extent, Measure());
  const std::string text = WithNulls(rest_.substr(0, extent.bytes), extent.words);
  if (keeps_spellings_) object_ = ParseKeepingSpellings(text);
  // ParseKeepingSpellings gives no reason for a failure, so the strict parser is asked for one.
  if (!keeps_spellings_ || object_.is_discarded()) {
    ASSIGN_OR_RETURN(object_, ParseJsonAt(text, path_, object_line_));
  }
  if (object_.size() != extent.members) return InputError(place(), "the object has a key twice");
  MoveTo(rest_.substr(extent.bytes));
  return true;
}

void JsonObjects::MoveTo(std::string_view later) {
  line_ += std::ranges::count(rest_.substr(0, rest_.size() - later.size()), '\n');
  rest_ = later;
}

absl::StatusOr<JsonObjects::Extent> JsonObjects::Measure() const {
  Extent extent;
  int depth = 0;
  bool in_string = false;
  bool escaped = false;
  char previous = ':';
  for (const char c : rest_) {
    if (std::cmp_greater(++extent.bytes, max_bytes_)) {
      return InputError(place(), "the object is longer than the limit of ",
                        Counted(max_bytes_, "byte"));
    }
    if (in_string) {
      if (c == '\n') break;
      in_string = escaped || c != '"';
      escaped = !escaped && c == '\\';
      continue;
    }
    if (c == '{' && previous != ':' && previous != '[' && (previous != ',' || depth == 1)) {
      return InputError(place(), "is not valid JSON: the object is not closed before the next");
    }
    if (!absl::ascii_isspace(c)) previous = c;
    in_string = c == '"';
    if (c == 'N' || c == 'I' || c == '-') extent.words.push_back(extent.bytes - 1);
    if (c == ':' && depth == 1 && ++extent.members > kMaxKeys) {
      return InputError(place(), "the object has more than the limit of ",
                        Counted(kMaxKeys, "key"));
    }
    if ((c == '{' || c == '[') && ++depth > kMaxJsonDepth) {
      return InputError(place(), "is nested more than ", kMaxJsonDepth, " levels deep");
    }
    if ((c == '}' || c == ']') && --depth == 0) break;
  }
  return extent;
}

}  // namespace shoal
