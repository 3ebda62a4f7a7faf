// shoal-server

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "common/base/command/command.h"
#include "common/base/files.h"
#include "common/base/monitor/metrics_server.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "common/protocol/transport/exit_policy.h"
#include "ps/resolved_config.h"
#include "ps/server.h"

namespace shoal {
namespace {

constexpr std::string_view kUsage =
    R"(CONFIG [KEY=VALUE ...] [--listen HOST:PORT]   the first server, which coordinates
       shoal-server --join HOST:PORT|RUN_DIR                      every other server

Holds a shard of a job's weights and updates it. Processes may start in any order.)";

constexpr int kStoppedOnRequest = 3;
constexpr int64_t kMaxResolvedConfigBytes = 64 << 20;

absl::StatusOr<ps::ServerOptions> ReadOptions(const Arguments& arguments) {
  ps::ServerOptions options{.key = {KeyFileFlag(arguments), arguments.Flag("make-key").has_value()},
                            .labels = {arguments.Flag("name").value_or("")},
                            .idle_when_done = arguments.Flag("idle-when-done").has_value(),
                            .adds_shard = arguments.Flag("add-shard").has_value()};
  if (const std::string host = arguments.Flag("advertise").value_or(""); !host.empty()) {
    const absl::StatusOr<Address> address =
        Address::Parse(host.starts_with('[') ? host + ":0" : Address{host}.ToString());
    if (!address.ok() || address->IsWildcard() || std::ranges::count(host, ':') == 1) {
      return absl::InvalidArgumentError(
          "--advertise: expected a host name or number, with no port");
    }
    options.addresses.advertise = address->host;
  }
  if (const auto listen = arguments.Flag("listen")) {
    const absl::StatusOr<Address> address = Address::Parse(*listen);
    if (!address.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("--listen: ", address.status().message()));
    }
    options.addresses.listen = *address;
  }
  for (const auto& [flag, key] : arguments.flags) {
    if (flag != "allow-change") continue;
    RETURN_IF_ERROR(CheckKeyName(key));
    options.allowed_changes.push_back(key);
  }
  if (arguments.Flag("evaluate") && arguments.Flag("predict")) {
    return absl::InvalidArgumentError("give at most one of --evaluate and --predict");
  }
  options.result_path = arguments.Flag("evaluate").value_or(arguments.Flag("predict").value_or(""));
  options.supervised = arguments.Flag("resolved").has_value();
  ASSIGN_OR_RETURN(options.threads, ThreadsFlag(arguments));
  ASSIGN_OR_RETURN(options.join_timeout, WaitFlag(arguments));
  return options;
}

absl::StatusOr<Config> ReadConfig(const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.positional;
  const Purpose purpose = arguments.Flag("evaluate")  ? Purpose::kEvaluate
                          : arguments.Flag("predict") ? Purpose::kPredict
                                                      : Purpose::kTrain;
  if (!arguments.Flag("resolved")) {
    return LoadConfig(words[0], {words.begin() + 1, words.end()}, purpose);
  }
  if (words.size() > 1) return absl::InvalidArgumentError("--resolved takes no KEY=VALUE");
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(words[0], kMaxResolvedConfigBytes));
  return ps::UnpackResolvedConfig(bytes, purpose);
}

absl::Status Run(const Arguments& arguments) {
  ASSIGN_OR_RETURN(ps::ServerOptions options, ReadOptions(arguments));
  const std::vector<std::string>& words = arguments.positional;
  const std::optional<std::string> join = arguments.Flag("join");
  if (join.has_value() != words.empty()) {
    return absl::InvalidArgumentError("give either a CONFIG or --join; see shoal-server --help");
  }
  if (join && options.key.make) {
    return absl::InvalidArgumentError("--make-key is for the first server, which has no --join");
  }
  if (!join && (arguments.Flag("follow") || options.adds_shard)) {
    return absl::InvalidArgumentError("--follow and --add-shard need --join");
  }
  CatchStopSignals();
  ASSIGN_OR_RETURN(options.labels.metrics, ServeMetricsIfAsked(arguments));
  if (join) {
    ASSIGN_OR_RETURN(const JoinTarget target, JoinTarget::Parse(*join, options.key.file));
    ASSIGN_OR_RETURN(const ExitPolicy exit_policy, ExitPolicy::FromFlags(arguments, target));
    return ps::RunJoiningServer(target, options, exit_policy);
  }
  ASSIGN_OR_RETURN(const Config config, ReadConfig(arguments));
  absl::Status outcome = ps::RunFirstServer(config, options);
  if (!absl::IsCancelled(outcome) || StopSignal() != 0) return outcome;

  // Only `shoal stop` cancels a job without a signal.
  Conclude(outcome);
  if (!options.idle_when_done) std::exit(kStoppedOnRequest);
  // A service manager that restarted this server after an exit would thereby resume the job.
  IdleUntilSignal([] { return false; });
  return absl::OkStatus();
}

Command ServerCommand() {
  return {
      .name = "shoal-server",
      .usage = kUsage,
      .takes_more_words = true,
      .flags = {{"join", "HOST:PORT|RUN_DIR", "the job's first server, or its folder"},
                {"add-shard", "",
                 "with --join: rather than stand by as a spare, make the job grow by one shard, "
                 "and on SIGTERM shrink again"},
                {"listen", "HOST:PORT",
                 "where to listen; port 0 picks a free one. Default: 127.0.0.1:0, or with --join, "
                 "this machine's address on the way to the coordinator"},
                kAdvertiseFlag,
                kKeyFileFlag,
                {"make-key", "",
                 "if no key is given, keep one in output_dir/job.key, as `shoal train` does"},
                kMetricsFlag,
                kNameFlag,
                {"follow", "", "with --join RUN_DIR: when the job stops, wait for it to resume"},
                {"idle-when-done", "",
                 "as --follow, and once the job is done wait for a signal rather than exit; the "
                 "first server also does so after `shoal stop`"},
                kAllowChangeFlag,
                {"evaluate", "FILE",
                 "rather than train, score model.pretrained on the evaluation data into FILE"},
                {"predict", "FILE",
                 "rather than train, write its predictions for data.eval to FILE"},
                {"resolved", "", "CONFIG is what `shoal train` hands to its first server"},
                {"threads", "N", "for sums and updates (default: all cores)"},
                {"wait", "SECONDS", "how long --join waits for the coordinator (default: 600)"}},
      .footer =
          "The first server's exit status: 0 done; 2 bad config or input; 1 failure at run time;\n"
          "3 stopped by `shoal stop`; 128 + N stopped by signal N.",
      .run = Run};
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) {
  shoal::InitProcess();
  return shoal::RunCommand(shoal::ServerCommand(), argc, argv);
}
