#include "tests/simulator/prediction/command.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/command/command.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tests/simulator/prediction/prediction.h"

namespace shoal::simulator {
namespace {

constexpr std::string_view kUsage = R"(FLAGS

Predicts a job's rate by running Shoal's protocol on a model of its machines. A cost that is not
given counts as none. Numbers may be written as 110e6. See tests/simulator/README.md.)";

struct NumberFlag {
  FlagSpec spec;
  std::variant<int64_t PlannedJob::*, double PlannedJob::*> field;
  double least;
  double most;
};

constexpr bool kRequired = true;
constexpr auto kNumberFlags = std::to_array<NumberFlag>({
    {{"workers", "N", "machines that compute", kRequired}, &PlannedJob::workers, 1, 1024},
    {{"servers", "N", "shards (default: one for each worker)"}, &PlannedJob::servers, 1, 512},
    {{"link-mbit", "RATE", "Mb/s of payload that a machine's link carries each way", kRequired},
     &PlannedJob::link_mbit,
     0.1,
     1e7},
    {{"latency", "SECONDS", "one way between machines"}, &PlannedJob::latency_seconds, 0, 1},
    {{"parameters", "N", "the trained parameters", kRequired}, &PlannedJob::parameters, 1, 2e10},
    {{"embedding-parameters", "N", "those of them that are embeddings"},
     &PlannedJob::embedding_parameters,
     0,
     2e10},
    {{"embedding-share", "SHARE", "the part of those that a lease uses (default: 1)"},
     &PlannedJob::embedding_share,
     0,
     1},
    {{"layers", "N", "layers, by which transfers overlap computing (default: 1)"},
     &PlannedJob::layers,
     1,
     1e4},
    {{"batch", "N", "train.global_batch_size", kRequired}, &PlannedJob::batch, 1, 1e7},
    {{"micro-batch", "N", "samples in one pass of all of a worker's devices (default: its lease)"},
     &PlannedJob::micro_batch,
     1,
     1e7},
    {{"max-staleness", "N", "above 0 for an async job"}, &PlannedJob::max_staleness, 0, 64},
    {{"forward", "SECONDS", "a whole worker's forward pass, for each sample", kRequired},
     &PlannedJob::forward_seconds,
     0,
     1e3},
    {{"backward", "SECONDS", "its backward pass, for each sample", kRequired},
     &PlannedJob::backward_seconds,
     0,
     1e3},
    {{"lease", "SECONDS", "what a lease takes beyond its samples"},
     &PlannedJob::lease_seconds,
     0,
     1e3},
    {{"jitter", "SHARE", "each lease takes up to this much longer"}, &PlannedJob::jitter, 0, 10},
    {{"shared-cores", "N", "all workers have one thread, and share this many cores"},
     &PlannedJob::shared_cores,
     1,
     1024},
    {{"copy-rate", "RATE", "parameters a second that a worker receives, or sends"},
     &PlannedJob::copy_rate,
     1,
     1e15},
    {{"sum-rate", "RATE", "parameters a second that a server adds"},
     &PlannedJob::sum_rate,
     1,
     1e15},
    {{"update-rate", "RATE", "parameters a second that a server updates"},
     &PlannedJob::update_rate,
     1,
     1e15},
    {{"message", "SECONDS", "what any message takes its receiver"},
     &PlannedJob::message_seconds,
     0,
     1e-3},
    {{"steps", "N", "steps to average over (default: 8)"}, &PlannedJob::steps, 1, 1e4},
});

absl::Status ReadFlag(const NumberFlag& flag, const std::string& text, PlannedJob& job) {
  const auto* whole = std::get_if<int64_t PlannedJob::*>(&flag.field);
  double value = 0;
  const bool valid = absl::SimpleAtod(text, &value) && flag.least <= value && value <= flag.most &&
                     (whole == nullptr || value == std::floor(value));
  if (!valid) {
    return absl::InvalidArgumentError(
        absl::StrCat("--", flag.spec.name, ": expected a ", whole != nullptr ? "whole " : "",
                     "number from ", flag.least, " to ", flag.most, ", not ", Quoted(text)));
  }
  if (whole != nullptr) {
    job.** whole = static_cast<int64_t>(value);
  } else {
    job.*std::get<double PlannedJob::*>(flag.field) = value;
  }
  return absl::OkStatus();
}

absl::StatusOr<PlannedJob> ReadJob(const Arguments& arguments) {
  PlannedJob job;
  for (const NumberFlag& flag : kNumberFlags) {
    if (const std::optional<std::string> text = arguments.Flag(flag.spec.name)) {
      RETURN_IF_ERROR(ReadFlag(flag, *text, job));
    }
  }
  if (!arguments.Flag("servers")) job.servers = job.workers;
  job.separate_servers = arguments.Flag("separate-servers").has_value();
  const std::string wire = arguments.Flag("wire").value_or("fp32");
  const auto* format = std::ranges::find(kWireFormatNames, wire);
  if (format == kWireFormatNames.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--wire: ", Quoted(wire), " is not one of: ", absl::StrJoin(kWireFormatNames, ", ")));
  }
  job.wire = static_cast<WireFormat>(format - kWireFormatNames.begin());
  if (job.embedding_parameters > job.parameters) {
    return absl::InvalidArgumentError("--embedding-parameters is more than --parameters");
  }
  if (job.forward_seconds + job.backward_seconds == 0) {
    return absl::InvalidArgumentError("--forward and --backward are both 0");
  }
  return job;
}

absl::Status Predict(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const PlannedJob job, ReadJob(arguments));
  ASSIGN_OR_RETURN(const double seconds, PredictStepSeconds(job));
  const auto samples = static_cast<double>(job.batch);
  const double passes_seconds =
      samples * (job.forward_seconds + job.backward_seconds) / static_cast<double>(job.workers);
  absl::PrintF("simulated: %.6g samples a second; a step takes %.4g s, %.0f%% of it in passes\n",
               samples / seconds, seconds, 100 * passes_seconds / seconds);
  return absl::OkStatus();
}

}  // namespace

int RunPredictCommand(int argc, const char* const* argv) {
  Command command{.name = "simulate predict", .usage = kUsage, .run = Predict};
  for (const NumberFlag& flag : kNumberFlags) command.flags.push_back(flag.spec);
  command.flags.push_back({"separate-servers", "", "servers have machines of their own"});
  command.flags.push_back({"wire", "FORMAT", "cluster.wire (default: fp32)"});
  return RunCommand(command, argc, argv);
}

}  // namespace shoal::simulator
