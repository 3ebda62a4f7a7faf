#include "tools/cli/bench/measurement.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal::bench {
namespace {

// The moment at which a span begins (`change` is 1) or ends (-1).
struct Edge {
  double time;
  Part part;
  int change;
};

// What a worker is doing, given how many spans of each kind are open.
Part CurrentPart(const std::array<int, kParts>& open) {
  if (open[kPull] > 0) return open[kUpdate] > 0 ? kUpdate : kPull;
  for (const Part part : {kData, kReduce, kCompute, kUpdate, kPush}) {
    if (open[part] > 0) return part;
  }
  return kWait;
}

// Gives each moment from `begin` to `end` to one part.
PartSeconds Divide(std::vector<Edge> edges, double begin, double end) {
  edges.push_back({end, kWait, 0});
  std::ranges::sort(edges, {}, &Edge::time);
  PartSeconds seconds = {};
  std::array<int, kParts> open = {};
  double now = begin;
  for (const Edge& edge : edges) {
    const double time = std::clamp(edge.time, begin, end);
    seconds[CurrentPart(open)] += time - now;
    now = time;
    open[edge.part] += edge.change;
  }
  return seconds;
}

// Divides the time from `begin` to `end` into parts, for each worker that computed in it.
std::vector<PartSeconds> DivideForWorkers(const std::vector<Span>& spans, double begin,
                                          double end) {
  std::map<int64_t, std::set<int64_t>> computing_tracks;
  for (const Span& span : spans) {
    if (span.name == "compute" && span.end > begin && span.begin < end) {
      computing_tracks[span.process].insert(span.track);
    }
  }
  std::map<int64_t, std::vector<Edge>> edges;
  for (const Span& span : spans) {
    const auto part =
        static_cast<Part>(std::ranges::find(kPartNames, span.name) - kPartNames.begin());
    if (part >= kWait) continue;
    for (const auto& [worker, tracks] : computing_tracks) {
      // What another thread does meanwhile, such as preparing data ahead, holds nothing up.
      if (part == kUpdate ||
          (span.process == worker && (part == kPush || tracks.contains(span.track)))) {
        edges[worker].insert(edges[worker].end(), {{span.begin, part, 1}, {span.end, part, -1}});
      }
    }
  }
  std::vector<PartSeconds> workers;
  workers.reserve(edges.size());
  for (auto& [worker, own] : edges) workers.push_back(Divide(std::move(own), begin, end));
  return workers;
}

// The sums of each step's compute spans.
std::map<int64_t, Span> WorkBySteps(const std::vector<Span>& spans) {
  std::map<int64_t, Span> work;
  for (const Span& span : spans) {
    if (span.name != "compute") continue;
    Span& sum = work[span.step];
    sum.samples += span.samples;
    sum.tokens += span.tokens;
    sum.flops += span.flops;
  }
  return work;
}

}  // namespace

absl::StatusOr<Measurement> Measure(const std::vector<AppliedStep>& steps,
                                    const std::vector<Span>& spans, int64_t warm_up) {
  const auto timed = std::ranges::upper_bound(steps, warm_up, {}, &AppliedStep::step);
  if (timed == steps.begin() || timed == steps.end()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "no step was applied ", timed == steps.end() ? "after" : "in", " the warm-up"));
  }
  const AppliedStep& start = *std::prev(timed);
  const double seconds = steps.back().time - start.time;
  if (seconds <= 0) return absl::FailedPreconditionError("the clock was set back during the run");
  const auto count = static_cast<double>(steps.back().step - start.step);

  Measurement result{.step_seconds = seconds / count};
  std::map<int64_t, Span> work = WorkBySteps(spans);
  for (auto step = timed; step != steps.end(); ++step) {
    const Span& computed = work[step->step];
    if (computed.samples <= 0) {
      return absl::DataLossError(absl::StrCat("the trace has no work of step ", step->step));
    }
    // The share is below 1 if a lease was run twice, or as a probe.
    const double applied_share = step->samples / computed.samples;
    result.samples_per_second += step->samples / seconds;
    result.tokens_per_second += computed.tokens * applied_share / seconds;
    result.flops_per_second += computed.flops * applied_share / seconds;
    result.workers_per_step += step->workers;
  }
  result.workers_per_step /= static_cast<double>(steps.end() - timed);

  const std::vector<PartSeconds> workers = DivideForWorkers(spans, start.time, steps.back().time);
  result.workers_seen = static_cast<int>(workers.size());
  // In async mode, all work of a few steps may have been done before the warm-up ended.
  if (workers.empty()) return absl::FailedPreconditionError("too few steps to time; raise --steps");
  for (const PartSeconds& worker : workers) {
    for (int part = 0; part < kParts; ++part) {
      result.parts[part] += worker[part] / count / result.workers_seen;
    }
  }
  return result;
}

}  // namespace shoal::bench
