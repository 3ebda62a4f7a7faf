#include "worker/io/table/delimited.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/table/row_reader.h"

namespace shoal {
namespace {

// How the file reads under one kind of quoting, up to the first fault.
struct Reading {
  Quoting quoting;
  absl::Status status;
  int64_t rows = 0;
  int64_t last_line = 0;
};

using RowVisitor =
    absl::FunctionRef<absl::Status(int64_t line, const std::vector<std::string>& cells)>;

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

Reading Scan(const std::string& path, std::string_view text, const Layout& layout, Quoting quoting,
             RowVisitor visit) {
  Reading reading = {quoting};
  const auto add = [&](int64_t line, const std::vector<std::string>& cells) {
    ++reading.rows;
    if (reading.status.ok()) reading.status = visit(line, cells);
  };
  RowReader reader(path, text, layout.first_line, layout.separator, quoting);
  int64_t first_line = 0;
  int columns = 0;
  int required = 0;
  bool spaces_are_unusual = false;
  while (reading.status.ok() && reader.Next()) {
    const auto cells = static_cast<int>(reader.cells().size());
    if (first_line == 0) {
      first_line = reader.line();
      columns = cells;
      required = reader.FilledCells();
      spaces_are_unusual = layout.separator != '\t' && required > 1 && !HasTypedSeparator(reader);
    } else if (cells < required ||
               (cells > columns && (reader.FilledCells() > columns ||
                                    (spaces_are_unusual && HasTypedSeparator(reader))))) {
      reading.status = WrongWidth(path, reader, first_line, columns, layout.separator, quoting);
    } else if (layout.separator == RowReader::kNoSeparator) {
      for (int64_t above = reader.blanks_before(); above > 0; --above) {
        add(reader.line() - above, {""});
      }
    }
    add(reader.line(), reader.cells());
  }
  reading.status.Update(reader.status());
  reading.last_line = reader.line();
  return reading;
}

// Replaces the rows of `table`.
Reading Read(std::string_view text, const Layout& layout, Quoting quoting, Table& table) {
  table.Clear();
  return Scan(table.path(), text, layout, quoting,
              [&table](int64_t line, const std::vector<std::string>& cells) {
                return table.AddRow(line, cells);
              });
}

// What the cells of a file show when its quotes are read as text.
class QuoteEvidence {
 public:
  void Add(std::string_view cell) {
    doubled_quote_ |= cell.starts_with('"') && absl::StrContains(cell.substr(1), "\"\"");
    stray_quote_ |= !cell.starts_with('"') && absl::StrContains(cell, '"');
  }

  // A writer that quotes cells leaves no quote inside an unquoted one.
  bool LooksQuotedByAProgram() const { return doubled_quote_ || !stray_quote_; }

 private:
  bool doubled_quote_ = false;
  bool stray_quote_ = false;
};

// Lines that are whole rows but that quoting joins: two stray quotes met, or a cell holds a table.
std::optional<int64_t> FirstMergedRow(const Reading& unquoted, const Table& quoted) {
  if (unquoted.rows <= quoted.rows()) return std::nullopt;
  for (int64_t row = 0; row < quoted.rows(); ++row) {
    for (int column = 0; column < quoted.columns(); ++column) {
      if (absl::StrContains(quoted.Cell(row, column), '\n')) return row;
    }
  }
  return std::nullopt;
}

Reading GuessAndRead(std::string_view text, const Layout& layout, Table& table) {
  const std::string& path = table.path();
  if (!absl::StrContains(text, '"')) return Read(text, layout, Quoting::kNone, table);
  Reading quoted = Read(text, layout, Quoting::kCsv, table);
  // CSV has a standard, and lines of text and tab-separated files often follow none.
  const bool is_csv = layout.separator == RowReader::kNoSeparator ? HasExtension(path, ".csv")
                                                                  : layout.separator != '\t';
  if ((is_csv && quoted.status.ok()) || absl::IsResourceExhausted(quoted.status)) return quoted;
  QuoteEvidence evidence;
  Reading plain = Scan(path, text, layout, Quoting::kNone,
                       [&evidence](int64_t /*line*/, const std::vector<std::string>& cells) {
                         for (const std::string& cell : cells) evidence.Add(cell);
                         return absl::OkStatus();
                       });
  bool use_quoted = quoted.status.ok();
  if (plain.status.ok() && quoted.status.ok()) {
    use_quoted = evidence.LooksQuotedByAProgram();
    if (const std::optional<int64_t> row = FirstMergedRow(plain, table)) {
      plain.status = InputError(table.Place(*row), "cannot tell whether a quoted cell spans ",
                                "several lines here; set data.quoting to csv if so, else to none");
      return plain;
    }
  } else if (plain.status.ok()) {
    use_quoted = is_csv && evidence.LooksQuotedByAProgram();
  } else if (!quoted.status.ok()) {
    use_quoted = quoted.last_line >= plain.last_line + (is_csv ? 0 : 1);
  }
  if (use_quoted) return quoted;
  if (!plain.status.ok()) return plain;
  return Read(text, layout, Quoting::kNone, table);
}

}  // namespace

absl::StatusOr<Quoting> ReadDelimited(std::string_view text, const Layout& layout,
                                      std::optional<Quoting> quoting, Table& table) {
  text = FromLine(text, layout.first_line);
  const Reading reading =
      quoting ? Read(text, layout, *quoting, table) : GuessAndRead(text, layout, table);
  RETURN_IF_ERROR(reading.status);
  if (table.rows() == 0) return InputError(table.path(), "has no rows");
  return reading.quoting;
}

}  // namespace shoal
