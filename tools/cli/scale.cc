#include <iostream>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/protocol/transport/cluster_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/scale_request.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kUsage = R"(RUN_DIR --workers N

Grows or shrinks the workers of a running `shoal train` or `shoal run`. 0 pauses the job. Workers
that joined by hand are neither counted nor touched. A script that has started its own job counts
as one worker, and always stays.)";

absl::Status Run(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const int workers, arguments.IntegerFlag("workers", 0, 0, kMaxLocalWorkers));
  const std::string& run_dir = arguments.positional[0];
  const std::optional<ClusterFile> cluster = ReadClusterFile(run_dir);
  if (!cluster) {
    return absl::InvalidArgumentError(run_dir + " is not a run's folder: it has no cluster.json");
  }
  if (cluster->state != JobState::kRunning) {
    return absl::FailedPreconditionError(
        absl::StrCat("the job in ", run_dir, " has ", JobStateName(cluster->state)));
  }
  RETURN_IF_ERROR(RequestScale(run_dir, workers));
  std::cout << "scaling to " << Counted(workers, "worker") << "\n";
  return absl::OkStatus();
}

}  // namespace

Command ScaleCommand() {
  return {.name = "shoal scale",
          .summary = "grow or shrink the workers of a running `shoal train`",
          .usage = kUsage,
          .operand = "RUN_DIR",
          .flags = {{"workers", "N", "the new number of workers", /*required=*/true}},
          .run = Run};
}

}  // namespace shoal::cli
