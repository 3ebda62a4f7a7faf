#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "common/base/process/process.h"
#include "tools/cli/bench/report.h"

namespace shoal::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<std::pair<const char*, double Measurement::*>, 6> kFigures = {{
    {"samples_per_second", &Measurement::samples_per_second},
    {"tokens_per_second", &Measurement::tokens_per_second},
    {"flops_per_second", &Measurement::flops_per_second},
    {"peak_memory_bytes", &Measurement::peak_memory_bytes},
    {"workers_per_step", &Measurement::workers_per_step},
    {"step_seconds", &Measurement::step_seconds},
}};

Json ToJson(const std::optional<Spread>& spread) {
  if (!spread) return nullptr;
  return {{"median", spread->median}, {"min", spread->min}, {"max", spread->max}};
}

Json ToJson(const PartSeconds& parts) {
  Json json;
  for (int part = 0; part < kParts; ++part) json[kPartNames[part]] = parts[part];
  return json;
}

Json PointJson(const Report& report, size_t index) {
  const Row& row = report.rows[index];
  Json json = {{"point", index + 1}, {"values", Json::object()}};
  for (size_t axis = 0; axis < row.point.values.size(); ++axis) {
    const std::string& text = row.point.values[axis];
    const Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    json["values"][report.options.axes[axis].key] =
        value.is_number() || value.is_boolean() ? value : Json(text);
  }
  json["state"] = row.measured() ? "measured" : row.failure.ok() ? "not run" : "failed";
  if (!row.failure.ok()) json["reason"] = row.failure.message();
  if (row.measured()) {
    const Config& config = row.point.config;
    json["global_batch_size"] = config.train.global_batch_size;
    json["lr"] = config.optimizer.lr;
    json["workers"] = config.cluster.workers;
    json["parameters"] = row.runs[0].parameters;
    json["devices"] = row.runs[0].devices;
    for (const auto& [name, figure] : kFigures) json[name] = ToJson(row.Of(figure));
    json["step_parts"] = ToJson(row.Parts());
    json["speed_up"] = ToJson(report.SpeedUp(index));
    json["efficiency"] = ToJson(report.Efficiency(index));
    if (const std::string warning = row.Warning(); !warning.empty()) json["warning"] = warning;
  }
  json["runs"] = Json::array();
  for (const Measurement& run : row.runs) {
    Json& entry = json["runs"].emplace_back();
    for (const auto& [name, figure] : kFigures) entry[name] = run.*figure;
    entry["step_parts"] = ToJson(run.parts);
  }
  return json;
}

}  // namespace

std::string ReportJson(const Report& report) {
  const Options& options = report.options;
  const Machine& machine = report.machine;
  Json json = {
      {"date", report.date},
      {"config", options.config_path},
      {"overrides", options.overrides},
      {"synthetic", options.synthetic},
      {"steps", options.steps},
      {"warm_up", options.warm_up},
      {"repeats", options.repeats},
      {"scaling", options.scales() ? Json(options.weak_scaling ? "weak" : "strong") : Json()},
      {"scale_lr", options.scale_lr},
      {"hardware",
       {{"cpu", machine.cpu},
        {"cores", machine.cores},
        {"memory_bytes", machine.memory_bytes},
        {"devices", report.Devices()}}},
      {"versions", {{"shoal", kVersion}, {"compiler", kCompiler}, {"system", machine.system}}}};
  for (size_t i = 0; i < report.rows.size(); ++i) json["points"].push_back(PointJson(report, i));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace shoal::bench
