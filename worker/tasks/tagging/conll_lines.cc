#include "worker/tasks/tagging/conll_lines.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/utf8.h"

namespace shoal::tagging {
namespace {

std::string_view Inside(std::string_view cell) { return cell.substr(1, cell.size() - 2); }

// Whether `cell` is in quotes, and each quote within it is doubled.
bool IsQuoted(std::string_view cell) {
  return cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"') &&
         !absl::StrContains(absl::StrReplaceAll(Inside(cell), {{"\"\"", ""}}), '"');
}

bool HasTabBetweenCells(std::string_view line) {
  return absl::StrContains(absl::StripTrailingAsciiWhitespace(line), '\t');
}

void Split(std::string_view line, bool file_has_tabs, std::vector<std::string_view>& cells) {
  cells.clear();
  // A tab at the line's end shows a missing tag, if other lines have a tag after theirs.
  const bool has_tabs = file_has_tabs ? absl::StrContains(line, '\t') : HasTabBetweenCells(line);
  line = absl::StripTrailingAsciiWhitespace(line);
  for (const std::string_view cell : absl::StrSplit(line, has_tabs ? '\t' : ' ')) {
    if (has_tabs || !cell.empty()) cells.push_back(absl::StripAsciiWhitespace(cell));
  }
}

bool IsBlank(std::string_view text) {
  while (!text.empty()) {
    if (!IsUnicodeSpace(PopCodePoint(text))) return false;
  }
  return true;
}

// Files that were joined have a byte-order mark where each began. Alone in its cell it is a word.
std::string_view WithoutMark(std::string_view line) {
  const std::string_view rest = absl::StripPrefix(line, "\uFEFF");
  return rest.starts_with(' ') || rest.starts_with('\t') || rest.empty() ? line : rest;
}

}  // namespace

absl::StatusOr<ConllLines> ConllLines::Open(const DataConfig& data, std::string_view text,
                                            const std::string& path) {
  ConllLines lines(text, data.skip_lines.value_or(0));
  for (int64_t number = 0; const std::string_view line : absl::StrSplit(text, '\n')) {
    if (++number <= lines.skipped_lines_) continue;
    lines.has_tabs_ = lines.has_tabs_ || (HasTabBetweenCells(line) && !line.starts_with('#'));
    if (std::ssize(line) > kMaxConllLineBytes) {
      return InputError(FileLine(path, number), "is longer than the limit of ",
                        kMaxConllLineBytes >> 20, " MiB");
    }
  }
  lines.quoted_ = lines.LooksQuoted();
  return lines;
}

// A spreadsheet writes the word " as """", and leaves no quote outside a quoted cell.
bool ConllLines::LooksQuoted() const {
  if (!has_tabs_ || !absl::StrContains(text_, '"')) return false;
  bool has_evidence = false;
  bool has_stray_quote = false;
  ForEach([&](const ConllLine& line) {
    if (!absl::StrContains(line.text, '\t')) return;
    for (const std::string_view cell : line.cells) {
      if (!absl::StrContains(cell, '"')) continue;
      has_stray_quote |= !IsQuoted(cell);
      has_evidence |=
          IsQuoted(cell) && Inside(cell).find_first_of("\",;") != std::string_view::npos;
    }
    has_evidence |= IsQuoted(line.cells.back());
  });
  return has_evidence && !has_stray_quote;
}

void ConllLines::ForEach(absl::FunctionRef<void(const ConllLine&)> visit) const {
  TryEach([visit](const ConllLine& line) {
    visit(line);
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status ConllLines::TryEach(absl::FunctionRef<absl::Status(const ConllLine&)> visit) const {
  ConllLine line;
  for (const std::string_view text : absl::StrSplit(text_, '\n')) {
    if (++line.number <= skipped_lines_) continue;
    line.text = WithoutMark(text);
    Split(line.text, has_tabs_, line.cells);
    for (std::string_view& cell : line.cells) {
      if (quoted_ && IsQuoted(cell)) cell = Inside(cell);
    }
    if (std::ranges::all_of(line.cells, IsBlank) || line.cells.front().starts_with("-DOCSTART-")) {
      line.follows_break = true;
      continue;
    }
    RETURN_IF_ERROR(visit(line));
    line.follows_break = false;
  }
  return absl::OkStatus();
}

std::string ConllLines::Content(std::string_view cell) const {
  return quoted_ ? absl::StrReplaceAll(cell, {{"\"\"", "\""}}) : std::string(cell);
}

}  // namespace shoal::tagging
