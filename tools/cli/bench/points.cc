#include "tools/cli/bench/points.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/config_file.h"
#include "common/config/file/key_effects.h"

namespace shoal::bench {
namespace {

constexpr size_t kMaxPoints = 1000;

std::vector<std::string> Overrides(const Options& options, const Point& point) {
  std::vector<std::string> overrides = options.overrides;
  for (size_t i = 0; i < options.axes.size(); ++i) {
    const std::string& key = options.axes[i].key;
    if (key == kConfigAxis) continue;
    overrides.push_back(key == kGpusAxis ? "cluster.device=cuda" : key + "=" + point.values[i]);
  }
  overrides.insert(
      overrides.end(),
      {"output_dir=bench", "data.eval=", "data.eval_fraction=", "train.epochs=",
       "train.best_metric=", "train.best_is=", "train.patience=", "train.eval_every_steps=",
       "checkpoint.every_steps=", "checkpoint.every_seconds=1000000000",
       absl::StrCat("train.max_steps=", options.warm_up + options.steps),
       // The update of the last warm-up step falls into the timed part.
       absl::StrCat("trace.first_step=", options.warm_up),
       absl::StrCat("trace.steps=", options.steps + 1)});
  if (options.synthetic) overrides.emplace_back("data.train=synthetic");
  return overrides;
}

// Keeps cluster.gpus_per_worker if that is set, and else the number of workers, unless that leaves
// a worker with more than a node has.
absl::Status AssignGpus(bool workers_are_swept, const Gpus& gpus, Point& point) {
  ClusterConfig& cluster = point.config.cluster;
  if (gpus.nodes > 1 && gpus.per_node > 0 && !workers_are_swept) {
    cluster.workers = std::max<int64_t>(cluster.workers, (point.scale - 1) / gpus.per_node + 1);
  }
  const int64_t workers = cluster.gpus_per_worker && !workers_are_swept
                              ? std::max<int64_t>(1, point.scale / *cluster.gpus_per_worker)
                              : cluster.workers;
  const int64_t each =
      cluster.gpus_per_worker.value_or(std::max<int64_t>(1, point.scale / workers));
  if (workers * each != point.scale) {
    return absl::InvalidArgumentError(absl::StrCat("--gpus: ", point.scale, " is not ",
                                                   Counted(workers, "worker"), " with ",
                                                   Counted(each, "GPU"), " each"));
  }
  point.overrides.push_back(absl::StrCat("cluster.workers=", workers));
  point.overrides.push_back(absl::StrCat("cluster.gpus_per_worker=", each));
  return absl::OkStatus();
}

bool SweepsGpus(const Options& options) {
  return options.scales() && options.axes.back().key == kGpusAxis;
}

// `resets` are overrides that give keys their defaults at this point.
absl::Status Resolve(const Options& options, const Gpus& gpus,
                     const std::vector<std::string>& resets, Point& point) {
  const auto configs = std::ranges::find(options.axes, kConfigAxis, &Axis::key);
  point.config_path = configs == options.axes.end() ? options.config_path
                                                    : point.values[configs - options.axes.begin()];
  point.overrides = Overrides(options, point);
  point.overrides.insert(point.overrides.end(), resets.begin(), resets.end());
  ASSIGN_OR_RETURN(point.config, LoadConfig(point.config_path, point.overrides));
  const Config& config = point.config;
  if (config.model.is_external()) {
    return absl::InvalidArgumentError(config.Place("model.type") +
                                      " is external, but bench measures built-in models");
  }
  if (config.cluster.workers == 0) {
    return absl::InvalidArgumentError(config.Place("cluster.workers") +
                                      " is 0, but bench measures the workers that it starts");
  }
  if (!options.scales()) return absl::OkStatus();
  point.scale = std::stoi(point.values.back());  // ReadOptions has checked the number.
  if (SweepsGpus(options)) {
    RETURN_IF_ERROR(
        AssignGpus(std::ranges::count(options.axes, kWorkersAxis, &Axis::key) > 0, gpus, point));
  }
  if (options.weak_scaling) {
    point.overrides.push_back(
        absl::StrCat("train.global_batch_size=", config.train.global_batch_size * point.scale));
  }
  if (options.weak_scaling && config.model.family().has_batch_norm) {
    point.overrides.push_back(
        absl::StrCat("train.micro_batch_size=", *config.train.micro_batch_size));
  }
  if (options.scale_lr) {
    point.overrides.push_back(
        absl::StrFormat("optimizer.lr=%.15g", config.optimizer.lr * point.scale));
  }
  ASSIGN_OR_RETURN(point.config, LoadConfig(point.config_path, point.overrides));
  return absl::OkStatus();
}

// A key that is given for all points, such as optimizer.momentum in a sweep of optimizer.type, is
// left out of those at which it has no effect, provided that it has one at another.
void LeaveOutIdleKeys(const Options& options, const Gpus& gpus, std::vector<Point>& points) {
  if (std::ranges::none_of(points, [](const Point& point) { return point.refusal.ok(); })) return;
  for (Point& point : points) {
    std::vector<std::string> resets;
    while (true) {
      const std::string_view key = RefusedIdleKey(point.refusal);
      if (key.empty() || std::ranges::count(options.axes, key, &Axis::key) > 0) break;
      resets.push_back(absl::StrCat(key, "="));
      point.refusal = Resolve(options, gpus, resets, point);
    }
  }
}

absl::Status CheckEveryValueRuns(const Options& options, const std::vector<Point>& points) {
  const auto is_valid = [](const Point& point) { return point.refusal.ok(); };
  if (std::ranges::none_of(points, is_valid)) return points.front().refusal;
  for (const Point& point : points) {
    for (size_t axis = 0; axis < options.axes.size() && !is_valid(point); ++axis) {
      if (std::ranges::none_of(points, [&](const Point& other) {
            return is_valid(other) && other.values[axis] == point.values[axis];
          })) {
        return point.refusal;
      }
    }
  }
  return absl::OkStatus();
}

// A config's file name without its extension, unless another has the same.
std::string ShortName(const Axis& configs, const std::string& path) {
  const auto stem = [](const std::string& of) { return std::filesystem::path(of).stem().string(); };
  const bool is_telling =
      !stem(path).empty() && std::ranges::count(configs.values, stem(path), stem) == 1;
  return is_telling ? stem(path) : path;
}

}  // namespace

absl::StatusOr<std::vector<Point>> PlanPoints(const Options& options, const Gpus& gpus) {
  std::vector<Point> points(1);
  for (const Axis& axis : options.axes) {
    if (points.size() * axis.values.size() > kMaxPoints) {
      return absl::InvalidArgumentError(
          absl::StrCat("--sweep: the values combine to more than ", Counted(kMaxPoints, "point")));
    }
    for (const Point& shorter : std::exchange(points, {})) {
      for (const std::string& value : axis.values) {
        points.emplace_back(shorter).values.push_back(value);
      }
    }
  }
  for (Point& point : points) point.refusal = Resolve(options, gpus, {}, point);
  LeaveOutIdleKeys(options, gpus, points);
  RETURN_IF_ERROR(CheckEveryValueRuns(options, points));
  for (Point& point : points) {
    // `train` would let the workers share GPUs, and the row would claim more than it had.
    if (const int total = gpus.per_node * gpus.nodes; SweepsGpus(options) && point.scale > total) {
      point.refusal.Update(absl::InvalidArgumentError(
          absl::StrCat("needs ", Counted(point.scale, "GPU"),
                       gpus.nodes == 1 ? "; this machine has "
                                       : absl::StrCat("; the ", gpus.nodes, " nodes have "),
                       total)));
    }
  }
  return points;
}

std::string Label(const Options& options, const Point& point, size_t axes) {
  std::string label;
  for (size_t i = 0; i < axes; ++i) {
    const Axis& axis = options.axes[i];
    absl::StrAppend(&label, i == 0 ? "" : " ", axis.key, "=",
                    axis.key == kConfigAxis ? ShortName(axis, point.values[i]) : point.values[i]);
  }
  return Printable(label);
}

}  // namespace shoal::bench
