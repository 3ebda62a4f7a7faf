#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "tools/cli/bench/report.h"

namespace shoal::bench {
namespace {

struct Line {
  std::vector<std::string> cells;
  std::string remark;  // The remark follows the cells, and widens no column.
};

std::string Aligned(const std::vector<Line>& lines) {
  std::vector<size_t> widths(lines.front().cells.size());
  for (const Line& line : lines) {
    for (size_t i = 0; i < line.cells.size(); ++i) {
      widths[i] = std::max(widths[i], line.cells[i].size());
    }
  }
  std::string text;
  for (const Line& line : lines) {
    for (size_t i = 0; i < line.cells.size(); ++i) {
      absl::StrAppendFormat(&text, "%*s", widths[i] + (i == 0 ? 0 : 2), line.cells[i]);
    }
    absl::StrAppend(&text, line.remark.empty() ? "" : "  ", line.remark, "\n");
  }
  return text;
}

// A line that begins with the point's number and values.
Line StartLine(const Report& report, size_t row) {
  Line line{{absl::StrCat(row + 1)}};
  for (const std::string& value : report.rows[row].point.values) {
    line.cells.push_back(Printable(value));
  }
  return line;
}

Line Heading(const Report& report, const std::vector<std::string>& figures) {
  Line line{{"point"}};
  for (const Axis& axis : report.options.axes) line.cells.push_back(Printable(axis.key));
  line.cells.insert(line.cells.end(), figures.begin(), figures.end());
  return line;
}

std::string Rates(const Report& report) {
  std::vector<Line> lines = {Heading(
      report, {"batch", "samples/s", "range", "tokens/s", "GFLOP/s", "peak MB", "speed-up"})};
  if (report.options.scales()) lines[0].cells.emplace_back("efficiency");
  for (size_t i = 0; i < report.rows.size(); ++i) {
    const Row& row = report.rows[i];
    Line& line = lines.emplace_back(StartLine(report, i));
    if (!row.measured()) {
      line.remark = row.failure.ok() ? "not run" : "failed: " + Printable(row.failure.message());
      continue;
    }
    const Spread rate = row.Of(&Measurement::samples_per_second);
    const double memory = row.Of(&Measurement::peak_memory_bytes).max;
    line.cells.insert(line.cells.end(),
                      {absl::StrCat(row.point.config.train.global_batch_size), Figure(rate.median),
                       absl::StrCat(Figure(rate.min), " to ", Figure(rate.max)),
                       Figure(row.Of(&Measurement::tokens_per_second).median),
                       Figure(row.Of(&Measurement::flops_per_second).median / 1e9),
                       memory > 0 ? Figure(memory / 1e6) : "unknown",
                       absl::StrFormat("%.2f", report.SpeedUp(i)->median)});
    if (const auto efficiency = report.Efficiency(i)) {
      line.cells.push_back(absl::StrFormat("%.0f%%", 100 * efficiency->median));
    }
    line.remark = row.Warning();
  }
  return Aligned(lines);
}

std::string StepTimes(const Report& report) {
  std::vector<Line> lines = {Heading(report, {"step ms"})};
  for (const std::string_view name : kPartNames) lines[0].cells.emplace_back(name);
  for (size_t i = 0; i < report.rows.size(); ++i) {
    const Row& row = report.rows[i];
    if (!row.measured()) continue;
    Line& line = lines.emplace_back(StartLine(report, i));
    line.cells.push_back(absl::StrFormat("%.2f", 1e3 * row.Of(&Measurement::step_seconds).median));
    for (const double seconds : row.Parts()) {
      line.cells.push_back(absl::StrFormat("%.2f", 1e3 * seconds));
    }
  }
  return lines.size() > 1 ? "\n" + Aligned(lines) : "";
}

}  // namespace

std::string Table(const Report& report) {
  std::string text;
  for (const std::string& line : report.Caption()) absl::StrAppend(&text, line, "\n");
  return absl::StrCat(text, "\n", Rates(report), StepTimes(report));
}

}  // namespace shoal::bench
