#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/base/json_depth.h"
#include "common/base/shown_size.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/protocol/transport/join_target.h"
#include "ps/checkpoint/checkpoint.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/status_client.h"

namespace shoal::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kUsage = R"(RUN_DIR|HOST:PORT [--json]

Shows a job's step, rate and time left, its shards, each table, server and worker, and who is
being waited for.)";

constexpr absl::Duration kAnswerTimeout = absl::Seconds(5);

// Makes the status of a job that has ended from its files.
Json StatusOfEndedJob(const std::string& run_dir, JobState state) {
  std::ifstream metrics(run_dir + "/metrics.jsonl");
  std::string last;
  for (std::string line; std::getline(metrics, line);) last = std::move(line);
  const Json line = ParseOrderedJson(last);
  const std::vector<int64_t> checkpoints = ps::CheckpointSteps(run_dir);
  const int64_t saved = checkpoints.empty() ? 0 : checkpoints[0];
  return {{"state", JobStateName(state)},
          {"step", std::max(saved, line.is_object() ? line.value("step", saved) : saved)},
          {"checkpoint_step", saved},
          {"awaited", Json::array()},
          {"tables", Json::array()},
          {"servers", Json::array()},
          {"workers", Json::array()}};
}

absl::StatusOr<Json> AskForStatus(const std::string& name, const std::string& key_file) {
  ASSIGN_OR_RETURN(const JoinTarget target, JoinTarget::Parse(name, key_file));
  ASSIGN_OR_RETURN(StatusClient client, StatusClient::Create());
  for (const absl::Time began = absl::Now();;) {
    const JoinTarget::Location location = target.Locate();
    if (location.addresses.empty()) {
      if (location.state) return StatusOfEndedJob(name, *location.state);
      return absl::InvalidArgumentError(name + " is not a run's folder: it has no cluster.json");
    }
    RETURN_IF_ERROR(location.key.status());
    if (const auto answer = client.Ask(location, absl::Milliseconds(250))) {
      Json status = ParseOrderedJson(*answer);
      if (status.is_object()) return status;
      return absl::DataLossError("the job's status is not a JSON object");
    }
    if (!target.knows_key()) RETURN_IF_ERROR(client.Refusal());
    const absl::Duration timeout =
        kAnswerTimeout + kTimePerAddress * (std::ssize(location.addresses) - 1);
    if (absl::Now() - began > timeout) {
      return absl::DeadlineExceededError(absl::StrCat(
          "no answer from the job's coordinator at ", location.addresses.front().ToString(),
          " for ", absl::ToInt64Seconds(timeout),
          " s; it has died, is frozen, or is out of reach"));
    }
  }
}

std::string Name(std::string_view role, const Json& entry) {
  const double silence = entry.at("silent_seconds");
  return absl::StrCat(role, " ", entry.at("pid").dump(), " on ",
                      entry.at("host").get<std::string>(), ": ",
                      silence > 1 ? absl::StrFormat("silent for %.0f s; ", silence) : "");
}

std::string WorkerLine(const Json& worker) {
  if (worker.at("hardware").is_null()) {
    return Name("worker", worker) + "reading the model and the data";
  }
  const Json& lease = worker.at("lease");
  const Json shard = worker.value("shard", Json());
  return absl::StrFormat(
      "%s%s%s; %.1f samples/s; %s", Name("worker", worker),
      worker.at("hardware").get<std::string>(),
      shard.is_null() ? "" : absl::StrCat("; shard ", shard.dump(), " in GPU memory"),
      worker.at("samples_per_second").get<double>(),
      lease.is_null() ? "idle"
                      : absl::StrFormat("%s, step %d, %s", lease.at("kind").get<std::string>(),
                                        lease.at("step").get<int64_t>(),
                                        Counted(lease.at("end").get<int64_t>() -
                                                    lease.at("begin").get<int64_t>(),
                                                "sample")));
}

std::string UsageText(const Json& usage) {
  const int64_t candidates = usage.at("candidates");
  return absl::StrCat(Counted(usage.at("rows"), "row"),
                      candidates > 0 ? " and " + Counted(candidates, "candidate") : "", " in ",
                      ShownSize(usage.at("bytes")));
}

