#include "ps/server.h"

#include <xxhash.h>

#include <algorithm>
#include <memory>
#include <thread>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/monitor/process_metrics.h"
#include "common/base/monitor/trace.h"
#include "common/base/mutex.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "common/config/policy.h"
#include "common/protocol/transport/network.h"
#include "common/protocol/transport/node_loop.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/disk_archive.h"
#include "ps/coordinator/coordinator.h"
#include "ps/run/console.h"
#include "ps/run/run_directory.h"
#include "ps/run/run_recorder.h"
#include "ps/run/scoring_recorder.h"
#include "ps/serving/shard_server.h"
#include "ps/shard/host_store.h"

namespace shoal::ps {
namespace {

absl::StatusOr<std::unique_ptr<ShardServer>> OpenShard(const Address& coordinator,
                                                       const ServerOptions& options) {
  Hello hello = MakeHello(Role::kServer, options.labels);
  hello.adds_shard = options.adds_shard;
  return ShardServer::Open(coordinator.ToString(), std::move(hello), options.join_timeout,
                           HostStoreFactory(options.threads), options.threads);
}

// The shard's thread may not use the console, so its notes wait here.
class NoteQueue {
 public:
  void Add(std::string_view note) {
    const MutexLock lock(mutex_);
    notes_.emplace_back(note);
  }

  std::vector<std::string> Take() {
    const MutexLock lock(mutex_);
    return std::exchange(notes_, {});
  }

