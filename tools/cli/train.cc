#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/launch.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kUsage = R"(CONFIG|RUN_DIR [KEY=VALUE ...] [-- COMMAND ...]

Starts the job's servers and workers, shows progress, evaluates, and exports the model to
output_dir/model. They run on this machine, or in a Slurm allocation on all its nodes. KEY=VALUE
overrides any key of the config, such as train.max_steps=20.
If output_dir holds a checkpoint of the job, it resumes. Ctrl-C stops with a checkpoint.

CONFIG is a file, or the name of a shipped config, such as quickstart. RUN_DIR, the output_dir of an
earlier run, stands for that run with all its settings. With model.type external, COMMAND, such as
`python train.py`, is started as each worker: one for each GPU, unless cluster.workers is set. A
script that has its own settings needs no CONFIG: see `shoal run --help`.)";

// Removes the script's command from the positional words, and returns it. There may be none after a
// `--`, which can also stand before the config or an override that begins with a dash.
std::vector<std::string> TakeScript(Arguments& arguments) {
  std::vector<std::string>& words = arguments.positional;
  const auto first = words.end() - static_cast<ptrdiff_t>(arguments.after_dashes);
  if (first == words.begin() || first == words.end() ||
      (absl::StrContains(*first, '=') && !PathExists(*first))) {
    return {};
  }
  std::vector<std::string> script(first, words.end());
  words.erase(first, words.end());
  return script;
}

absl::Status Train(Arguments arguments) {
  const std::vector<std::string> script = TakeScript(arguments);
  const std::vector<std::string>& words = arguments.positional;
  const auto is_stray = [](const std::string& word) { return !absl::StrContains(word, '='); };
  if (const auto stray = std::find_if(words.begin() + 1, words.end(), is_stray);
      stray != words.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("expected KEY=VALUE, not ", Quoted(*stray),
                     "; a script is started with: shoal train CONFIG -- python train.py"));
  }
  ASSIGN_OR_RETURN(Config config, ConfigOf(arguments.positional));
  return Launch(std::move(config), std::move(arguments), script);
}

}  // namespace

Command TrainCommand() {
  return {
      .name = "shoal train",
      .summary = "start servers and workers, show progress, evaluate and export; also for a script",
      .usage = kUsage,
      .operand = "CONFIG",
      .takes_more_words = true,
      .flags = WithLaunchFlags({kAllowChangeFlag, kRequeueFlag}),
      .footer = kTrainingExitStatuses,
      .run = Train};
}

}  // namespace shoal::cli
