// Times a server's AdamW update against a plain loop that moves the same bytes on the same threads.
// Memory bandwidth bounds both, so their ratio says how much the update leaves unused.
//
//   tools/bazel run //tools/benchmarks:server_update

#include <hwy/targets.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_format.h"
#include "common/base/process/process.h"
#include "common/config/config.h"
#include "common/optimizer/optimizer.h"
#include "common/protocol/chunk_layout.h"
#include "ps/shard/host_store.h"
#include "ps/shard/shard.h"
#include "tools/cli/bench/machine.h"

namespace shoal {
namespace {

constexpr int64_t kParameters = 110'000'000;  // About BERT-base.
constexpr int kTensors = 200;
constexpr int64_t kBytesMoved = kParameters * (4 + 3) * sizeof(float);
constexpr int kWarmUps = 2;
constexpr int kRepeats = 15;

template <typename Work>
double Seconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Pushes every chunk, as the only worker of a job would.
void PushAll(ps::Shard& shard, LeaseKind kind, int64_t step) {
  const ChunkLayout& layout = shard.layout();
  const auto values = std::make_shared<std::vector<float>>(layout.all().chunk_size, 0.01F);
  const Lease lease{.kind = kind, .step = step, .end = 1, .total = 1};
  for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
    const Payload payload(values, absl::MakeConstSpan(values->data(), layout.Size(chunk)));
    CHECK(shard.Absorb({.lease = lease, .chunk = chunk, .values = payload}));
  }
}

double TimeUpdate(ps::Shard& shard, int64_t step) {
  PushAll(shard, LeaseKind::kTrain, step);
  const Commit commit{{.step = step, .updates = step}, true, 0.5, 1e-4};
  const double seconds = Seconds([&] {
    shard.Apply(commit);
    // The update runs in the background, and a read waits for its chunk.
    for (int chunk = 0; chunk < shard.layout().chunks(); ++chunk) shard.Weights(chunk);
  });
  CHECK_EQ(shard.version(), step);
  return seconds;
}

// Reads four arrays and writes three, with the least arithmetic that needs them all. It is built
// for each vector width, so that it runs with the widest that the CPU has, as the update does.
__attribute__((target_clones("avx512f", "avx2", "default"))) void Move(int64_t count,
                                                                       const float* __restrict a,
                                                                       float* __restrict b,
                                                                       float* __restrict c,
                                                                       float* __restrict d) {
  for (int64_t i = 0; i < count; ++i) {
    b[i] += a[i];
    c[i] += a[i];
    d[i] += a[i];
  }
}

// Times Move over the four `arrays`, of which each thread takes one range.
double TimeLoop(std::vector<std::vector<float>>& arrays, int threads) {
  const auto move = [&](int part) {
    const int64_t begin = kParameters * part / threads;
    const int64_t end = kParameters * (part + 1) / threads;
    Move(end - begin, &arrays[0][begin], &arrays[1][begin], &arrays[2][begin], &arrays[3][begin]);
  };
  const float before = arrays[3].back();
  const double seconds = Seconds([&] {
    std::vector<std::jthread> helpers;
    for (int part = 1; part < threads; ++part) helpers.emplace_back(move, part);
    move(0);
  });
  CHECK_EQ(arrays[3].back(), before + 1);
  return seconds;
}

std::string Spread(std::vector<double> values) {
  std::ranges::sort(values);
  return absl::StrFormat("%.2f (%.2f to %.2f)", values[values.size() / 2], values.front(),
                         values.back());
}

void Run() {
  const int threads = AvailableCores();
  absl::PrintF("%s, %d threads, %s; shoal %s, g++ %s\n", bench::ThisMachine().cpu, threads,
               hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()), kVersion, __VERSION__);
  absl::PrintF("%d parameters, %.2f GB a pass; median and range of %d alternating repeats\n",
               kParameters, kBytesMoved / 1e9, kRepeats);
  ParameterList parameters;
  for (int i = 0; i < kTensors; ++i) {
    parameters.Add(std::to_string(i), {kParameters / kTensors}, /*decays=*/true);
  }
  ps::Shard shard({ChunkLayout(parameters)}, *Optimizer::Create(Config(), parameters),
                  ps::HostStoreFactory(threads));
  PushAll(shard, LeaseKind::kInitialize, 0);
  std::vector arrays(4, std::vector<float>(kParameters, 1));
  std::vector<double> update_rates;
  std::vector<double> loop_rates;
  std::vector<double> ratios;
  for (int step = 1; step <= kWarmUps + kRepeats; ++step) {
    const double update_seconds = TimeUpdate(shard, step);
    const double loop_seconds = TimeLoop(arrays, threads);
    if (step <= kWarmUps) continue;
    update_rates.push_back(kBytesMoved / 1e9 / update_seconds);
    loop_rates.push_back(kBytesMoved / 1e9 / loop_seconds);
    ratios.push_back(loop_seconds / update_seconds);
  }
  absl::PrintF("update, GB/s:        %s\n", Spread(update_rates));
  absl::PrintF("plain loop, GB/s:    %s\n", Spread(loop_rates));
  absl::PrintF("update / plain loop: %s\n", Spread(ratios));
}

}  // namespace
}  // namespace shoal

int main() {
  shoal::InitProcess();
  shoal::Run();
  return 0;
}
