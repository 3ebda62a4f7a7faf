#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/launch.h"
#include "tools/cli/scoring_job.h"

namespace shoal::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUsage = R"(CONFIG --input FILE --output FILE.jsonl [KEY=VALUE ...]

Runs a trained model over all the job's workers, and writes one line of JSON for each row of the
input, in its order. The input is read as the job's data is, and needs no labels.)";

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

// Returns the path of `output`, after checking that it can be written and may be replaced.
absl::StatusOr<std::string> CheckOutput(const std::string& output, const Arguments& arguments,
                                        const Config& config) {
  std::error_code error;
  const fs::path path = fs::weakly_canonical(fs::absolute(output, error), error);
  if (!path.has_filename() || (PathExists(output) && !fs::is_regular_file(output, error))) {
    return absl::InvalidArgumentError("--output: " + output + " is not a regular file");
  }
  // Without the override for --input, the config names its own evaluation data in place of the
  // input.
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
  if (input.empty() || output.empty()) {
    return absl::InvalidArgumentError("--input and --output must name files");
  }
  std::vector<std::string> words = arguments.positional;
  words.push_back("data.eval=" + input);
  ASSIGN_OR_RETURN(const Config config, ConfigOf(words, Purpose::kPredict));
  ASSIGN_OR_RETURN(const std::string path, CheckOutput(output, arguments, config));
  return RunScoringJob(arguments, std::move(words), config, path);
}

}  // namespace

Command PredictCommand() {
  return {.name = "shoal predict",
          .summary = "write a trained model's prediction for each row of a file",
          .usage = kUsage,
          .operand = "CONFIG",
          .takes_more_words = true,
          .flags = WithLaunchFlags({{"input", "FILE", "the rows", /*required=*/true},
                                    {"output", "FILE", "the predictions", /*required=*/true},
                                    kModelFlag}),
          .run = Predict};
}

}  // namespace shoal::cli
