// Lets tests give another trainer the samples that a job draws, masks included.
//
//   samples train|eval CONFIG [KEY=VALUE ...]
//
// Prints a line of JSON with the fields of a Batch for each step of the job, or one for all of its
// evaluation data.
#include <cstdint>
#include <exception>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "common/protocol/step_plan.h"
#include "worker/io/files/json_file.h"
#include "worker/tasks/load_task.h"

namespace shoal {
namespace {

void Print(const Dataset& data, const std::vector<int32_t>& samples, int64_t epoch) {
  Batch batch;
  data.Fill(samples, epoch, batch);
  const Json line = {{"offsets", batch.offsets},
                     {"token_ids", batch.token_ids},
                     {"token_types", batch.token_types},
                     {"target_tokens", batch.target_tokens},
                     {"labels", batch.labels},
                     {"values", batch.values},
                     {"next_sentence", batch.next_sentence},
                     {"pixels", batch.pixels}};
  std::cout << line.dump() << "\n";
}

absl::Status Run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || (arguments[0] != "train" && arguments[0] != "eval")) {
    return absl::InvalidArgumentError("usage: samples train|eval CONFIG [KEY=VALUE ...]");
  }
  const Purpose purpose = arguments[0] == "train" ? Purpose::kTrain : Purpose::kEvaluate;
  const std::vector<std::string> overrides(arguments.begin() + 2, arguments.end());
  ASSIGN_OR_RETURN(const Config config, LoadConfig(arguments[1], overrides, purpose));
  ASSIGN_OR_RETURN(const Task task, LoadTask(config));
  if (purpose == Purpose::kEvaluate) {
    std::vector<int32_t> all(task.eval->size());
    std::iota(all.begin(), all.end(), 0);
    Print(*task.eval, all, /*epoch=*/0);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const StepPlan plan, StepPlan::Create(config, task.train->size()));
  for (int64_t step = 1; step <= plan.total_steps(); ++step) {
    const std::vector<int64_t> samples = plan.Samples(step, 0, plan.StepSize(step));
    Print(*task.train, {samples.begin(), samples.end()}, plan.Epoch(step));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) try {
  const absl::Status status = shoal::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
