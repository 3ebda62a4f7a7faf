#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "ps/run/prediction_table.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/launch.h"
#include "tools/cli/scoring_job.h"
#include "worker/io/files/data_files.h"

namespace shoal::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUsage = R"(CONFIG|RUN_DIR --input FILE --output FILE [KEY=VALUE ...]

Runs a trained model over all the job's workers, and writes a prediction for each row of the input,
in its order. The input is read as the job's data is, and needs no labels.

An output that ends in .csv or .tsv is a table, whose column `row` counts the input's rows from 1.
Any other gets a line of JSON for each row. data.id=COLUMN copies a column of the input into both.)";

// Whether `output` is the file `used`, one that it matches as a glob, or lies in it as a folder.
bool IsPartOf(const fs::path& output, const std::string& used) {
  std::error_code error;
  const auto is_output = [&](const std::string& file) {
    return fs::equivalent(output, file, error);
  };
  return is_output(used) || fs::equivalent(output.parent_path(), used, error) ||
         std::ranges::any_of(ListDataFiles(used, "").value_or(std::vector<std::string>()),
                             is_output);
}

// Whether writing `output` would destroy, or add to, something that the job reads or has written.
bool IsOwnFile(const fs::path& output, const std::string& config_path, const Config& config) {
  for (const std::string& used : {config_path, config.data.train, config.data.eval,
                                  config.data.labels_file, config.model.vocab}) {
    if (IsPartOf(output, used)) return true;
  }
  std::error_code error;
  const bool in_run =
      output.string().starts_with(fs::weakly_canonical(config.output_dir, error).string() + "/");
  const bool may_be_predictions = output.extension() == ".jsonl"
                                      ? output.stem() != "metrics" && output.stem() != "evaluations"
                                      : ps::TableDelimiterOf(output.native()).has_value();
  return in_run && PathExists(output) && !may_be_predictions;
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
  Config written = ConfigOf(arguments.positional, Purpose::kPredict).value_or(config);
  written.output_dir = RunToScore(arguments.positional, config);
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
