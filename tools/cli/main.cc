// shoal

#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/process/address.h"
#include "common/base/process/child.h"
#include "common/base/process/process.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/job_commands.h"

namespace shoal::cli {
namespace {

// Returns the --metrics flag for a free port at the address by which this machine reaches `host`,
// or on loopback if it has no route there.
std::string MetricsFlagToward(const std::string& host) {
  constexpr int kAnyPort = 9;  // Only the route is looked up.
  const absl::StatusOr<std::string> own = LocalHostToward({host, kAnyPort});
  if (!own.ok()) Log(absl::StrCat("--metrics: ", own.status().message(), "; serving on loopback"));
  return "--metrics=" + Address{own.value_or("127.0.0.1")}.ToString();
}

// Replaces this process with `program`, which stands beside it.
absl::Status Forward(const std::string& program, const Arguments& arguments) {
  std::vector<std::string> words = arguments.positional;
  if (!words.empty() && words[0].starts_with(kMetricsToward)) {
    words[0] = MetricsFlagToward(words[0].substr(kMetricsToward.size()));
  }
  words.insert(words.begin(), ProgramPath(program));
  return Execute(words);
}

Command ShoalCommand() {
  return {
      .name = "shoal",
      .usage = "COMMAND ...",
      .footer = "To begin: shoal train CONFIG [KEY=VALUE ...]. `shoal COMMAND --help` tells more.",
      .subcommands = {TrainCommand(),
                      RunScriptCommand(),
                      EvalCommand(),
                      PredictCommand(),
                      PrepareCommand(),
                      FetchCommand(),
                      StatusCommand(),
                      StopCommand(),
                      ScaleCommand(),
                      ExportCommand(),
                      BenchCommand(),
                      DoctorCommand(),
                      KeygenCommand(),
                      {.name = "shoal server",
                       .summary = "run one server (shoal-server)",
                       .forwards = true,
                       .run = std::bind_front(Forward, "shoal-server")},
                      {.name = "shoal worker",
                       .summary = "run one worker (shoal-worker)",
                       .forwards = true,
                       .run = std::bind_front(Forward, "shoal-worker")}}};
}

}  // namespace
}  // namespace shoal::cli

int main(int argc, char** argv) {
  shoal::InitProcess();
  // The workers inherit this setting, and their OpenMP reads it as they load. By default its idle
  // threads spin for milliseconds, on the very cores that the servers then need.
  setenv("GOMP_SPINCOUNT", "3000", /*replace=*/0);
  return shoal::RunCommand(shoal::cli::ShoalCommand(), argc, argv);
}