 private:
  Mutex mutex_;
  std::vector<std::string> notes_ ABSL_GUARDED_BY(mutex_);
};

// Repeats `attempt`, which returns a StatusOr, for as long as it lacks disk space or descriptors.
template <typename Attempt>
auto WaitForRoom(const Config& config, const Attempt& attempt) -> decltype(attempt()) {
  constexpr absl::Duration kPause = absl::Milliseconds(250);
  const double timeout_s = config.cluster.wait_timeout_s;
  for (absl::Duration waited;; waited += kPause) {
    auto result = attempt();
    if (!absl::IsResourceExhausted(result.status()) || waited >= absl::Seconds(timeout_s)) {
      return result;
    }
    if (waited % absl::Minutes(1) == absl::ZeroDuration()) {
      Log(absl::StrCat(result.status().message(), "; waiting for room, for up to ", timeout_s,
                       " s (cluster.wait_timeout_s)"));
    }
    if (StopSignal() != 0) return absl::CancelledError("stopped before any new step");
    absl::SleepFor(kPause);
  }
}

// Replaces the outcome of a job that was interrupted because its folder had left output_dir.
absl::Status OutcomeWithoutFolder(const RunDirectory& directory, const absl::Status& outcome) {
  ASSIGN_OR_RETURN(const std::string moved, directory.Locate());
  if (outcome.ok()) return outcome;
  return absl::AbortedError(absl::StrCat("the run's folder was moved to ", moved,
                                         " while the job ran, and that is its output_dir now; ",
                                         outcome.message()));
}

CoordinatorOptions OptionsFor(const RunDirectory& directory, Terms terms, PeerId first_server,
                              const ServerOptions& options, bool key_is_new) {
  // The members of a coordinator that died are still waiting, and have this config and key.
  const bool takes_over =
      terms.job != 0 && !key_is_new && directory.earlier_state() == JobState::kRunning;
  if (!takes_over) terms.job = RandomId();
  return {.version = std::string(kVersion),
          .first_server = first_server,
          .terms = terms,
          .takes_over = takes_over,
          .earlier_manifest = directory.earlier_manifest(),
          .allowed_changes = options.allowed_changes,
          .was_finished = directory.IsDone(),
          .earlier_ending = directory.earlier_ending()};
}

uint64_t ConfigHash(const Config& config) {
  const std::string yaml = ConfigYaml(config);
  return XXH3_64bits(yaml.data(), yaml.size());
}

absl::Status Coordinate(const Config& config, const ServerOptions& options) {
  ASSIGN_OR_RETURN(const FirstServerAddresses addresses,
                   FirstServerAddresses::Choose(config, options.addresses));
  ASSIGN_OR_RETURN(const Protection protection,
                   Protection::Choose(config, options.key, addresses.on_loopback()));
  ASSIGN_OR_RETURN(const std::unique_ptr<Network> network,
                   Network::Create(kCoordinator, options.threads));
  network->SetKey(protection.key);
  ASSIGN_OR_RETURN(const Address bound, network->Listen(addresses.coordinator));
  const auto claim = [&] { return RunDirectory::Claim(config, options.allowed_changes); };
  ASSIGN_OR_RETURN(const RunDirectory directory, WaitForRoom(config, claim));
  const auto open_log = [&] { return LineFile::Open(directory.Path("logs/server-0.log")); };
  ASSIGN_OR_RETURN(LineFile log, WaitForRoom(config, open_log));
  Console console(std::move(log));
  if (directory.IsDone() && (options.idle_when_done || CheckpointSteps(directory.path()).empty())) {
    console.Print(
        "the job in output_dir is done already, so nothing was trained; to start anew, choose "
        "another output_dir or delete this one");
    return absl::OkStatus();
  }
  const auto save_key = [&]() -> absl::StatusOr<std::monostate> {
    RETURN_IF_ERROR(protection.Save(directory.path()));
    return std::monostate();
  };
  RETURN_IF_ERROR(WaitForRoom(config, save_key).status());
  const std::string address = Address{addresses.advertised_coordinator_host, bound.port}.ToString();
  const std::string& interface = config.cluster.interface;
  console.Print(absl::StrCat("Coordinator: listening on ", address,
                             bound.IsLoopback()   ? " (this machine only)"
                             : bound.IsWildcard() ? " (and every interface)"
                                                  : "",
                             interface.empty() ? "" : "; servers use the interface ", interface));
  console.Print("Security: " + protection.Describe(directory.path(), addresses.on_loopback()));

  StartTrace(config.output_dir, {config.trace.first_step, config.trace.steps}, "server");

  // The shard has its own thread and port, so that no update or transfer delays a heartbeat.
  ASSIGN_OR_RETURN(
      std::unique_ptr<ShardServer> shard,
      OpenShard(bound.IsWildcard() ? Address{"127.0.0.1", bound.port} : bound, options));
  auto print = [&console](std::string_view note) { console.Print(note); };
  RunRecorder* run_recorder = nullptr;  // Set before any checkpoint is begun.
  DiskArchive archive({.locate = directory.Locator(),
                       .runs = directory.runs(),
                       .config_hash = ConfigHash(config),
                       .warn = print,
                       .name_best = [&run_recorder](int64_t step) {
                         return run_recorder != nullptr ? run_recorder->NameBest(step)
                                                        : std::nullopt;
                       }});
  ASSIGN_OR_RETURN(const Terms terms, WaitForRoom(config, [&] { return archive.LoadTerms(); }));
  CoordinatorOptions coordinating =
      OptionsFor(directory, terms, shard->node().id(), options, protection.key_is_new);
  const uint64_t job = coordinating.terms.job;
  coordinating.advertised_host = addresses.advertised_coordinator_host;
  coordinating.access = {protection.security,
                         protection.security == Security::kToken ? protection.key->Token(job) : "",
                         bound.host, MachineName()};
  network->SetAccess(coordinating.access);
  shard->network().SetKey(protection.key);
  RETURN_IF_ERROR(shard->Listen({{addresses.shard_host}, addresses.advertised_shard_host},
                                coordinating.access));

  const ClusterFile cluster{.address = address,
                            .job = job,
                            .other_addresses = addresses.Others(bound.port),
                            .key_file = protection.key_file};
  std::unique_ptr<FolderRecorder> recorder;
  if (config.purpose == Purpose::kTrain) {
    auto of_training = std::make_unique<RunRecorder>(directory, console, cluster);
    run_recorder = of_training.get();
    recorder = std::move(of_training);
  } else {
    recorder = std::make_unique<ScoringRecorder>(directory, console, cluster, options.result_path);
  }
  Config job_config = directory.config();
  coordinating.shares_memory =
      BeginsInSharedMemory(config.cluster, addresses.on_loopback(), options.supervised);
  // Only fp32 goes through shared memory. A resumed run has its earlier wire already.
  if (coordinating.shares_memory && !job_config.cluster.wire) {
    job_config.cluster.wire = WireFormat::kFp32;
  }
  Coordinator coordinator(std::move(job_config), coordinating, *recorder, archive);

  NoteQueue shard_notes;
  const std::jthread shard_thread(
      [shard = std::move(shard), &shard_notes](const std::stop_token& stop) {
        // The shard's outcome reaches the coordinator as a message.
        shard
            ->Run({.log_network = [&](std::string_view note) { shard_notes.Add(note); },
                   .poll =
                       [&] {
                         if (stop.stop_requested()) shard->node().Leave(absl::OkStatus());
                       }})
            .IgnoreError();
      });
  bool has_its_folder = true;
  const auto check_folder = [&] {
    if (!directory.lock().IsHeld()) console.CloseLog();
    has_its_folder = has_its_folder && directory.lock().IsHeld() && directory.lock().IsInPlace();
  };
  NodeLoop loop(coordinator, *network, {print, print, [&] {
                                          check_folder();
                                          if (StopSignal() != 0 || !has_its_folder) {
                                            coordinator.Interrupt();
                                          }
                                          std::ranges::for_each(shard_notes.Take(), print);
                                          recorder->CatchUp();
                                          console.Flush();
                                        }});
  absl::Status outcome = loop.Run();
  check_folder();
  if (!has_its_folder) {
    recorder->OnEnd(outcome);
    return OutcomeWithoutFolder(directory, outcome);
  }
  if (const absl::Status traced =
          PublishTrace(config.output_dir, {config.trace.first_step, config.trace.steps});
      !traced.ok()) {
    console.Print(absl::StrCat("WARNING: no trace: ", traced.message()));
  } else if (config.trace.steps > 0) {
    console.Print(absl::StrCat("the trace is in ", config.output_dir, "/trace.json"));
  }
  recorder->OnEnd(outcome);
  return outcome;
}

// How far a joining server's part in the job went.
struct Service {
  bool was_member = false;    // The coordinator has answered.
  bool was_released = false;  // The job goes on without this server.
};

absl::Status Serve(const JoinTarget& target, const ServerOptions& options, Service& service) {
  ASSIGN_OR_RETURN(const std::optional<Address> coordinator, target.Await(options.join_timeout));
  if (!coordinator) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::unique_ptr<ShardServer> shard, OpenShard(*coordinator, options));
  NodeLoop::Hooks hooks = shard->JoiningHooks(target, options.addresses);
  hooks.poll = [&, also = std::move(hooks.poll)] {
    also();
    if (const Shard* copy = shard->node().copy(0); copy != nullptr && copy->version() >= 0) {
      SetProcessMetric(ProcessMetric::kStep, static_cast<double>(copy->version()));
    }
  };
  absl::Status outcome = shard->Run(std::move(hooks));
  const std::optional<Stop>& stop = shard->node().stop();
  service = {shard->node().config().has_value(), stop && stop->released};
  return outcome;
}

}  // namespace

absl::Status RunFirstServer(const Config& config, const ServerOptions& options) {
  RETURN_IF_ERROR(Coordinate(config, options));
  if (options.idle_when_done) IdleUntilSignal([] { return false; });
  return absl::OkStatus();
}

absl::Status RunJoiningServer(const JoinTarget& target, const ServerOptions& options,
                              const ExitPolicy& exit_policy) {
  Service service;
  absl::Status outcome = Serve(target, options, service);
  if (!service.was_released) return exit_policy.Proceed(std::move(outcome), service.was_member);
  // A released server that started again would undo the shrinking.
  if (options.idle_when_done && StopSignal() == 0) IdleUntilSignal([] { return false; });
  return outcome;
}

}  // namespace shoal::ps
