// shoal

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/installation.h"
#include "common/base/process/arguments.h"
#include "common/base/process/child.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/node_metrics.h"

namespace shoal {
namespace {

constexpr std::string_view kUsage = R"(Usage: shoal COMMAND ...

  shoal train CONFIG [KEY=VALUE ...]   start servers and workers, show progress, evaluate, export
  shoal train CONFIG -- python train.py   the same, for a PyTorch model of your own
  shoal eval CONFIG [KEY=VALUE ...]    score a trained model over all workers
  shoal predict CONFIG --input FILE --output FILE.jsonl   one line for each row, in order
  shoal prepare CONFIG [KEY=VALUE ...] download, tokenise and check, ahead of time
  shoal fetch NAME ...                 the data of shipped configs, into data/NAME
  shoal status RUN_DIR|HOST:PORT       step, rate, time left, each process, who is awaited
  shoal stop RUN_DIR|HOST:PORT [--finish]   checkpoint and stop, or evaluate and export as if done
  shoal scale RUN_DIR --workers N      grow or shrink the workers of a running `train`
  shoal export RUN_DIR --output DIR    a model from a checkpoint, also mid-run
  shoal bench CONFIG --sweep KEY=a,b,c rates, memory and step time at each value
  shoal doctor                         CPU, GPUs and libraries, and a check of the kernels
  shoal keygen FILE                    a job key, for processes that are started by hand
  shoal server ...                     run one server (shoal-server)
  shoal worker ...                     run one worker (shoal-worker)

`shoal COMMAND --help` tells more, and `shoal --version` gives the version.
)";

absl::Status NoSuchCommand(const Arguments& arguments) {
  return absl::InvalidArgumentError(absl::StrCat(
      arguments.positional.empty() ? "give a command"
                                   : "unknown command " + Quoted(arguments.positional[0]),
      "; see shoal --help"));
}

absl::Status Fetch(std::vector<std::string> words) {
  ASSIGN_OR_RETURN(const std::string python, FindProgram("python3"));
  words.insert(words.begin(), {python, "-B", InstalledPath("share/shoal/tools/fetcher/fetch.py")});
  return Execute(words);
}

int Main(int argc, char** argv) {
  // For the workers, whose OpenMP reads it as they load. By default its idle threads spin for
  // milliseconds, on the very cores that the servers then need.
  setenv("GOMP_SPINCOUNT", "3000", /*replace=*/0);
  const std::string name = argc > 1 ? argv[1] : "";
  for (const Command& command : {TrainCommand(), EvalCommand(), PredictCommand(), PrepareCommand(),
                                 StatusCommand(), StopCommand(), ScaleCommand(), ExportCommand(),
                                 BenchCommand(), DoctorCommand(), KeygenCommand()}) {
    if (command.name == "shoal " + name) return RunCommand(command, argc - 1, argv + 1);
  }
  if (name == "fetch") return Conclude(Fetch({argv + 2, argv + argc}));
  if (name == "server" || name == "worker") {
    std::vector<std::string> command(argv + 1, argv + argc);
    command[0] = ProgramPath("shoal-" + name);
    if (command.size() > 1 && command[1].starts_with(kMetricsToward)) {
      command[1] = MetricsFlagToward(command[1].substr(kMetricsToward.size()));
    }
    return Conclude(Execute(command));
  }
  return RunCommand({"shoal", kUsage, {}, NoSuchCommand}, std::min(argc, 2), argv);
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) {
  shoal::InitProcess();
  return shoal::Main(argc, argv);
}
