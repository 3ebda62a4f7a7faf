#include "common/config/file/yaml_text.h"

#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal {
namespace {

constexpr std::string_view kNoBreakSpace = "\u00A0";
constexpr std::string_view kPlainTag = "?";
constexpr std::string_view kQuotedTag = "!";
constexpr std::string_view kStandardTags = "tag:yaml.org,2002:";
constexpr size_t kMaxLinesOfValue = 100;

// Whether `line` is like `- name`, `seed:3` or `seed = 3`.
bool LooksLikeEntry(std::string_view line) {
  const size_t end = line.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_. ");
  return line.starts_with("- ") ||
         (end != std::string_view::npos && (line[end] == ':' || line[end] == '='));
}

// YAML joins the lines of a value without quotes, and so takes in an entry that is indented too
// far.
bool TakesInEntry(std::string_view value, absl::Span<const std::string_view> lines) {
  if (!absl::StrContains(value, ' ') && !absl::StrContains(value, '\n')) return false;
  if (lines.empty() || absl::StrContains(lines.front(), value)) return false;
  for (std::string_view line : lines.subspan(1, kMaxLinesOfValue)) {
    line = absl::StripAsciiWhitespace(line.substr(0, line.find(" #")));
    if (!absl::StrContains(value, line)) return false;
    if (LooksLikeEntry(line)) return true;
  }
  return false;
}

std::string_view MistakeInPlainValue(std::string_view value,
                                     absl::Span<const std::string_view> lines) {
  for (const std::string_view quote : {"“", "”", "„", "‘", "’", "«"}) {
    if (value.starts_with(quote)) return "has typographic quotes; use plain ones";
  }
  for (const std::string_view space : {"\u00A0", "\u200B", "\u202F", "\u3000", "\uFEFF"}) {
    if (value.starts_with(space) || value.ends_with(space) ||
        absl::StrContains(value, absl::StrCat(space, "#"))) {
      return "has a no-break, wide or invisible space; replace it with a plain one";
    }
  }
  if (absl::StrContains(value, " //")) return "has //, but a comment begins with #";
  if (TakesInEntry(value, lines)) {
    return "takes in the line below; check that line's indentation, and write it as `key: value`";
  }
  return "";
}

// What messages call the place of a value: the key before it on its line, if there is one.
std::string KeyBefore(std::string_view value, absl::Span<const std::string_view> lines) {
  if (lines.empty()) return "";
  const std::string_view line = lines.front();
  const size_t colon = line.rfind(": ", line.find(value.substr(0, value.find(' '))));
  if (colon == std::string_view::npos) return "";
  const std::string_view before = line.substr(0, colon);
  return Printable(before.substr(before.find_last_of(" {,") + 1)) + ": ";
}

// Says why a scalar, though it is valid YAML, is not what its author meant; empty if nothing shows
// that. `tag` is as yaml-cpp gives it, and `lines` begin with the one on which the scalar begins.
std::string TypingMistake(std::string_view tag, std::string_view value,
                          absl::Span<const std::string_view> lines) {
  if (tag == kQuotedTag || tag.starts_with(kStandardTags)) return "";
  if (tag != kPlainTag) {
    return absl::StrCat(KeyBefore(value, lines), "YAML reads ", Quoted(tag),
                        " as a tag, and Shoal has none; write the value out, in quotes");
  }
  const std::string_view mistake = MistakeInPlainValue(value, lines);
  if (mistake.empty()) return "";
  return absl::StrCat(KeyBefore(value, lines), Quoted(value), " ", mistake);
}

constexpr size_t kMaxDepth = 32;
constexpr int kMaxDocuments = 16;
// The expanded size counts the text of each value, and one byte more.
constexpr int64_t kMaxExpandedBytes = 4 << 20;

// Goes through documents without building them, and keeps the first limit that they break or the
// first mistake in their typing.
class DocumentChecker final : public YAML::EventHandler {
 public:
  struct Breach {
    YAML::Mark mark;
    std::string cause;
  };

  // `yaml` is the text that is parsed, and outlives the checker.
  explicit DocumentChecker(std::string_view yaml) : lines_(absl::StrSplit(yaml, '\n')) {}

  const std::optional<Breach>& breach() const { return breach_; }

  std::string_view LineAt(const YAML::Mark& mark) const {
    return lines_[std::min<size_t>(mark.line, lines_.size() - 1)];
  }

