#include <iostream>

#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/protocol/step_plan.h"
#include "tools/cli/commands.h"
#include "tools/cli/fetch/missing_data.h"
#include "tools/cli/launch/launch.h"
#include "worker/tasks/load_task.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kUsage = R"(CONFIG|RUN_DIR [KEY=VALUE ...]

Downloads the job's model and data into the caches, tokenises a corpus for pre-training, and reads
and checks everything as `shoal train` would. It needs no GPU, and afterwards the job needs no
internet. Several may run at once, and one that is killed harms nothing.)";

absl::Status Prepare(const Arguments& arguments) {
  ASSIGN_OR_RETURN(Config config, ConfigOf(arguments.positional));
  RETURN_IF_ERROR(fetch::CheckDataIsFetched(config));
  RETURN_IF_ERROR(FetchForJob(config).status());
  ASSIGN_OR_RETURN(const Task task, LoadTask(config));
  ASSIGN_OR_RETURN(const StepPlan plan,
                   StepPlan::Create(config, task.train->size(), StepPlan::kMaxDatasetSamples));
  for (const std::string& note : task.notes) std::cout << Printable(note) << "\n";
  std::cout << "Plan: " << plan.description() << "\n";
  return absl::OkStatus();
}

}  // namespace

Command PrepareCommand() {
  return {.name = "shoal prepare",
          .summary = "download, tokenise and check, ahead of time",
          .usage = kUsage,
          .operand = "CONFIG",
          .takes_more_words = true,
          .run = Prepare};
}

}  // namespace shoal::cli
