// A job's life under the supervisor, from its start to its end.
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "tools/cli/supervisor/test_support.h"

namespace shoal::cli {
namespace {

using absl::Seconds;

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
