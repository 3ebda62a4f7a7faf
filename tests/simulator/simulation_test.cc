#include "tests/simulator/simulation.h"

#include <gtest/gtest.h>

#include <set>
#include <sstream>
#include <string>

namespace shoal::simulator {
namespace {

// AddressSanitizer makes a seed many times slower, and needs no rare event to find a bad access.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kFewerSeeds = true;
#else
constexpr bool kFewerSeeds = false;
#endif

TEST(SimulationTest, EveryInvariantHoldsThroughEveryKindOfFault) {
  Counts counts;
  for (uint64_t seed = 0; seed < (kFewerSeeds ? 250 : 1000); ++seed) {
    const Verdict verdict = Simulate(seed);
    ASSERT_TRUE(verdict.failure.empty()) << verdict.failure;
    for (const auto& [what, times] : verdict.counts) counts[what] += times;
  }
  if (kFewerSeeds) return;
  // The rarer ones, without which the seeds above would prove little.
  for (const char* what : {"checkpoint: abandoned",
                           "checkpoint: failed",
                           "checkpoint: found damaged",
                           "checkpoint: found damaged while it is loaded",
                           "checkpoint: lost with its process",
                           "coordinator: crashes",
                           "coordinator: freezes",
                           "disk: refuses a write",
                           "end: by command",
                           "end: by job.stop()",
                           "end: out of patience",
                           "files: a start takes a while",
                           "files: an export takes a while",
                           "files: opening a checkpoint takes a while",
                           "files: the finish takes a while",
                           "files: writing is cut short",
                           "holder: crashes",
                           "holder: freezes",
                           "holder: is cut off",
                           "holder: is filled by a neighbour",
                           "holder: is filled from a checkpoint",
                           "holder: keeps its copies into a new term",
                           "holder: keeps the only copy into a new term",
                           "holder: leaves",
                           "holder: loses its connections",
                           "int8: a change is sent",
                           "int8: a change spans several versions",
                           "int8: a push is repeated",
                           "job: is stopped",
                           "lease: checks the data",
                           "lease: collects the best model",
                           "lease: evaluates on the devices",
                           "lease: lost in a late pull",
                           "lease: lost while pulling",
                           "lease: pulls weights late",
                           "lease: trains on the devices",
                           "network: splits in two",
                           "part: a chunk goes through the coordinator",
                           "part: a server reads a chunk itself",
                           "part: cannot be read by its server",
                           "part: fails on its server",
                           "part: hangs on its server",
                           "part: is given up half written",
                           "part: is written by its server",
                           "payload: changed before it was read",
                           "payload: queued for over 1 s",
                           "payload: shared",
                           "placement: from a checkpoint",
                           "placement: from surviving copies",
                           "placement: on too few servers, to save",
                           "recovery: none lost",
                           "recovery: steps replayed",
                           "resize: a new server crashes",
                           "resize: a server cannot reach its giver",
                           "resize: a server goes back to its former copies",
                           "resize: a server is released",
                           "resize: a spare takes a leaving server's shard",
                           "resize: tables move",
                           "resize: the coordinator crashes",
                           "resize: to fewer shards",
                           "resize: to more shards",
                           "step: exported as the best",
                           "step: skipped",
                           "step: stale",
                           "tables: a bucket is copied to a neighbour",
                           "tables: a bucket is exported",
                           "tables: a bucket is restored",
                           "tables: a candidate expires",
                           "tables: a candidate is admitted",
                           "tables: a checkpoint leaves unchanged rows out",
                           "tables: a data check reads rows",
                           "tables: a lease is lost while it pulls rows",
                           "tables: a lease pulls rows more than once",
                           "tables: a row expires",
                           "tables: a row expires in a skipped step",
                           "tables: a shard has no bucket",
                           "tables: a shortage of memory ends the job",
                           "tables: a step is in fixed point",
                           "tables: a step is stale",
                           "tables: a step trains nothing else",
                           "tables: a sum goes to a backup",
                           "tables: all are frozen in a step",
                           "tables: an evaluation reads rows",
                           "tables: are resumed on another number of servers",
                           "tables: one is idle",
                           "worker: is ended as stuck",
                           "worker: is refused for its data"}) {
    EXPECT_GT(counts[what], 0) << what;
  }
}

// About one seed in a thousand has each of these, so any thousand seeds may well lack one.
TEST(SimulationTest, EveryInvariantHoldsThroughTheRarestEventsToo) {
  std::set<std::string> missing = {"lease: checks a later micro-batch",
                                   "lease: its weights changed in place"};
  for (uint64_t seed = 2000; seed < (kFewerSeeds ? 2200 : 20'000) && !missing.empty(); ++seed) {
    const Verdict verdict = Simulate(seed);
    ASSERT_EQ(verdict.failure, "");
    for (const auto& [what, times] : verdict.counts) missing.erase(std::string(what));
  }
  if (kFewerSeeds) return;
  EXPECT_EQ(missing, std::set<std::string>());
}

// It is rare for a job to be stopped at the very step whose checkpoint has failed, and rarer while
// a server is leaving.
TEST(SimulationTest, AStopTriesAFailedCheckpointAgainEvenIfAServerWasLeaving) {
  constexpr int kWanted = kFewerSeeds ? 1 : 3;
  int found = 0;
  for (uint64_t seed = 1000; seed < 5000 && found < kWanted; ++seed) {
    const Verdict verdict = Simulate(seed);
    ASSERT_EQ(verdict.failure, "");
    if (verdict.counts.contains("checkpoint: tried again") &&
        verdict.counts.contains("server: leaves")) {
      ++found;
    }
  }
  EXPECT_EQ(found, kWanted);
}

TEST(SimulationTest, ASeedReplaysTheRunThatItHadWithoutATrace) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    std::ostringstream first;
    std::ostringstream second;
    EXPECT_EQ(Simulate(seed, &first).counts, Simulate(seed).counts);
    Simulate(seed, &second);
    EXPECT_NE(first.str().find("ShardSetup"), std::string::npos);
    EXPECT_TRUE(first.str() == second.str()) << "seed " << seed;
  }
}

TEST(SimulationTest, AStepCostsTheCoordinatorAFewMessagesForEachWorker) {
  constexpr int kWorkers = 64;
  for (const int staleness : {0, 4}) {
    const StepCost cost = MeasureSteps(kWorkers, staleness);
    EXPECT_EQ(cost.failure, "");
    EXPECT_LT(cost.messages, 6 * kWorkers);
  }
}

}  // namespace
}  // namespace shoal::simulator
