#include "worker/io/table/delimited.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/table/row_reader.h"

namespace shoal {
namespace {

// The file under one kind of quoting: its rows up to the first fault.
struct Reading {
  Quoting quoting;
  Table table;
  absl::Status status;
  int64_t last_line = 0;
};

absl::Status WrongWidth(const std::string& path, const RowReader& reader, int64_t first_line,
                        int columns, char separator, Quoting quoting) {
  const int64_t cells = std::ssize(reader.cells());
  const auto opens_quote = [](std::string_view cell) { return cell.starts_with('"'); };
  std::string hint;
  if (cells == 1) hint = "; it reads " + Quoted(reader.cells().front());
  if (columns == 1) {
    hint = absl::StrCat("; if that is a title, set data.skip_lines: ", first_line);
  } else if (quoting == Quoting::kNone && std::ranges::any_of(reader.cells(), opens_quote)) {
    hint = "; its quotes were read as text: if they enclose cells, set data.quoting to csv";
  } else if (cells > columns && separator != '\t') {
    hint = absl::StrCat("; a cell that holds a ", separator == ',' ? "comma" : "semicolon",
                        " must be in double quotes");
  }
  return InputError(FileLine(path, reader.line()), "the row has ", Counted(cells, "column"),
                    ", but line ", first_line, " has ", columns, hint);
}

// A typed comma has a space after it, and shows only in that if the row's last cells are blank.
bool HasTypedSeparator(const RowReader& reader) {
  return std::any_of(reader.cells().begin() + 1,
                     reader.cells().begin() + std::max(reader.FilledCells(), 1),
                     [](std::string_view cell) { return cell.starts_with(' '); });
}

Reading Read(const std::string& path, std::string_view text, const Layout& layout,
             Quoting quoting) {
  Reading reading = {quoting, Table(path)};
  Table& table = reading.table;
  RowReader reader(path, text, layout.first_line, layout.separator, quoting);
  int64_t first_line = 0;
  int required = 0;
  bool spaces_are_unusual = false;
  while (reading.status.ok() && reader.Next()) {
    if (first_line == 0) {
      first_line = reader.line();
      required = reader.FilledCells();
      spaces_are_unusual = layout.separator != '\t' && required > 1 && !HasTypedSeparator(reader);
    } else if (const int64_t cells = std::ssize(reader.cells());
               cells < required || reader.FilledCells() > table.columns() ||
               (cells > table.columns() && spaces_are_unusual && HasTypedSeparator(reader))) {
      reading.status =
          WrongWidth(path, reader, first_line, table.columns(), layout.separator, quoting);
    } else if (layout.separator == RowReader::kNoSeparator) {
      for (int64_t above = reader.blanks_before(); above > 0; --above) {
        table.AddRow(reader.line() - above, {""});
      }
    }
    table.AddRow(reader.line(), reader.cells());
  }
  reading.status.Update(reader.status());
  reading.last_line = reader.line();
  return reading;
}

// A writer that quotes cells leaves no quote inside an unquoted one.
bool LooksQuotedByAProgram(const Table& unquoted) {
  bool stray_quote = false;
  for (int64_t row = 0; row < unquoted.rows(); ++row) {
    for (int column = 0; column < unquoted.columns(); ++column) {
      const std::string_view cell = unquoted.Cell(row, column);
      if (cell.starts_with('"') && absl::StrContains(cell.substr(1), "\"\"")) return true;
      stray_quote |= !cell.starts_with('"') && absl::StrContains(cell, '"');
    }
  }
  return !stray_quote;
}

// Lines that are whole rows but that quoting joins: two stray quotes met, or a cell holds a table.
std::optional<int64_t> FirstMergedRow(const Table& unquoted, const Table& quoted) {
  if (unquoted.rows() <= quoted.rows()) return std::nullopt;
  for (int64_t row = 0; row < quoted.rows(); ++row) {
    for (int column = 0; column < quoted.columns(); ++column) {
      if (absl::StrContains(quoted.Cell(row, column), '\n')) return row;
    }
  }
  return std::nullopt;
}

Reading GuessAndRead(const std::string& path, std::string_view text, const Layout& layout) {
  if (!absl::StrContains(text, '"')) return Read(path, text, layout, Quoting::kNone);
  Reading quoted = Read(path, text, layout, Quoting::kCsv);
  // CSV has a standard, and lines of text and tab-separated files often follow none.
  const bool is_csv = layout.separator == RowReader::kNoSeparator ? HasExtension(path, ".csv")
                                                                  : layout.separator != '\t';
  if (is_csv && quoted.status.ok()) return quoted;
  Reading plain = Read(path, text, layout, Quoting::kNone);
  bool use_quoted = quoted.status.ok();
  if (plain.status.ok() && quoted.status.ok()) {
    use_quoted = LooksQuotedByAProgram(plain.table);
    if (const std::optional<int64_t> row = FirstMergedRow(plain.table, quoted.table)) {
      plain.status =
          InputError(quoted.table.Place(*row), "cannot tell whether a quoted cell spans ",
                     "several lines here; set data.quoting to csv if so, else to none");
      return plain;
    }
  } else if (plain.status.ok()) {
    use_quoted = is_csv && LooksQuotedByAProgram(plain.table);
  } else if (!quoted.status.ok()) {
    use_quoted = quoted.last_line >= plain.last_line + (is_csv ? 0 : 1);
  }
  return use_quoted ? std::move(quoted) : std::move(plain);
}

}  // namespace

absl::StatusOr<DelimitedTable> ReadDelimited(const std::string& path, std::string_view text,
                                             const Layout& layout, std::optional<Quoting> quoting) {
  text = FromLine(text, layout.first_line);
  Reading reading = quoting ? Read(path, text, layout, *quoting) : GuessAndRead(path, text, layout);
  RETURN_IF_ERROR(reading.status);
  if (reading.table.rows() == 0) return InputError(path, "has no rows");
  return DelimitedTable{std::move(reading.table), reading.quoting};
}

}  // namespace shoal
