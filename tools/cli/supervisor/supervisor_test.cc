#include "tools/cli/supervisor/supervisor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <random>
#include <utility>

namespace shoal::cli {
namespace {

using absl::Seconds;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr absl::Duration kTick = absl::Milliseconds(250);

Config MakeConfig(int servers, int workers, int replicas = 1) {
  Config config;
  config.cluster.servers = servers;
  config.cluster.workers = workers;
  config.cluster.replicas = replicas;
  config.cluster.worker_timeout_s = 2;
  config.cluster.server_timeout_s = 3;
  config.cluster.stuck_timeout_s = 4;
  config.cluster.reconnect_timeout_s = 10;
  config.cluster.wait_timeout_s = 40;
  return config;
}

// Stands in for the operating system and the coordinator, and checks every action that it is given.
class FakeJob {
 public:
  struct FakeProcess {
    ProcessSpec spec;
    bool running = true;
    bool leaving = false;
    std::optional<absl::Duration> frozen_at;
    std::vector<int> signals;
  };

  explicit FakeJob(Config config, bool scripts = false, bool has_owner = false)
      : config_(std::move(config)), supervisor_(config_, {scripts, SIGTERM, has_owner}) {}

  void Run(absl::Duration time) {
    for (const absl::Duration end = now_ + time; now_ < end && !done(); now_ += kTick) {
      events.now = now_;
      events.coordinator = News();
      const std::vector<Action> actions = supervisor_.Step(events);
      events = {.stop_signal = events.stop_signal,
                .stop_signal_count = events.stop_signal_count,
                .owner_has_left = events.owner_has_left};
      for (const Action& action : actions) std::visit([&](const auto& a) { Do(a); }, action);
    }
  }

  // The newest running process of that name, or -1.
  ProcessId Find(const std::string& name) const {
    for (auto id = static_cast<int>(processes.size()) - 1; id >= 0; --id) {
      if (processes[id].running && processes[id].spec.name() == name) return id;
    }
    return -1;
  }
  // A status above 128 stands for a signal.
  void End(ProcessId id, int status) {
    processes.at(id).running = false;
    events.exits[id] = {status, status > 128, absl::StrCat("ended with ", status)};
  }
  void End(const std::string& name, int status) { End(Find(name), status); }
  void Freeze(ProcessId id) {
    if (!processes.at(id).frozen_at) processes[id].frozen_at = now_;
  }
  void Interrupt() {
    events.stop_signal = SIGINT;
    ++events.stop_signal_count;
  }

  int Starts(const std::string& name) const {
    return std::ranges::count(processes, name, [](auto& process) { return process.spec.name(); });
  }
  int Running() const { return std::ranges::count(processes, true, &FakeProcess::running); }
  bool can_scale() const { return supervisor_.can_scale(); }
  bool done() const { return supervisor_.outcome().has_value(); }
  absl::StatusOr<int> outcome() const { return supervisor_.outcome().value(); }
  std::string failure() const { return outcome().status().ToString(); }

  Events events;
  // The servers that run are added to `servers` and `server_count`.
  JobReport report = {.anyone_joined = true};
  bool trains = true;
  bool gives_address = true;
  bool has_ended = false;
  bool obeys_signals = true;
  std::string unstartable;
  std::vector<FakeProcess> processes;
  std::vector<std::string> logs;
  std::vector<std::string> orphans_killed;

 private:
  CoordinatorNews News() {
    const ProcessId first = Find("server-0");
    if (first < 0) return {};
    CoordinatorNews news = {gives_address, processes[first].frozen_at.has_value(), has_ended};
    if (!gives_address || news.suspended) return news;
    news.answered = true;
    if (trains) ++report.step;
    news.report = report;
    for (const FakeProcess& process : processes) {
      const absl::Duration silence = now_ - process.frozen_at.value_or(now_);
      if (!process.running || silence > Seconds(config_.cluster.worker_timeout_s)) continue;
      if (process.spec.is_worker) {
        news.report->worker_silences[process.spec.name()] = silence;
        news.report->has_workers = true;
      } else {
        news.report->servers.insert(process.spec.name());
        ++news.report->server_count;
      }
    }
    return news;
  }

