#include "ps/server.h"

#include <xxhash.h>

#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/config_file/config_file.h"
#include "common/process/process.h"
#include "common/status_macros.h"
#include "common/trace/trace.h"
#include "common/transport/network.h"
#include "common/transport/node_loop.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/disk_archive.h"
#include "ps/coordinator/coordinator.h"
#include "ps/run/console.h"
#include "ps/run/run_directory.h"
#include "ps/run/run_recorder.h"
#include "ps/run/scoring_recorder.h"
#include "ps/shard/shard_node.h"

namespace shoal {
namespace {

constexpr std::string_view kLoopback = "127.0.0.1";

Address Advertised(Address bound, const ServerOptions& options) {
  if (!options.advertise.empty()) return {options.advertise, bound.port};
  if (bound.IsWildcard()) bound.host = HostName();
  return bound;
}

// A shard's node and its sockets.
struct ShardServer {
  static absl::StatusOr<ShardServer> Open(const Address& listen, const Address& coordinator,
                                          const ServerOptions& options) {
    const PeerId id = RandomId();
    ASSIGN_OR_RETURN(std::unique_ptr<Network> network, Network::Create(id));
    ASSIGN_OR_RETURN(const Address bound, network->Listen(listen));
    auto node = std::make_unique<ShardNode>(
        id, MakeHello(Role::kServer, Advertised(bound, options).ToString()), options.join_timeout,
        options.threads);
    node->SetCoordinator(coordinator.ToString());
    return ShardServer{std::move(network), std::move(node)};
  }

  absl::Status Run(NodeLoop::Hooks hooks) const {
    hooks.received = [this] {
      if (node->config()) StartTrace(*node->config(), "server");
    };
    return NodeLoop(*node, *network, std::move(hooks)).Run();
  }

  std::unique_ptr<Network> network;
  std::unique_ptr<ShardNode> node;
};

Coordinator::Options CoordinatorOptions(const RunDirectory& directory, const DiskArchive& archive,
                                        PeerId first_server, const ServerOptions& options) {
  Terms terms = archive.LoadTerms();
  // The members of a coordinator that died are still waiting, and have this config.
  const bool takes_over = terms.job != 0 && directory.earlier_state() == JobState::kRunning;
  if (!takes_over) terms.job = RandomId();
  return {
      std::string(kVersion),   first_server,      terms, takes_over, directory.earlier_manifest(),
      options.allowed_changes, directory.IsDone()};
}

uint64_t ConfigHash(const Config& config) {
  const std::string yaml = ConfigYaml(config);
  return XXH3_64bits(yaml.data(), yaml.size());
}

}  // namespace

absl::Status RunFirstServer(const Config& config, const ServerOptions& options) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Network> network, Network::Create(kCoordinator));
  ASSIGN_OR_RETURN(const Address bound,
                   network->Listen(options.listen.value_or(Address{std::string(kLoopback)})));
  ASSIGN_OR_RETURN(const RunDirectory directory,
                   RunDirectory::Claim(config, options.allowed_changes));
  ASSIGN_OR_RETURN(LineFile log, LineFile::Open(directory.Path("logs/server-0.log")));
  Console console(std::move(log));
  if (directory.IsDone() && CheckpointSteps(directory.path()).empty()) {
    console.Say("the job in output_dir is done already");
    return absl::OkStatus();
  }
  const std::string address = Advertised(bound, options).ToString();
  console.Say(absl::StrCat("Coordinator: listening on ", address,
                           bound.IsLoopback()
                               ? " (this machine only)"
                               : "; anyone who can reach it can join and read the job",
                           "; no encryption"));

  StartTrace(config, "server");

  // The shard has its own thread and port, so that no update or transfer delays a heartbeat.
  const Address self = bound.IsWildcard() ? Address{std::string(kLoopback), bound.port} : bound;
  ASSIGN_OR_RETURN(ShardServer shard, ShardServer::Open({bound.host}, self, options));
  auto say = [&console](std::string_view note) { console.Say(note); };
  DiskArchive archive(directory.path(), ConfigHash(config), say);
  const Coordinator::Options coordinating =
      CoordinatorOptions(directory, archive, shard.node->id(), options);
  const uint64_t job = coordinating.terms.job;
  std::unique_ptr<FolderRecorder> recorder;
  if (config.purpose == Purpose::kTrain) {
    recorder = std::make_unique<RunRecorder>(directory, console, address, job);
  } else {
    recorder =
        std::make_unique<ScoringRecorder>(directory, console, address, job, options.result_path);
  }
  Coordinator coordinator(directory.config(), coordinating, *recorder, archive);

  const std::jthread shard_thread([shard = std::move(shard)](const std::stop_token& stop) {
    // Its outcome reaches the coordinator as a message.
    shard
        .Run({.poll =
                  [&] {
                    if (stop.stop_requested()) shard.node->Leave(absl::OkStatus());
                  }})
        .IgnoreError();
  });
  NodeLoop loop(coordinator, *network, {say, [&] {
                                          if (StopSignal() != 0) coordinator.Interrupt();
                                          console.Flush();
                                        }});
  absl::Status outcome = loop.Run();
  if (const absl::Status traced = PublishTrace(config); !traced.ok()) {
    console.Say(absl::StrCat("WARNING: no trace: ", traced.message()));
  } else if (config.trace.steps > 0) {
    console.Say(absl::StrCat("the trace is in ", config.output_dir, "/trace.json"));
  }
  recorder->OnEnd(outcome);
  return outcome;
}

absl::Status RunJoiningServer(const JoinTarget& target, const ServerOptions& options) {
  ASSIGN_OR_RETURN(const std::optional<Address> coordinator, target.Await(options.join_timeout));
  if (!coordinator) return absl::OkStatus();
  Address listen = options.listen.value_or(Address());
  if (!options.listen) {
    ASSIGN_OR_RETURN(listen.host, LocalHostToward(*coordinator));
  }
  ASSIGN_OR_RETURN(const ShardServer shard, ShardServer::Open(listen, *coordinator, options));
  return shard.Run(target.HooksFor(*shard.node));
}

}  // namespace shoal
