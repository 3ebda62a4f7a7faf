// shoal eval and shoal predict: jobs with no steps, each in a folder of its own within output_dir.

#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/config_file/config_file.h"
#include "common/files.h"
#include "common/process/process.h"
#include "common/status_macros.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/run/run_directory.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEvalUsage = R"(Usage: shoal eval CONFIG [KEY=VALUE ...]

Scores a trained model on data.eval, or on the part that data.eval_fraction holds out, over all the
job's workers, and writes output_dir/eval.json.

  --model DIR          the model (default: output_dir/model, else model.pretrained)
  --listen, --advertise, --key-file, --metrics   as for shoal train
)";

constexpr std::string_view kPredictUsage =
    R"(Usage: shoal predict CONFIG --input FILE --output FILE.jsonl [KEY=VALUE ...]

Runs a trained model over all the job's workers, and writes one line of JSON for each row of the
input, in its order. The input is read as the job's data is, and needs no labels.

  --model DIR          the model (default: output_dir/model, else model.pretrained)
  --listen, --advertise, --key-file, --metrics   as for shoal train
)";

// Other settings than the run's would hold out rows that its model was trained on.
absl::Status CheckSameHoldout(const Config& config) {
  if (!config.data.eval_fraction) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::optional<Index> run, EarlierJob(config.output_dir));
  if (!run) return absl::OkStatus();
  for (const auto& [key, before, after] : ResultDifferences(run->config, config)) {
    const bool packs = config.task == TaskKind::kPretraining &&
                       (key == "data.max_length" || key == "data.next_sentence");
    if (!packs && key != "seed" && key != "data.train" && key != "data.eval_fraction") continue;
    return absl::InvalidArgumentError(absl::StrCat(config.Place(key), " is ", after, ", but was ",
                                                   before, " in training, so other rows would ",
                                                   "be held out; give ", config.output_dir,
                                                   "/config.yaml as the CONFIG"));
  }
  return absl::OkStatus();
}

// The overrides that select the model.
absl::StatusOr<std::vector<std::string>> ChooseModel(const Arguments& arguments,
                                                     const Config& config) {
  const std::string exported = config.output_dir + "/model";
  const std::string model =
      arguments.Flag("model").value_or(PathExists(exported + "/config.json") ? exported : "");
  if (model.empty()) {
    const std::string absent =
        absl::StrCat("there is no model in ", exported,
                     CheckpointSteps(config.output_dir).empty()
                         ? ""
                         : " (its run is not done; shoal export makes one from a checkpoint)");
    if (config.model.pretrained.empty()) {
      return absl::InvalidArgumentError(absent + ", and model.pretrained is not set; give --model");
    }
    Log(absent + ", so this is model.pretrained as it is");
    return std::vector<std::string>();
  }
  if (model == exported) RETURN_IF_ERROR(CheckSameHoldout(config));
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
  ASSIGN_OR_RETURN(const std::vector<std::string> model, ChooseModel(arguments, config));
  words.insert(words.end(), model.begin(), model.end());
  words.push_back(absl::StrCat("output_dir=", config.output_dir, "/", name));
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
  const std::string& config_path = arguments.positional.front();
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