// `table_bytes` is what all servers' tables take together.
std::string ServerLine(const Json& server, double table_bytes) {
  const Json& shard = server.at("shard");
  std::string line = absl::StrCat(Name("server", server),
                                  shard.is_null() ? "standing by" : "shard " + shard.dump(),
                                  ", at ", server.at("address").get<std::string>());
  const Json usage = server.value("tables", Json());
  if (usage.is_null()) return line;
  absl::StrAppend(&line, "; ", UsageText(usage));
  if (table_bytes > 0) {
    absl::StrAppendFormat(&line, ", %.0f%% of the tables",
                          100 * usage.at("bytes").get<double>() / table_bytes);
  }
  return line;
}

std::string ShardsLine(const Json& status) {
  std::string line = absl::StrCat("shards: ", status.at("shards").dump(), " present, ",
                                  status.at("wanted_shards").dump(), " wanted",
                                  status.at("resizing").get<bool>() ? "; resizing" : "");
  if (const Json& refusal = status.at("scale_refusal"); !refusal.is_null()) {
    absl::StrAppend(&line, "; could not go to ", refusal.at("servers").dump(), ": ",
                    refusal.at("cause").get<std::string>());
  }
  return line;
}

std::vector<std::string> Lines(const Json& status) {
  const std::string phase = status.value("phase", status.at("state").get<std::string>());
  std::string headline = absl::StrCat(status.value("paused", false) ? "paused" : phase, ": step ",
                                      status.at("step").dump());
  if (const Json total = status.value("total_steps", Json()); !total.is_null()) {
    headline += "/" + total.dump();
  }
  if (const Json rate = status.value("samples_per_second", Json()); !rate.is_null()) {
    absl::StrAppendFormat(&headline, ", %.1f samples/s, %s left", rate.get<double>(),
                          Clock(status.at("seconds_left")));
  }
  const int64_t checkpoint = status.at("checkpoint_step");
  std::vector<std::string> lines = {absl::StrCat(
      headline,
      checkpoint > 0 ? absl::StrCat("; the last checkpoint is of step ", checkpoint) : "")};
  if (const std::vector<std::string> awaited = status.at("awaited"); !awaited.empty()) {
    lines.push_back("waiting for " + absl::StrJoin(awaited, ", "));
  }
  if (const Json activity = status.value("activity", Json()); !activity.is_null()) {
    lines.push_back(activity);
  }
  double table_bytes = 0;
  for (const Json& table : status.value("tables", Json::array())) {
    lines.push_back(
        absl::StrCat("table ", table.at("name").get<std::string>(), ": ", UsageText(table)));
    table_bytes += table.at("bytes").get<double>();
  }
  if (status.contains("wanted_shards")) lines.push_back(ShardsLine(status));
  for (const Json& server : status.at("servers")) lines.push_back(ServerLine(server, table_bytes));
  for (const Json& worker : status.at("workers")) lines.push_back(WorkerLine(worker));
  return lines;
}

absl::Status Run(const Arguments& arguments) {
  try {
    ASSIGN_OR_RETURN(const Json status,
                     AskForStatus(arguments.positional[0], KeyFileFlag(arguments)));
    if (arguments.Flag("json")) {
      std::cout << status.dump(2) << "\n";
    } else {
      for (const std::string& line : Lines(status)) std::cout << Printable(line) << "\n";
    }
  } catch (const Json::exception& error) {
    return absl::DataLossError(absl::StrCat("cannot read the job's status: ", error.what()));
  }
  return absl::OkStatus();
}

}  // namespace

Command StatusCommand() {
  return {.name = "shoal status",
          .summary = "show the step, rate, time left, each process, and who is awaited",
          .usage = kUsage,
          .operand = "RUN_DIR or HOST:PORT",
          .flags = {{"json", "", "one JSON object instead of text"}, kKeyFileFlag},
          .run = Run};
}

}  // namespace shoal::cli