  void Do(const StartProcess& start) {
    EXPECT_EQ(start.id, std::ssize(processes));
    const ProcessId twin = Find(start.spec.name());
    EXPECT_TRUE(twin < 0 || processes[twin].leaving) << start.spec.name() << " runs twice";
    EXPECT_TRUE(events.stop_signal == 0 || start.spec.is_first_server());
    processes.push_back({start.spec, /*running=*/start.spec.name() != unstartable});
    if (processes.back().running) {
      events.pids[start.id] = 1000 + start.id;
    } else {
      events.exits[start.id].start_error = absl::UnavailableError("cannot run");
    }
  }
  void Do(const SendSignal& signal) {
    FakeProcess& process = processes.at(signal.id);
    if (!process.running) {
      EXPECT_TRUE(events.exits.contains(signal.id)) << "its end was known";
      return;
    }
    process.signals.push_back(signal.number);
    if (signal.number == SIGKILL) {
      EXPECT_TRUE(process.frozen_at) << process.spec.name() << " is healthy";
      End(signal.id, 128 + SIGKILL);
      return;
    }
    process.leaving = true;
    if (!obeys_signals || process.frozen_at) return;
    End(signal.id, process.spec.is_first_server() ? 128 + signal.number : 0);
    events.exits[signal.id].killed = false;
  }
  void Do(const KillAll& /*all*/) {
    for (FakeProcess& process : processes) process.running = false;
  }
  void Do(const KillOrphans& orphans) { orphans_killed.push_back(orphans.worker); }
  void Do(const DropScaleRequest& /*drop*/) {}
  void Do(const LogMessage& message) { logs.push_back(message.text); }

