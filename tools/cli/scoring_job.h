// What `shoal eval` and `shoal predict` share: a job with no steps, in a folder within output_dir.
#ifndef TOOLS_CLI_SCORING_JOB_H_
#define TOOLS_CLI_SCORING_JOB_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/base/command/command.h"
#include "common/config/config.h"

namespace shoal::cli {

inline constexpr FlagSpec kModelFlag = {
    "model", "DIR",
    "the model (default: the run's export, else its best model so far, else its newest checkpoint; "
    "model.pretrained if output_dir holds no run)"};

// In both functions, `words` are the CONFIG and the overrides from which `config` was read.

// The folder of the run whose model is meant. That is output_dir, unless a run's folder was given
// as the CONFIG, beside which output_dir only says where the results go.
std::string RunToScore(std::vector<std::string> words, const Config& config);

absl::Status RunScoringJob(const Arguments& arguments, std::vector<std::string> words,
                           const Config& config, const std::string& result_path);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SCORING_JOB_H_
