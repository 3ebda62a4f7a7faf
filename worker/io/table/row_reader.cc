#include "worker/io/table/row_reader.h"

#include <algorithm>

#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/utf8.h"

namespace shoal {
namespace {

constexpr std::string_view kQuotingHint = "; if quotes are plain text here, set data.quoting: none";

}  // namespace

bool RowReader::Next() {
  for (blanks_before_ = 0; status_.ok() && !rest_.empty(); ++blanks_before_) {
    status_ = ReadRow();
    // `""` is how programs write an empty text in a single column.
    const bool is_empty_text = row_has_quotes_ && separator_ == kNoSeparator;
    if (status_.ok() && (is_empty_text || FilledCells() > 0)) return true;
  }
  return false;
}

int RowReader::FilledCells() const {
  int count = std::ssize(cells_);
  while (count > 0 && Trimmed(cells_[count - 1]).empty()) --count;
  return count;
}

absl::Status RowReader::ReadRow() {
  row_line_ = line_;
  cells_.clear();
  row_has_quotes_ = false;
  const int64_t size_before = std::ssize(rest_);
  while (true) {
    if (std::ssize(cells_) == kMaxColumns) {
      return InputError(FileLine(path_, row_line_), "the row has more than the limit of ",
                        Counted(kMaxColumns, "column"));
    }
    std::string& cell = cells_.emplace_back();
    // People type a space after a comma, but not after a tab.
    const size_t start = separator_ == ',' || separator_ == ';' ? rest_.find_first_not_of(' ') : 0;
    if (quoting_ == Quoting::kCsv && start < rest_.size() && rest_[start] == '"') {
      rest_.remove_prefix(start);
      row_has_quotes_ = true;
      RETURN_IF_ERROR(ReadQuotedCell(cell));
    } else {
      const std::string_view window = rest_.substr(0, kMaxRowBytes + 1);
      cell.assign(window.begin(), std::ranges::find_if(window, [&](char c) {
                    return c == separator_ || c == '\n';
                  }));
      rest_.remove_prefix(cell.size());
    }
    if (size_before - std::ssize(rest_) > kMaxRowBytes) {
      return InputError(FileLine(path_, row_line_), "the row is longer than the limit of ",
                        Counted(kMaxRowBytes, "byte"));
    }
    const bool last = !rest_.starts_with(separator_);
    if (!rest_.empty()) rest_.remove_prefix(1);
    if (last) break;
  }
  ++line_;
  return absl::OkStatus();
}

absl::Status RowReader::ReadQuotedCell(std::string& cell) {
  const int64_t first_line = line_;
  while (rest_.starts_with('"')) {
    const size_t close = rest_.find('"', 1);
    if (close == std::string_view::npos) {
      return InputError(FileLine(path_, first_line), "a quoted cell is never closed", kQuotingHint);
    }
    // A stray quote may enclose most of a file. ReadRow then refuses the row as too long.
    if (std::ssize(cell) <= kMaxRowBytes) {
      cell.append(rest_.substr(1, std::min<size_t>(close - 1, kMaxRowBytes)));
    }
    rest_.remove_prefix(close + 1);
    if (rest_.starts_with('"') && std::ssize(cell) <= kMaxRowBytes) cell.push_back('"');
  }
  line_ += std::ranges::count(cell, '\n');
  while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  if (!rest_.empty() && rest_.front() != separator_ && rest_.front() != '\n') {
    return InputError(FileLine(path_, first_line), "text follows the closing quote of a cell",
                      kQuotingHint);
  }
  return absl::OkStatus();
}

}  // namespace shoal