  Config config_;
  Supervisor supervisor_;
  absl::Duration now_;
};

TEST(Supervisor, MembersStartOnceThereIsAnAddressAndTheFirstServerEndsTheJob) {
  FakeJob job(MakeConfig(2, 3));
  job.gives_address = false;
  job.Run(Seconds(2));
  EXPECT_EQ(job.Running(), 1);
  EXPECT_FALSE(job.can_scale());
  job.gives_address = true;
  job.Run(Seconds(60));
  EXPECT_EQ(job.processes.size(), 5U);
  job.End("server-0", 3);
  job.Run(Seconds(2));
  EXPECT_EQ(job.outcome().value(), 3);
  EXPECT_EQ(job.Running(), 0);
}

TEST(Supervisor, AKilledWorkerRestartsAtOnceAFailedOneAfterAPauseAndOthersNever) {
  FakeJob job(MakeConfig(1, 4));
  job.Run(Seconds(1));
  job.End("worker-0", 128 + SIGKILL);
  job.End("worker-1", 1);
  job.End("worker-2", 2);
  job.End("worker-3", 0);
  job.Run(kTick);
  EXPECT_EQ(job.Running(), 2);
  job.Run(Seconds(30));
  EXPECT_EQ(job.Running(), 3);
  EXPECT_EQ(job.Starts("worker-1"), 2);
}

TEST(Supervisor, RestartsEndAfterEightWithoutProgress) {
  for (const bool trains : {true, false}) {
    FakeJob job(MakeConfig(1, 1));
    job.trains = trains;
    job.Run(Seconds(1));
    for (int i = 0; i < 20 && !job.done(); ++i) {
      job.End("worker-0", 1);
      job.Run(Seconds(2));
    }
    ASSERT_EQ(job.done(), !trains);
    if (trains) continue;
    EXPECT_EQ(job.Starts("worker-0"), 8);
    EXPECT_THAT(job.failure(),
                HasSubstr("no worker is left: worker 1008 ended with 1, like the 7"));
  }
}

TEST(Supervisor, AnOwnerIsTheFirstWorkerAndTheOthersFollowIt) {
  FakeJob job(MakeConfig(1, 3), /*scripts=*/true, /*has_owner=*/true);
  job.report.anyone_joined = false;
  job.Run(Seconds(5));
  EXPECT_EQ(job.Running(), 1);
  job.report.anyone_joined = true;
  job.Run(Seconds(1));
  EXPECT_EQ(job.Running(), 3);
  EXPECT_EQ(job.Starts("worker-0"), 0);
  job.events.scale_request = 0;
  job.Run(Seconds(1));
  EXPECT_EQ(job.Running(), 1);
  job.events.scale_request = 2;
  job.Run(Seconds(1));
  EXPECT_EQ(job.Starts("worker-1"), 2);
  job.End("worker-1", 2);
  job.Run(Seconds(10));
  EXPECT_FALSE(job.done());
  EXPECT_THAT(job.logs, Contains(HasSubstr("going on without worker")));
}

TEST(Supervisor, AJobStopsWithACheckpointOnceItsOwnerHasLeft) {
  for (const bool obeys : {true, false}) {
    FakeJob job(MakeConfig(2, 2), /*scripts=*/true, /*has_owner=*/true);
    job.obeys_signals = obeys;
    job.Run(Seconds(1));
    job.events.owner_has_left = true;
    job.Run(Seconds(60));
    ASSERT_TRUE(job.done());
    EXPECT_THAT(job.processes[0].signals, ElementsAre(SIGTERM));
    EXPECT_EQ(job.Running(), 0);
    if (obeys) {
      EXPECT_EQ(job.outcome().value(), 128 + SIGTERM);
    } else {
      EXPECT_THAT(job.failure(), HasSubstr("did not stop"));
    }
  }
}

TEST(Supervisor, AnOwnerThatLeavesAFinishedJobDoesNotFailIt) {
  FakeJob job(MakeConfig(1, 2), /*scripts=*/true, /*has_owner=*/true);
  job.obeys_signals = false;
  job.Run(Seconds(1));
  job.events.owner_has_left = true;
  job.Run(kTick);
  job.End("server-0", 0);
  job.events.final_workers = {"worker-0", "worker-1"};
  job.Run(Seconds(3));
  EXPECT_FALSE(job.done());
  job.End("worker-1", 0);
  job.Run(kTick);
  EXPECT_EQ(job.outcome().value(), 0);
}

TEST(Supervisor, AProcessThatCannotStartFailsTheJob) {
  for (const char* name : {"server-0", "server-1", "worker-0"}) {
    FakeJob job(MakeConfig(2, 1), /*scripts=*/true);
    job.unstartable = name;
    job.Run(Seconds(10));
    EXPECT_THAT(job.failure(), HasSubstr("cannot run"));
    EXPECT_EQ(job.Starts(name), 1);
  }
}

TEST(Supervisor, FrozenProcessesAreReplacedButNotEarly) {
  for (const char* name : {"server-0", "server-1", "worker-0"}) {
    FakeJob job(MakeConfig(2, 1));
    job.Run(Seconds(1));
    job.Freeze(job.Find(name));
    job.Run(Seconds(4));
    EXPECT_EQ(job.Starts(name), 1) << name;
    job.Run(Seconds(4));
    EXPECT_EQ(job.Starts(name), 2) << name;
    EXPECT_EQ(job.processes.size(), 4U) << name;
  }
}

TEST(Supervisor, AFirstServerThatHasEndedOrHasNoAddressIsNotTakenForFrozen) {
  FakeJob ended(MakeConfig(1, 1));
  ended.Run(Seconds(1));
  ended.has_ended = true;
  ended.Freeze(0);
  ended.Run(Seconds(60));
  EXPECT_EQ(ended.Starts("server-0"), 1);

  FakeJob job(MakeConfig(1, 1));
  job.gives_address = false;
  job.Run(Seconds(60));
  EXPECT_THAT(job.logs, ElementsAre(HasSubstr("is the disk full?")));
  EXPECT_THAT(job.failure(), HasSubstr("cluster.wait_timeout_s"));
}

TEST(Supervisor, ScalingDismissesTheLastWorkersAndZeroPausesTheJob) {
  FakeJob job(MakeConfig(1, 3));
  job.Run(Seconds(1));
  for (const int count : {1, 0, 2}) {
    job.events.scale_request = count;
    job.Run(Seconds(5));
    EXPECT_EQ(job.Running(), 1 + count);
    EXPECT_EQ(job.Find("worker-0") >= 0, count > 0);
  }
  EXPECT_EQ(job.processes.back().spec.workers, 2);
}

TEST(Supervisor, TheHolderOfAShardIsDismissedLastAndGetsTimeForItsCheckpoint) {
  FakeJob job(MakeConfig(1, 3));
  // The report that comes with the request still names an earlier holder.
  job.report.shard_holders = {"worker-0"};
  job.Run(Seconds(1));
  job.events.scale_request = 1;
  job.Run(kTick);
  job.report.shard_holders = {"worker-2"};
  job.Run(Seconds(1));
  const ProcessId holder = job.Find("worker-2");
  ASSERT_GE(holder, 0);
  EXPECT_EQ(job.Running(), 2);

  job.obeys_signals = false;
  for (const int count : {0, 1}) {
    job.events.scale_request = count;
    job.Run(Seconds(4));
  }
  EXPECT_THAT(job.processes[holder].signals, ElementsAre(SIGTERM));
  EXPECT_EQ(job.Starts("worker-0"), 1);
  job.End(holder, 0);
  job.Run(kTick);
  EXPECT_EQ(job.Starts("worker-0"), 2);
}

TEST(Supervisor, AStopSparesTheHolderOfAShardEvenIfTheFirstServerIsKilled) {
  FakeJob job(MakeConfig(1, 1));
  job.report.shard_holders = {"worker-0"};
  job.obeys_signals = false;
  job.Run(Seconds(1));
  job.Interrupt();
  job.End("server-0", 128 + SIGKILL);
  job.Run(Seconds(8));
  EXPECT_THAT(job.processes.at(job.Find("server-0")).signals, ElementsAre(SIGINT));
  EXPECT_THAT(job.processes.at(job.Find("worker-0")).signals, ElementsAre());
}

TEST(Supervisor, ASignalIsPassedOnAndOnlyALaterOneStopsAtOnce) {
  FakeJob job(MakeConfig(1, 1));
  job.obeys_signals = false;
  job.Run(Seconds(1));
  for (int i = 0; i < 2; ++i) {
    job.Interrupt();
    job.Run(kTick);
  }
  job.Run(Seconds(20));
  EXPECT_FALSE(job.done());
  EXPECT_THAT(job.processes[0].signals, ElementsAre(SIGINT));
  EXPECT_THAT(job.logs, ElementsAre(HasSubstr("another signal stops at once")));
  job.Interrupt();
  job.Run(kTick);
  EXPECT_THAT(job.failure(), HasSubstr("stopped at once"));
}

TEST(Supervisor, ASignalBeforeTheStartStartsNothing) {
  FakeJob job(MakeConfig(1, 1));
  job.Interrupt();
  job.Run(kTick);
  EXPECT_TRUE(absl::IsCancelled(job.outcome().status()));
  EXPECT_TRUE(job.processes.empty());
}

TEST(Supervisor, AFirstServerKilledDuringAStopIsRestartedOnlyWithReplicas) {
  for (const int replicas : {1, 2}) {
    FakeJob job(MakeConfig(2, 1, replicas));
    job.Run(Seconds(1));
    job.Interrupt();
    job.End("server-0", 128 + SIGKILL);
    job.Run(Seconds(5));
    EXPECT_EQ(job.Starts("server-0"), replicas);
    EXPECT_EQ(job.outcome().value_or(-1), replicas == 2 ? 128 + SIGINT : -1);
  }
}

TEST(Supervisor, AScriptThatNeverJoinsOrExitsInItsLoopFailsTheJob) {
  for (const bool joins : {false, true}) {
    FakeJob job(MakeConfig(1, 1), /*scripts=*/true);
    job.report = {.anyone_joined = joins, .last_worker_was_lost = joins};
    job.Run(Seconds(1));
    job.End("worker-0", 0);
    job.Run(Seconds(10));
    EXPECT_THAT(job.failure(), HasSubstr(joins ? "inside its loop" : "never got into the job"));
    EXPECT_EQ(job.Starts("worker-0"), 1);
  }
}

TEST(Supervisor, TheScriptsOfAFinishedJobAreAwaitedAndDecideItsOutcome) {
  for (const std::string expected : {"OK", "ended with 1", "did not end", "after the export"}) {
    FakeJob job(MakeConfig(1, 2), /*scripts=*/true);
    job.Run(Seconds(1));
    job.End("server-0", 0);
    job.events.final_workers = {"joined-by-hand", "worker-0"};
    job.Run(Seconds(20));
    EXPECT_FALSE(job.done());
    if (expected == "OK") job.End("worker-0", 0);
    if (expected == "ended with 1") job.End("worker-0", 1);
    if (expected == "after the export") job.Interrupt();
    job.Run(Seconds(30));
    EXPECT_THAT(job.failure(), HasSubstr(expected));
    EXPECT_THAT(job.orphans_killed, Contains("worker-1"));
    EXPECT_EQ(job.orphans_killed.size(), expected == "OK" ? 1U : 2U);
  }
}

TEST(Supervisor, WantedServersAreStartedAndReleasedOnesStayAwayAlsoUnderANewFirstServer) {
  FakeJob job(MakeConfig(1, 0));
  job.report.wanted_shards = 4;
  job.Run(Seconds(3));
  ASSERT_EQ(job.Running(), 4);
  EXPECT_EQ(job.processes.back().spec.servers, 4);

  // Whichever servers the coordinator releases, it may do so before it has been heard to want less.
  job.End("server-1", 0);
  job.Run(kTick);
  job.report.wanted_shards = 2;
  job.Run(Seconds(10));
  EXPECT_THAT(job.processes[job.Find("server-3")].signals, ElementsAre());
  job.End("server-2", 0);
  job.End("server-0", 128 + SIGKILL);
  job.report.wanted_shards.reset();
  job.Run(Seconds(10));
  EXPECT_EQ(job.Running(), 2);
  EXPECT_EQ(job.processes.size(), 5U);

  // A server that is still wanted comes back, whether it was killed or asked to end.
  job.report.wanted_shards = 2;
  for (const int status : {128 + SIGKILL, 0}) {
    job.End("server-3", status);
    job.Run(Seconds(2));
    EXPECT_GE(job.Find("server-3"), 0);
  }
  job.report.wanted_shards = 3;
  job.Run(Seconds(1));
  EXPECT_GE(job.Find("server-1"), 0);
  EXPECT_EQ(job.Running(), 3);
}

TEST(Supervisor, OnlySparesBeyondTheWantedNumberAreDismissed) {
  FakeJob job(MakeConfig(4, 0));
  job.obeys_signals = false;
  job.report.wanted_shards = 4;
  job.report.spares = {"server-0", "server-1", "server-2"};
  job.Run(Seconds(5));
  job.report.wanted_shards = 3;
  job.Run(Seconds(5));
  for (const FakeJob::FakeProcess& server : job.processes) {
    EXPECT_EQ(server.signals, server.spec.index == 2 ? std::vector{SIGTERM} : std::vector<int>());
  }
  job.End("server-2", 0);
  job.Run(Seconds(5));
  EXPECT_EQ(job.Running(), 3);
}

TEST(Supervisor, AServerFromElsewhereCountsForAsLongAsItIsThere) {
  FakeJob job(MakeConfig(2, 0));
  job.report.server_count = 1;
  job.report.wanted_shards = 2;
  job.Run(Seconds(3));
  job.End("server-1", 128 + SIGKILL);
  job.Run(Seconds(1));
  EXPECT_EQ(job.Running(), 2) << "a spare is no reason to do without a server of our own";

  job.report.wanted_shards = 3;
  job.End("server-0", 128 + SIGKILL);
  job.report.server_count = 0;
  job.Run(Seconds(1));
  job.report.server_count = 1;
  job.Run(Seconds(5));
  EXPECT_EQ(job.Starts("server-2"), 0);

  job.report.server_count = 0;
  job.Run(Seconds(1));
  EXPECT_EQ(job.Running(), 3);
}

// FakeJob checks each action: no process runs twice, none that is healthy is killed, and only a
// first server starts after a stop signal. This test adds that the job heals, and that it ends.
TEST(Supervisor, AfterRandomFaultsTheJobHealsAndEveryEndingLeavesNoProcess) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
    int servers = 1 + below(3);
    int workers = 1 + below(4);
    const int replicas = std::min(servers, 1 + below(2));
    FakeJob job(MakeConfig(servers, workers, replicas), /*scripts=*/below(2) == 0);
    const auto fault = [&] {
      const ProcessId id = below(job.processes.size());
      const int kind = below(3);
      if (!job.processes[id].running) return;
      if (kind == 0) job.End(id, 128 + SIGKILL);
      if (kind == 1 && !job.processes[id].spec.is_first_server()) job.End(id, 1);
      if (kind == 2) job.Freeze(id);
    };

