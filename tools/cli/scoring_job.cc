#include "tools/cli/scoring_job.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "tools/cli/launch/launch.h"
#include "tools/cli/run_model.h"

namespace shoal::cli {
namespace {

// The overrides that select the model for a job whose folder is `scoring_dir`.
absl::StatusOr<std::vector<std::string>> ChooseModel(const Arguments& arguments,
                                                     const Config& config,
                                                     const std::string& scoring_dir) {
  std::string model = arguments.Flag("model").value_or("");
  if (model.empty() && HoldsRun(config.output_dir)) {
    ASSIGN_OR_RETURN(model, ModelOfRun(config.output_dir, scoring_dir));
  }
  if (model.empty()) {
    const std::string absent = absl::StrCat("there is no model in ", config.output_dir, "/model");
    if (config.model.pretrained.empty()) {
      return absl::InvalidArgumentError(absent + ", and model.pretrained is not set; give --model");
    }
    Log(absent + ", so this is model.pretrained as it is");
    return std::vector<std::string>();
  }
  if (PathExists(model + "/cluster.json") || PathExists(model + "/checkpoint.json")) {
    return absl::InvalidArgumentError(
        "--model: " + model + " is a run or a checkpoint; give RUN_DIR/model, or use shoal export");
  }
  // An export has its own sizes and tokenizer.
  std::vector<std::string> overrides = {"model.pretrained=" + model,
                                        "model.revision=", "model.vocab=", "model.lowercase="};
  for (const auto& [key, value] : config.model.config) {
    overrides.push_back("model.config." + key + "=");
  }
  return overrides;
}

}  // namespace

absl::Status RunScoringJob(const Arguments& arguments, std::vector<std::string> words,
                           const Config& config, const std::string& result_path) {
  const bool evaluates = config.purpose == Purpose::kEvaluate;
  const std::string scoring_dir = config.output_dir + (evaluates ? "/eval" : "/predict");
  ASSIGN_OR_RETURN(const std::vector<std::string> model,
                   ChooseModel(arguments, config, scoring_dir));
  words.insert(words.end(), model.begin(), model.end());
  words.push_back("output_dir=" + scoring_dir);
  ASSIGN_OR_RETURN(Config job, ConfigOf(words, config.purpose));

  Arguments for_server{.flags = arguments.flags};
  for (const char* own : {"input", "model", "output"}) for_server.flags.erase(own);
  for_server.flags.emplace(evaluates ? "evaluate" : "predict", result_path);
  return Launch(std::move(job), for_server);
}

}  // namespace shoal::cli
