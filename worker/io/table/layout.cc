#include "worker/io/table/layout.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "common/config/task_spec.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/unpack.h"
#include "worker/io/files/utf8.h"
#include "worker/io/table/columns.h"
#include "worker/io/table/row_reader.h"

namespace shoal {
namespace {

constexpr size_t kSampledRows = 200;

struct SampledRow {
  int64_t line;
  std::vector<std::string> cells;
  int filled;  // How many cells are not blank.
  bool follows_blank;

  // Whether each of `names` is the heading in some cell.
  bool Has(const std::vector<std::string>& names) const {
    return std::ranges::all_of(names, [this](const std::string& name) {
      return std::ranges::any_of(cells, [&](const auto& cell) { return SameHeading(cell, name); });
    });
  }
};

// The first rows of a file as one separator splits them: the evidence for that separator.
struct RowSample {
  char separator;
  std::vector<SampledRow> rows;
  absl::Status status;                     // The fault that ended the rows early, if any.
  int64_t width = 0;                       // The commonest number of cells.
  double share = 0;                        // The share of the rows that have `width` cells.
  bool separators_look_like_prose = true;  // Every separator has a space after it.
  bool separators_are_in_numbers = true;   // Every separator stands between digits.
};

void Survey(RowSample& sample) {
  std::map<int64_t, int64_t> rows_by_width;
  for (const SampledRow& row : sample.rows) {
    ++rows_by_width[std::ssize(row.cells)];
    for (size_t column = 1; column < row.cells.size(); ++column) {
      const std::string& before = row.cells[column - 1];
      const std::string& after = row.cells[column];
      sample.separators_look_like_prose &= after.starts_with(' ');
      sample.separators_are_in_numbers &=
          !before.empty() && absl::ascii_isdigit(before.back()) && absl::ascii_isdigit(after[0]);
    }
  }
  int64_t most = 0;
  for (const auto& [width, rows] : rows_by_width) {
    if (rows < most) continue;
    most = rows;
    sample.width = width;
    sample.share = static_cast<double>(rows) / static_cast<double>(sample.rows.size());
  }
}

// Samples the first rows of `text`, which starts at the file's `first_line`.
RowSample SampleRows(std::string_view path, std::string_view text, int64_t first_line,
                     char separator, std::optional<Quoting> quoting) {
  RowSample sample = {separator};
  RowReader reader(path, text, first_line, separator, quoting.value_or(Quoting::kCsv));
  while (sample.rows.size() < kSampledRows && reader.Next()) {
    const auto filled = std::ranges::count_if(
        reader.cells(), [](const std::string& cell) { return !Trimmed(cell).empty(); });
    sample.rows.push_back(
        {reader.line(), reader.cells(), static_cast<int>(filled), reader.blanks_before() > 0});
  }
  sample.status = reader.status();
  Survey(sample);
  if (!sample.status.ok() && !quoting) {
    RowSample plain = SampleRows(path, text, first_line, separator, Quoting::kNone);
    // A late fault in a quoted file is no reason to judge it by a wrong reading.
    if (sample.rows.size() < 2 || sample.width < 2 || sample.share <= plain.share) return plain;
  }
  return sample;
}

// The separators that the config allows, the likeliest first.
std::string AllowedSeparators(const DataConfig& data) {
  if (data.delimiter) return {"\t,;"[static_cast<int>(*data.delimiter)]};
  if (data.format == "tsv") return "\t";
  return data.format == "csv" ? ",;" : "\t,;";
}

absl::Status UnclearTitle(const std::string& path, int64_t line, int64_t table_line) {
  return InputError(FileLine(path, line), "cannot tell whether this is a title above a table that ",
                    "starts at line ", table_line,
                    "; if so, set data.skip_lines: ", table_line - 1);
}

// Whether `above` has a label that a row below the header has too.
bool HasKnownLabel(const SampledRow& above, const RowSample& sample, size_t header,
                   const std::string& label) {
  const std::vector<std::string>& headings = sample.rows[header].cells;
  const size_t column =
      std::ranges::find_if(
          headings, [&](const std::string& heading) { return SameHeading(heading, label); }) -
      headings.begin();
  if (above.cells.size() < headings.size() || column == headings.size() ||
      above.cells[column].empty()) {
    return false;
  }
  return std::ranges::any_of(
      sample.rows | std::views::drop(header + 1), [&](const SampledRow& row) {
        return column < row.cells.size() && row.cells[column] == above.cells[column];
      });
}

// The first row that has all of `names`, under any separator, is the header.
absl::StatusOr<std::optional<Layout>> FindByNames(const std::string& path,
                                                  const std::vector<RowSample>& samples,
                                                  const std::vector<std::string>& names,
                                                  bool allow_title) {
  const RowSample* best = nullptr;
  size_t header = 0;
  for (const RowSample& sample : samples) {
    const size_t rows = std::min<size_t>(sample.rows.size(), allow_title ? kMaxTitleRows : 1);
    for (size_t row = 0; row < rows; ++row) {
      if (best != nullptr && sample.rows[row].line >= best->rows[header].line) break;
      if (!sample.rows[row].Has(names)) continue;
      best = &sample;
      header = row;
    }
  }
  if (best == nullptr) return std::optional<Layout>();
  const SampledRow& found = best->rows[header];
  // What is as wide as the header, and right above it, may be data that was sorted with it.
  for (size_t row = header; row > 0 && !best->rows[row].follows_blank; --row) {
    const SampledRow& above = best->rows[row - 1];
    if (above.filled >= found.filled || HasKnownLabel(above, *best, header, names.back())) {
      return UnclearTitle(path, above.line, found.line);
    }
  }
  const char separator = found.cells.size() == 1 ? RowReader::kNoSeparator : best->separator;
  return std::optional(Layout{separator, header == 0 ? 1 : found.line});
}

// Chooses the separator by the rows' shape. Returns null for a single column.
absl::StatusOr<const RowSample*> ChooseByShape(const std::string& path,
                                               const std::vector<RowSample>& samples,
                                               const Config& config) {
  if (!OneColumnWillDo(config)) {
    for (const RowSample& sample : samples) {
      if (sample.width > 1) break;
      if (sample.rows.empty()) RETURN_IF_ERROR(sample.status);
    }
  }
  if (samples.size() == 1) return samples.front().width > 1 ? &samples.front() : nullptr;
  const bool may_be_lines = OneColumnWillDo(config) && !HasExtension(path, ".csv");
  std::vector<const RowSample*> fitting;
  for (const RowSample& sample : samples) {
    if (sample.width < 2) continue;
    if (sample.separator == '\t') return &sample;
    if (may_be_lines &&
        (HasExtension(path, ".txt") || sample.share < 1 || sample.separators_look_like_prose)) {
      continue;
    }
    if (OneColumnWillDo(config) && sample.separators_look_like_prose) {
      return InputError(FileLine(path, sample.rows.front().line),
                        "cannot tell whether the line is one text or several columns; set ",
                        "data.delimiter to tab for one text, else to comma or semicolon");
    }
    fitting.push_back(&sample);
  }
  if (fitting.size() < 2) return fitting.empty() ? nullptr : fitting.front();
  const RowSample* const comma = fitting[0];
  const RowSample* const semicolon = fitting[1];
  if (comma->share != semicolon->share) return comma->share > semicolon->share ? comma : semicolon;
  if (config.task->label == LabelKind::kList && config.data.label_separator == ";") return comma;
  if (comma->separators_are_in_numbers) return semicolon;
  if (comma->separators_look_like_prose != semicolon->separators_look_like_prose) {
    return comma->separators_look_like_prose ? semicolon : comma;
  }
  return InputError(FileLine(path, comma->rows.front().line),
                    "cannot tell whether commas or semicolons separate the columns; set ",
                    "data.delimiter to comma or semicolon");
}

// With no header to go by, rows too narrow for the table are a title only above a blank row.
absl::StatusOr<int64_t> FirstLineByShape(const std::string& path, const RowSample& sample) {
  const std::vector<SampledRow>& rows = sample.rows;
  const auto is_lone = [](const SampledRow& row) { return row.filled == 1; };
  const auto is_short = [&](const SampledRow& row) { return std::ssize(row.cells) < sample.width; };
  const auto first = std::ranges::find_if(
      rows, [&](const SampledRow& row) { return !is_lone(row) && !is_short(row); });
  if (first == rows.begin() || first == rows.end() || first - rows.begin() >= kMaxTitleRows ||
      std::any_of(first, rows.end(), is_lone)) {
    return 1;
  }
  if (first->follows_blank) return first->line;
  if (is_lone(rows.front()) && is_short(rows.front())) {
    return UnclearTitle(path, rows.front().line, first->line);
  }
  return 1;
}

}  // namespace

absl::StatusOr<Layout> FindLayout(const std::string& path, std::string_view text,
                                  const Config& config) {
  const DataConfig& data = config.data;
  int64_t first_line = data.skip_lines.value_or(0) + 1;
  std::string separators = AllowedSeparators(data);
  // Excel names the separator in a first line such as `sep=;`.
  std::string_view top = FromLine(text, first_line);
  if (absl::ConsumePrefix(&top, "sep=") && top.find('\n') == 1 &&
      separators.find(top.front()) != std::string::npos) {
    separators = top.substr(0, 1);
    ++first_line;
  }
  std::vector<RowSample> samples;
  samples.reserve(separators.size());
  for (const char separator : separators) {
    samples.push_back(
        SampleRows(path, FromLine(text, first_line), first_line, separator, data.quoting));
  }

  Layout layout = {RowReader::kNoSeparator};
  std::optional<Layout> named;
  if (const std::vector<std::string> names = NamesInHeader(config); !names.empty()) {
    ASSIGN_OR_RETURN(named, FindByNames(path, samples, names, !data.skip_lines));
  }
  if (named) {
    layout = *named;
  } else {
    ASSIGN_OR_RETURN(const RowSample* const sample, ChooseByShape(path, samples, config));
    if (sample != nullptr) layout.separator = sample->separator;
    if (sample != nullptr && !data.skip_lines) {
      ASSIGN_OR_RETURN(layout.first_line, FirstLineByShape(path, *sample));
    }
  }
  layout.first_line = std::max(layout.first_line, first_line);
  return layout;
}

std::string_view FromLine(std::string_view text, int64_t line) {
  for (; line > 1; --line) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return "";
    text.remove_prefix(end + 1);
  }
  return text;
}

bool HasExtension(std::string_view path, std::string_view extension) {
  return WithoutPackedExtension(absl::AsciiStrToLower(path)).ends_with(extension);
}

}  // namespace shoal
