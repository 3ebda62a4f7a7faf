#include "worker/io/table/row_sample.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "worker/io/files/utf8.h"
#include "worker/io/table/columns.h"
#include "worker/io/table/row_reader.h"

namespace shoal {
namespace {

constexpr size_t kSampledRows = 200;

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

}  // namespace

bool SampledRow::Has(const std::vector<std::string>& names) const {
  return std::ranges::all_of(names, [this](const std::string& name) {
    return std::ranges::find(cells, name) != cells.end() ||
           std::ranges::any_of(cells,
                               [&](const std::string& cell) { return SameHeading(cell, name); });
  });
}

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

}  // namespace shoal
