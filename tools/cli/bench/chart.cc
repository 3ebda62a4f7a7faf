#include "tools/cli/bench/chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "common/base/text.h"

namespace shoal::bench {
namespace {

// Lengths are in pixels.
constexpr double kMargin = 20;
constexpr double kTop = 50;
constexpr double kPlotWidth = 600;
constexpr double kPlotHeight = 300;
constexpr double kLine = 18;
constexpr double kLetter = 7;  // A letter's mean width, rounded up.
constexpr std::string_view kGrid = "#dddddd";
// Okabe and Ito's palette, which the colour-blind can tell apart.
constexpr std::array<std::string_view, 7> kColours = {"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                                      "#d55e00", "#56b4e9", "#999999"};

std::string_view ColourOf(const Chart& chart, size_t series) {
  return chart.series[series].dashed ? "#555555" : kColours[series % kColours.size()];
}

// Printable leaves no control character; XML forbids two more.
std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(
      Printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\uFFFE", "\uFFFD"}, {"\uFFFF", "\uFFFD"}});
}

double LongestCategory(const Chart& chart) {
  return kLetter * std::ranges::max(chart.categories, {}, &std::string::size).size();
}

// An axis from 0 with round ticks.
struct Scale {
  explicit Scale(double largest) {
    if (largest <= 0) largest = 1;
    step = std::pow(10, std::floor(std::log10(largest / 6)));
    for (const double factor : {2.0, 2.5, 2.0}) {
      if (largest / step > 6) step *= factor;
    }
    ticks = static_cast<int>(std::ceil(largest / step));
  }

  double Share(double value) const { return value / (step * ticks); }
  std::string Label(int tick) const { return absl::StrFormat("%.10g", tick * step); }

  double step;
  int ticks;
};

// An SVG document that grows to hold its text.
class Canvas {
 public:
  void Text(double x, double y, std::string_view text, std::string_view anchor = "start") {
    absl::StrAppendFormat(&body_, "<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x, y,
                          anchor, Escaped(text));
    const double share = anchor == "start" ? 1 : anchor == "middle" ? 0.5 : 0;
    right_ = std::max(right_, x + share * kLetter * text.size());
  }

  void Line(double x1, double y1, double x2, double y2, std::string_view colour,
            bool dashed = false) {
    absl::StrAppendFormat(&body_,
                          "<path d='M%.1f %.1fL%.1f %.1f' stroke='%s' stroke-width='1.5'%s/>\n", x1,
                          y1, x2, y2, colour, dashed ? " stroke-dasharray='5 4'" : "");
  }

  void Box(double x, double y, double width, double height, std::string_view colour) {
    absl::StrAppendFormat(&body_,
                          "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n", x, y,
                          width, height, colour);
  }

  // Adds the title, the legend from `legend_x` and the caption under `bottom`.
  std::string Finish(const Chart& chart, double legend_x, double bottom) {
    double y = kTop;
    for (size_t i = 0; i < chart.series.size(); ++i) {
      if (chart.series[i].name.empty()) continue;
      Box(legend_x, y, 10, 10, ColourOf(chart, i));
      Text(legend_x + 16, y + 10, chart.series[i].name);
      y += kLine;
    }
    y = std::max(y, bottom) + kLine;
    for (const std::string& line : chart.caption) Text(kMargin, y += kLine, line);
    return absl::StrFormat(
        "<svg xmlns='http://www.w3.org/2000/svg' width='%1$.0f' height='%2$.0f' "
        "viewBox='0 0 %1$.0f %2$.0f' font-family='sans-serif' font-size='12'>\n"
        "<title>%3$s</title>\n<rect width='100%%' height='100%%' fill='white'/>\n"
        "<text x='%4$.0f' y='28' font-size='16'>%3$s</text>\n%5$s</svg>\n",
        std::max(right_, legend_x) + kMargin, y + kMargin, Escaped(chart.title), kMargin, body_);
  }

 private:
  std::string body_;
  double right_ = 0;
};

}  // namespace

std::string LineChart(const Chart& chart) {
  constexpr double kLeft = 80;
  constexpr double kBottom = kTop + kPlotHeight;
  double largest = 0;
  for (const Series& series : chart.series) {
    for (const auto& value : series.values) largest = std::max(largest, value ? value->max : 0);
  }
  const Scale scale(largest);
  const double pitch =
      std::max(kPlotWidth / chart.categories.size(), LongestCategory(chart) + kLetter);
  const double right = kLeft + pitch * chart.categories.size();
  const auto x = [&](size_t category) { return kLeft + pitch * (category + 0.5); };
  const auto y = [&](double value) { return kBottom - kPlotHeight * scale.Share(value); };

  Canvas canvas;
  for (int tick = 0; tick <= scale.ticks; ++tick) {
    canvas.Line(kLeft, y(tick * scale.step), right, y(tick * scale.step), kGrid);
    canvas.Text(kLeft - 8, y(tick * scale.step) + 4, scale.Label(tick), "end");
  }
  for (size_t i = 0; i < chart.categories.size(); ++i) {
    canvas.Text(x(i), kBottom + kLine, chart.categories[i], "middle");
  }
  canvas.Text((kLeft + right) / 2, kBottom + 2 * kLine, chart.category_title, "middle");
  for (size_t index = 0; index < chart.series.size(); ++index) {
    const auto& [name, values, dashed] = chart.series[index];
    const std::string_view colour = ColourOf(chart, index);
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]) continue;
      if (i > 0 && values[i - 1]) {
        canvas.Line(x(i - 1), y(values[i - 1]->median), x(i), y(values[i]->median), colour, dashed);
      }
      if (dashed) continue;
      canvas.Box(x(i) - 3, y(values[i]->median) - 3, 6, 6, colour);
      canvas.Line(x(i), y(values[i]->min), x(i), y(values[i]->max), colour);
      for (const double end : {values[i]->min, values[i]->max}) {
        canvas.Line(x(i) - 5, y(end), x(i) + 5, y(end), colour);
      }
    }
  }
  return canvas.Finish(chart, right + kMargin, kBottom + 2 * kLine);
}