  // yaml-cpp 0.8 finds empty documents without end at a stray comma.
  void OnDocumentStart(const YAML::Mark& mark) override {
    sizes_.clear();
    if (++documents_ <= kMaxDocuments) return;
    Refuse(mark, absl::StrCat("not valid YAML: a stray comma or bracket, or more than ",
                              kMaxDocuments, " documents"));
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    OnScalar(mark, "!", anchor, "");
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    const auto lines =
        absl::MakeConstSpan(lines_).subspan(std::min<size_t>(mark.line, lines_.size()));
    if (std::string mistake = TypingMistake(tag, value, lines); !mistake.empty()) {
      Refuse(mark, std::move(mistake));
    }
    sizes_[anchor] = 1 + std::ssize(value);
    Grow(mark, sizes_[anchor]);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto size = sizes_.find(anchor);
    if (size == sizes_.end()) return Refuse(mark, "an alias stands inside the value that it names");
    Grow(mark, size->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(mark, anchor);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Open(mark, anchor);
  }
  void OnMapEnd() override { Close(); }

 private:
  void Refuse(const YAML::Mark& mark, std::string cause) {
    if (!breach_) breach_ = {mark, std::move(cause)};
  }

  void Grow(const YAML::Mark& mark, int64_t bytes) {
    if (breach_) return;
    total_ += bytes;
    if (total_ <= kMaxExpandedBytes) return;
    Refuse(mark, absl::StrCat("with its aliases expanded, the config is larger than the limit of ",
                              Counted(kMaxExpandedBytes, "byte")));
  }

  void Open(const YAML::Mark& mark, YAML::anchor_t anchor) {
    open_.emplace_back(anchor, total_);
    Grow(mark, 1);
    if (open_.size() <= kMaxDepth) return;
    Refuse(mark, absl::StrCat("is nested more than ", kMaxDepth, " levels deep"));
  }

  void Close() {
    sizes_[open_.back().first] = total_ - open_.back().second;
    open_.pop_back();
  }

  std::vector<std::string_view> lines_;
  std::optional<Breach> breach_;
  int documents_ = 0;
  int64_t total_ = 0;
  // The lists and mappings that are open, each with the total at its start.
  std::vector<std::pair<YAML::anchor_t, int64_t>> open_;
  std::map<YAML::anchor_t, int64_t> sizes_;  // The expanded sizes of finished values.
};

// yaml-cpp takes some control characters for the end of the text, or for a sign of another
// encoding. Nor does yaml-cpp count a carriage return without a line feed as a new line.
absl::Status CheckForControlCharacters(std::string_view yaml,
                                       const std::function<std::string(const YAML::Mark&)>& place) {
  YAML::Mark mark;
  for (const char c : yaml) {
    mark.line += c == '\n' ? 1 : 0;
    if (static_cast<unsigned char>(c) >= ' ' || c == '\n' || c == '\t') continue;
    return absl::InvalidArgumentError(
        absl::StrCat(place(mark), ": has the control character ", Quoted(std::string(1, c)),
                     "; save the config as plain text in UTF-8, with LF or CRLF line ends"));
  }
  return absl::OkStatus();
}

std::string_view Indentation(std::string_view line) {
  const size_t end = line.find_first_not_of(" \t");
  return end == std::string_view::npos || line[end] == '#' ? "" : line.substr(0, end);
}

void ReplaceNoBreakSpaces(std::string& line) {
  const auto replace_from = [&line](size_t at) {
    std::string_view rest = std::string_view(line).substr(at);
    size_t spaces = 0;
    while (absl::ConsumePrefix(&rest, " ") || absl::ConsumePrefix(&rest, kNoBreakSpace)) ++spaces;
    line.replace(at, line.size() - at - rest.size(), spaces, ' ');
  };
  replace_from(0);
  const size_t colon = line.find_first_of(":\"'");
  if (colon != std::string::npos && line[colon] == ':') replace_from(colon + 1);
}

}  // namespace

std::string WithPlainSpaces(std::string_view text) {
  std::vector<std::string> lines =
      absl::StrSplit(absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}), '\n');
  bool spaces_indent = false;
  for (std::string& line : lines) {
    ReplaceNoBreakSpaces(line);
    spaces_indent |= absl::StrContains(Indentation(line), ' ');
  }
  for (std::string& line : lines) {
    const size_t start = std::min(line.find_first_not_of(" \t"), line.size());
    if (!spaces_indent || Indentation(line).empty()) line.replace(0, start, start, ' ');
  }
  return absl::StrJoin(lines, "\n");
}

absl::StatusOr<std::vector<YAML::Node>> LoadYamlDocuments(
    std::string_view text, const std::function<std::string(const YAML::Mark&)>& place) {
  // yaml-cpp 0.8 overlooks a quote that is never closed if a line break ends the text.
  const std::string yaml =
      absl::StrReplaceAll(absl::StripTrailingAsciiWhitespace(text), {{"\r\n", "\n"}});
  RETURN_IF_ERROR(CheckForControlCharacters(yaml, place));
  DocumentChecker checker(yaml);
  std::optional<DocumentChecker::Breach> syntax_error;
  try {
    std::istringstream stream(yaml);
    YAML::Parser parser(stream);
    while (!checker.breach() && parser.HandleNextDocument(checker)) {
    }
    if (!checker.breach()) return YAML::LoadAll(yaml);
  } catch (const YAML::Exception& error) {
    syntax_error = {error.mark, absl::StrCat("not valid YAML: ", Printable(error.msg), ", at ",
                                             Quoted(checker.LineAt(error.mark)))};
  }
  const DocumentChecker::Breach& fault = checker.breach() ? *checker.breach() : *syntax_error;
  return absl::InvalidArgumentError(absl::StrCat(place(fault.mark), ": ", fault.cause));
}

}  // namespace shoal
