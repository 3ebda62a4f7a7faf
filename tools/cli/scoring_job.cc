// shoal eval and shoal predict: jobs with no steps, each in a folder of its own within output_dir.

#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/launch.h"
#include "tools/cli/run_model.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEvalUsage = R"(Usage: shoal eval CONFIG [KEY=VALUE ...]

Scores a trained model on data.eval, or on the part that data.eval_fraction holds out, over all the
job's workers, and writes output_dir/eval.json.

  --model DIR          the model (default: the run's export, else its best model so far, else its
                       newest checkpoint; model.pretrained if output_dir holds no run)
  --listen, --advertise, --key-file, --metrics   as for shoal train
)";

constexpr std::string_view kPredictUsage =
    R"(Usage: shoal predict CONFIG --input FILE --output FILE.jsonl [KEY=VALUE ...]

Runs a trained model over all the job's workers, and writes one line of JSON for each row of the
input, in its order. The input is read as the job's data is, and needs no labels.

  --model DIR          the model (default: the run's export, else its best model so far, else its
                       newest checkpoint; model.pretrained if output_dir holds no run)
  --listen, --advertise, --key-file, --metrics   as for shoal train
)";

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

// `words` give `config`. `name` is that of the job's folder.
absl::Status Score(const Arguments& arguments, std::vector<std::string> words, const Config& config,
                   std::string_view name, const std::string& result_path) {
  const std::string scoring_dir = absl::StrCat(config.output_dir, "/", name);
  ASSIGN_OR_RETURN(const std::vector<std::string> model,
                   ChooseModel(arguments, config, scoring_dir));
  words.insert(words.end(), model.begin(), model.end());
  words.push_back("output_dir=" + scoring_dir);
  ASSIGN_OR_RETURN(Config job, ConfigOf(words, config.purpose));

  Arguments for_server{std::move(words)};
  for (const std::string& flag : WithLaunchFlags({})) {
    if (const auto value = arguments.Flag(flag)) for_server.flags.emplace(flag, *value);
  }
  for_server.flags.emplace(config.purpose == Purpose::kEvaluate ? "evaluate" : "predict",
                           result_path);
  return Launch(std::move(job), for_server);
}

absl::Status Evaluate(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Config config, ConfigOf(arguments.positional, Purpose::kEvaluate));
  return Score(arguments, arguments.positional, config, "eval", config.output_dir + "/eval.json");
}

// Whether writing `output` would destroy, or add to, something that the job reads or has written.
bool IsOwnFile(const fs::path& output, const std::string& config_path, const Config& config) {
  std::error_code error;
  for (const std::string& used : {config_path, config.data.train, config.data.eval,
                                  config.data.labels_file, config.model.vocab}) {
    if (fs::equivalent(output, used, error) || fs::equivalent(output.parent_path(), used, error)) {
      return true;
    }
  }
  const bool in_run =
      output.string().starts_with(fs::weakly_canonical(config.output_dir, error).string() + "/");
  return in_run && PathExists(output) &&
         (output.extension() != ".jsonl" || output.stem() == "metrics" ||
          output.stem() == "evaluations");
}

// The file that `output` names, once it is known that it can be written and may be replaced.
absl::StatusOr<std::string> CheckOutput(const std::string& output, const Arguments& arguments,
                                        const Config& config) {
  std::error_code error;
  const fs::path path = fs::weakly_canonical(fs::absolute(output, error), error);
  if (!path.has_filename() || (PathExists(output) && !fs::is_regular_file(output, error))) {
    return absl::InvalidArgumentError("--output: " + output + " is not a regular file");
  }
  // As it is written, the config names its own evaluation data in place of the input.
  const Config written = ConfigOf(arguments.positional, Purpose::kPredict).value_or(config);
  const std::string& named = arguments.positional.front();
  const std::string config_path = IsDirectory(named) ? named + "/config.yaml" : named;
  if (IsOwnFile(path, config_path, config) || IsOwnFile(path, config_path, written)) {
    return absl::InvalidArgumentError(
        "--output: " + output + " is among the job's inputs or results; choose another place");
  }
  absl::Status writable = CreateDirectories(path.parent_path());
  if (writable.ok()) writable = AtomicFile::Create(path).status();
  if (!writable.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("--output: ", writable.message()));
  }
  return path.string();
}

absl::Status Predict(const Arguments& arguments) {
  const std::string input = arguments.Flag("input").value_or("");
  const std::string output = arguments.Flag("output").value_or("");
  if (arguments.positional.empty() || input.empty() || output.empty()) {
    return absl::InvalidArgumentError("give a CONFIG, --input and --output; see --help");
  }
  std::vector<std::string> words = arguments.positional;
  words.push_back("data.eval=" + input);
  ASSIGN_OR_RETURN(const Config config, ConfigOf(words, Purpose::kPredict));
  ASSIGN_OR_RETURN(const std::string path, CheckOutput(output, arguments, config));
  return Score(arguments, std::move(words), config, "predict", path);
}

}  // namespace

Command EvalCommand() { return {"shoal eval", kEvalUsage, WithLaunchFlags({"model"}), Evaluate}; }

Command PredictCommand() {
  return {"shoal predict", kPredictUsage, WithLaunchFlags({"input", "model", "output"}), Predict};
}

}  // namespace shoal