std::string StackedChart(const Chart& chart) {
  constexpr double kPitch = 26;
  std::vector<double> totals(chart.categories.size());
  for (const Series& series : chart.series) {
    for (size_t i = 0; i < totals.size(); ++i) {
      totals[i] += series.values[i].value_or(Spread()).median;
    }
  }
  const Scale scale(std::ranges::max(totals));
  const double left = 2 * kMargin + LongestCategory(chart);
  const double bottom = kTop + kPitch * totals.size();
  const auto x = [&](double value) { return left + kPlotWidth * scale.Share(value); };

  Canvas canvas;
  for (int tick = 0; tick <= scale.ticks; ++tick) {
    canvas.Line(x(tick * scale.step), kTop, x(tick * scale.step), bottom, kGrid);
    canvas.Text(x(tick * scale.step), bottom + kLine, scale.Label(tick), "middle");
  }
  for (size_t i = 0; i < totals.size(); ++i) {
    const double y = kTop + kPitch * i + 4;
    canvas.Text(left - 8, y + 13, chart.categories[i], "end");
    double stacked = 0;
    for (size_t index = 0; index < chart.series.size(); ++index) {
      const std::optional<Spread>& value = chart.series[index].values[i];
      if (!value) continue;
      canvas.Box(x(stacked), y, x(value->median) - left, kLine, ColourOf(chart, index));
      stacked += value->median;
    }
    if (stacked > 0) canvas.Text(x(stacked) + 6, y + 13, Figure(stacked));
  }
  return canvas.Finish(chart, left + kPlotWidth + 3 * kMargin, bottom + kLine);
}

}  // namespace shoal::bench
