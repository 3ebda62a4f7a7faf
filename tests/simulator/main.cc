#include <cstdint>
#include <ctime>
#include <iostream>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tests/simulator/prediction/command.h"
#include "tests/simulator/simulation.h"

namespace shoal::simulator {
namespace {

constexpr std::string_view kUsage =
    R"(usage: simulate seeds FIRST COUNT         run seeds, and count the faults and recoveries
       simulate trace SEED                print every message of one seed
       simulate scale WORKERS [SERVERS]   measure what a step costs the coordinator, with 1 to
                                          1024 workers and 1 to 512 servers (default: 8)
       simulate predict --help            predict a job's rate from its links and costs
)";

int RunSeeds(uint64_t first, uint64_t count) {
  constexpr int kMostFailures = 10;
  Counts counts;
  int failures = 0;
  uint64_t run = 0;
  while (run < count && failures < kMostFailures) {
    const Verdict verdict = Simulate(first + run++);
    for (const auto& [what, times] : verdict.counts) counts[what] += times;
    if (!verdict.failure.empty()) {
      ++failures;
      std::cout << verdict.failure << '\n' << std::flush;
    }
    if (run % 10000 == 0) std::cout << run << " seeds so far\n" << std::flush;
  }
  for (const auto& [what, times] : counts) absl::PrintF("%12d  %s\n", times, what);
  absl::PrintF("%d of %d seeds from %d failed; %.2f ms of CPU a seed\n", failures, run, first,
               1e3 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC / static_cast<double>(run));
  return failures > 0 ? 1 : 0;
}

int TraceSeed(uint64_t seed) {
  const Verdict verdict = Simulate(seed, &std::cout);
  std::cout << (verdict.failure.empty() ? "every invariant held" : verdict.failure) << '\n';
  return verdict.failure.empty() ? 0 : 1;
}

int Scale(int workers, int servers) {
  for (const int staleness : {0, 4}) {
    const StepCost cost = MeasureSteps(workers, staleness, servers);
    if (!cost.failure.empty()) {
      std::cout << cost.failure << '\n';
      return 1;
    }
    absl::PrintF(
        "%d workers, %d servers, max_staleness %d: %.0f messages and %.2f ms of CPU a step of "
        "%.0f ms\n",
        workers, servers, staleness, cost.messages, 1e3 * cost.cpu_seconds,
        1e3 * cost.virtual_seconds);
  }
  return 0;
}

int Main(const std::vector<std::string_view>& words) {
  uint64_t number = 0;
  uint64_t count = 0;
  if (words.size() >= 2 && absl::SimpleAtoi(words[1], &number)) {
    if (words.size() == 3 && words[0] == "seeds" && absl::SimpleAtoi(words[2], &count) &&
        count > 0) {
      return RunSeeds(number, count);
    }
    if (words.size() == 2 && words[0] == "trace") return TraceSeed(number);
    int servers = 8;
    if (words[0] == "scale" && number >= 1 && number <= 1024 &&
        (words.size() == 2 || (words.size() == 3 && absl::SimpleAtoi(words[2], &servers))) &&
        servers >= 1 && servers <= 512) {
      return Scale(static_cast<int>(number), servers);
    }
  }
  std::cerr << kUsage;
  return 2;
}

}  // namespace
}  // namespace shoal::simulator

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "predict") {
    return shoal::simulator::RunPredictCommand(argc - 1, argv + 1);
  }
  return shoal::simulator::Main({argv + 1, argv + argc});
}
