#include "tools/cli/bench/report.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/process/process.h"
#include "common/base/text.h"

namespace shoal::bench {
namespace {

// Workers miss a step now and then even in a healthy job.
constexpr double kUsualWorkerShare = 0.9;

Spread SpreadOf(std::vector<double> values) {
  std::ranges::sort(values);
  return {(values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2, values.front(),
          values.back()};
}

}  // namespace

Spread Row::Of(double Measurement::* figure) const {
  std::vector<double> values;
  values.reserve(runs.size());
  for (const Measurement& run : runs) values.push_back(run.*figure);
  return SpreadOf(std::move(values));
}

PartSeconds Row::Parts() const {
  std::vector<Measurement> sorted = runs;
  std::ranges::sort(sorted, {}, &Measurement::step_seconds);
  PartSeconds parts = {};
  for (int part = 0; part < kParts; ++part) {
    parts[part] =
        (sorted[(runs.size() - 1) / 2].parts[part] + sorted[runs.size() / 2].parts[part]) / 2;
  }
  return parts;
}

std::string Row::Warning() const {
  const ClusterConfig& cluster = point.config.cluster;
  if (std::ranges::any_of(
          runs, [&](const Measurement& run) { return run.workers_seen > cluster.workers; })) {
    return "a worker died and was replaced while steps were timed";
  }
  const double contributing = Of(&Measurement::workers_per_step).min;
  // An async step needs only some of the workers.
  if (cluster.mode == Mode::kAsync || contributing >= kUsualWorkerShare * cluster.workers) {
    return "";
  }
  return absl::StrFormat(
      "in one run only %.1f of %d workers took part in an average step; raise "
      "--warm-up or the batch size",
      contributing, cluster.workers);
}

const Row& Report::Baseline(size_t row) const {
  return *std::ranges::find_if(rows.begin() + (row - row % series_size()), rows.end(),
                               &Row::measured);
}

std::optional<Spread> Report::SpeedUp(size_t row) const {
  if (!rows[row].measured()) return std::nullopt;
  const std::vector<Measurement>& own = rows[row].runs;
  const std::vector<Measurement>& base = Baseline(row).runs;
  std::vector<double> ratios(std::min(own.size(), base.size()));
  for (size_t i = 0; i < ratios.size(); ++i) {
    ratios[i] = own[i].samples_per_second / base[i].samples_per_second;
  }
  return SpreadOf(std::move(ratios));
}

std::optional<Spread> Report::Efficiency(size_t row) const {
  const std::optional<Spread> speed_up = SpeedUp(row);
  if (!speed_up || !options.scales()) return std::nullopt;
  const double growth = static_cast<double>(rows[row].point.scale) / Baseline(row).point.scale;
  return Spread{speed_up->median / growth, speed_up->min / growth, speed_up->max / growth};
}

std::vector<std::string> Report::Devices() const {
  std::set<std::string> devices;
  for (const Row& row : rows) {
    for (const Measurement& run : row.runs) devices.insert(run.devices.begin(), run.devices.end());
  }
  return {devices.begin(), devices.end()};
}

std::vector<std::string> Report::Caption() const {
  std::vector<std::string> job = options.overrides;
  const bool one_config = std::ranges::count(options.axes, kConfigAxis, &Axis::key) == 0;
  job.insert(job.begin(), one_config ? options.config_path : "Several configs");
  std::string method =
      absl::StrCat(options.synthetic ? "Synthetic" : "Real", " data; ",
                   Counted(options.steps, "step"), " after ", options.warm_up,
                   " of warm-up; the median and range of up to ", Counted(options.repeats, "run"));
  if (options.scales()) {
    absl::StrAppend(&method, options.weak_scaling ? "; weak" : "; strong", " scaling",
                    options.scale_lr ? ", also of the learning rate" : "");
  }
  std::vector<std::string> lines = {
      absl::StrJoin(job, " "), method,
      absl::StrFormat("%s, %s, %.0f GiB, %s", machine.cpu, Counted(machine.cores, "core"),
                      std::ldexp(machine.memory_bytes, -30), machine.system)};
  for (const std::string& device : Devices()) lines.push_back("Workers: " + device);
  lines.push_back(absl::StrCat("shoal ", kVersion, ", compiler ", kCompiler, "; ", date));
  for (std::string& line : lines) line = Printable(line);
  return lines;
}

std::string Figure(double value) {
  const int decimals = value > 0 ? 2 - static_cast<int>(std::floor(std::log10(value))) : 0;
  return absl::StrFormat("%.*f", std::clamp(decimals, 0, 4), value);
}

}  // namespace shoal::bench
