#include "tools/cli/bench/measurement.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "tools/cli/bench/machine.h"

namespace shoal::bench {
namespace {

constexpr int kServer = 9;

// One step of warm-up, and one of 20 seconds and 8 samples.
std::vector<AppliedStep> Steps() { return {{1, 99, 1, 100}, {2, 8, 2, 120}}; }

Span Compute(int worker, double begin, double end, double samples) {
  return {"compute", worker, 1, begin, end, 2, samples, 10 * samples, 1000 * samples};
}

TEST(Measure, EachMomentOfAStepGoesToOnePart) {
  const std::vector<Span> spans = {
      {"update", kServer, 1, 99, 103},  // Two servers at once, from before the step.
      {"update", kServer + 1, 1, 101, 104},
      Compute(1, 101, 115, 8),
      {"data", 1, 1, 101, 102},
      {"pull", 1, 1, 102, 106},
      {"reduce", 1, 1, 114.5, 115},
      {"push", 1, 2, 115, 117.5},
      // The transfers overlap the computation, and cost nothing.
      {"update", kServer, 1, 108, 109},
      {"data", 1, 3, 110, 112},
      {"pushing", 1, 4, 110, 117.5}};
  const Measurement result = Measure(Steps(), spans, 1).value();
  EXPECT_EQ(result.step_seconds, 20);
  // data, compute, reduce, push, update, pull, wait
  EXPECT_EQ(result.parts, (PartSeconds{1, 8.5, 0.5, 2.5, 3, 2, 2.5}));
}

TEST(Measure, PartsAreAveragedOverWorkers) {
  const Measurement result =
      Measure(Steps(), {Compute(1, 100, 120, 6), Compute(2, 100, 110, 2)}, 1).value();
  EXPECT_EQ(result.parts[kCompute], 15);
  EXPECT_EQ(result.parts[kWait], 5);
  EXPECT_EQ(result.workers_seen, 2);
}

TEST(Measure, ALeaseThatRanTwiceCountsOnce) {
  const std::vector<Span> spans = {Compute(1, 100, 105, 4), Compute(2, 100, 119, 4),
                                   Compute(1, 110, 115, 4)};
  const Measurement result = Measure(Steps(), spans, 1).value();
  EXPECT_DOUBLE_EQ(result.samples_per_second, 8.0 / 20);
  EXPECT_DOUBLE_EQ(result.tokens_per_second, 80.0 / 20);
  EXPECT_DOUBLE_EQ(result.flops_per_second, 8000.0 / 20);
}

TEST(Measure, ASkippedStepTakesTimeAndAddsNoWork) {
  Span third = Compute(1, 110, 120, 8);
  third.step = 3;
  const Measurement result =
      Measure({{1, 8, 1, 100}, {3, 8, 1, 120}}, {Compute(1, 100, 110, 8), third}, 1).value();
  EXPECT_EQ(result.step_seconds, 10);
  EXPECT_DOUBLE_EQ(result.tokens_per_second, 80.0 / 20);
}

TEST(Measure, NeedsTwoStepsAndTheirTrace) {
  EXPECT_FALSE(Measure({}, {}, 1).ok());
  EXPECT_FALSE(Measure(Steps(), {Compute(1, 100, 110, 8)}, 2).ok());
  EXPECT_EQ(Measure(Steps(), {}, 1).status().message(), "the trace has no work of step 2");
}

TEST(MeasureRun, ReadsARunsFiles) {
  const std::string run = testing::TempDir();
  const auto write = [&](const char* name, const char* text) {
    ASSERT_TRUE(WriteFileAtomically(run + name, text).ok());
  };
  write("/metrics.jsonl", R"({"step":1,"samples":4,"workers":1,"time":10}
                             {"step":2,"samples":4,"workers":1,"time":12})");
  write("/summary.json", R"({"parameters":7,"hardware":{"devices":["abacus"]}})");
  write("/trace.json", R"({"traceEvents":[{"name":"process_name","ph":"M","args":{"name":"w"}},
      {"name":"compute","ph":"X","ts":10500000,"dur":1000000,"pid":1,"tid":1,
       "args":{"step":2,"samples":4,"tokens":40,"flops":1e12}}]})");
  const Measurement result = MeasureRun(run, 1).value();
  EXPECT_EQ(result.flops_per_second, 5e11);
  EXPECT_EQ(result.parts[kCompute], 1);
  EXPECT_EQ(result.devices, std::vector<std::string>{"abacus"});

  write("/trace.json", R"({"traceEvents":[{"name":"compute","ph":"X"}]})");
  EXPECT_TRUE(absl::IsDataLoss(MeasureRun(run, 1).status()));
}

TEST(FamilyMemory, CountsChildrenAndSharedPagesOnce) {
  constexpr int64_t kBytes = 64 << 20;
  const auto map = [](int sharing) {
    return mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  };
  const int64_t before = FamilyMemory(getpid());
  void* const shared = map(MAP_SHARED);
  std::memset(shared, 1, kBytes);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    std::memset(shared, 2, kBytes);
    std::memset(map(MAP_PRIVATE), 2, kBytes);
    raise(SIGSTOP);
    _exit(0);
  }
  waitpid(child, nullptr, WUNTRACED);
  const int64_t after = FamilyMemory(getpid());
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  EXPECT_NEAR(after - before, 2 * kBytes, 0.4 * kBytes);
}

}  // namespace
}  // namespace shoal::bench