    job.Run(Seconds(1));
    for (int round = 0; round < 4; ++round) {
      for (int i = 0; i < 6; ++i) {
        fault();
        job.Run(kTick * below(8));
      }
      job.Run(Seconds(20));
      ASSERT_FALSE(job.done()) << job.failure();
      // A worker that freezes along with the first server may never be reported as silent.
      for (ProcessId id = 0; id < std::ssize(job.processes); ++id) {
        const FakeJob::FakeProcess& process = job.processes[id];
        if (!process.running || !process.frozen_at) continue;
        EXPECT_TRUE(process.spec.is_worker);
        job.End(id, 128 + SIGKILL);
      }
      job.Run(kTick);
      ASSERT_TRUE(job.can_scale());
      EXPECT_EQ(job.Running(), servers + workers);
      job.events.scale_request = workers = below(5);
      job.report.wanted_shards = servers = replicas + below(4);
      job.Run(kTick);
      // The coordinator releases the surplus.
      for (int kept = 1, index = 1; index < 8; ++index) {
        const ProcessId id = job.Find(absl::StrCat("server-", index));
        if (id >= 0 && ++kept > servers) job.End(id, 0);
      }
    }

    const int status = below(4);
    const bool interrupted = below(2) == 0;
    job.obeys_signals = below(2) == 0;
    if (interrupted) {
      job.Interrupt();
    } else {
      job.End("server-0", status);
    }
    for (int second = 0; second < 60 && !job.done(); ++second) {
      fault();
      job.Run(Seconds(1));
    }
    ASSERT_TRUE(job.done());
    EXPECT_EQ(job.Running(), 0);
    if (!interrupted) {
      EXPECT_EQ(job.outcome().value(), status);
    }
  }
}

}  // namespace
}  // namespace shoal::cli
