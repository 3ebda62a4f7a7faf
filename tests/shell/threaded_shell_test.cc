// The real sockets, threads and files around the protocol, in one process, which lets
// ThreadSanitizer watch them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <numeric>
#include <vector>

#include "common/base/status_macros.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/server.h"
#include "ps/shard/host_store.h"
#include "ps/shard/shard.h"
#include "worker/client/client.h"

namespace shoal {
namespace {

// Enough for chunks that ZeroMQ does not copy.
constexpr int64_t kParameters = 60'000;
constexpr int64_t kSteps = 8;
constexpr double kRate = 0.125;
constexpr absl::Duration kPatience = absl::Minutes(2);

// Every weight starts at 0 and has gradient 1. Leaves after `leases`.
absl::Status Work(const JoinTarget& target, int leases) {
  std::vector<float> weights(kParameters);
  std::vector<float> gradient(kParameters);
  ASSIGN_OR_RETURN(const std::unique_ptr<worker::Client> client,
                   worker::Client::Join(target, {kPatience}));
  if (client == nullptr) return absl::OkStatus();
  Offer offer{{.train_samples = 1000, .eval_samples = 10}};
  offer.manifest.parameters.Add("bias", {kParameters}, false);
  ASSIGN_OR_RETURN(const StepPlan plan, StepPlan::Create(client->config(), 1000));
  worker::LeaseLoop loop(*client, plan);
  loop.MakeOffer(offer, absl::MakeSpan(weights), worker::WeightsAccess::kCopy, [&](bool) {
    std::ranges::fill(weights, 0);
    return absl::OkStatus();
  });
  for (; leases > 0; --leases) {
    ASSIGN_OR_RETURN(const std::optional<Lease> lease, loop.Next());
    if (!lease) break;
    if (lease->kind == LeaseKind::kEvaluate) {
      loop.Finish({.tally = {weights.back(), lease->size()}});
      continue;
    }
    loop.PullWeights();
    if (!loop.AwaitWeights(kParameters)) continue;
    std::ranges::fill(gradient, static_cast<float>(lease->size()));
    loop.Finish({.tally = {weights.back(), lease->size()}}, absl::MakeConstSpan(gradient));
  }
  return absl::OkStatus();
}

class ThreadedShell : public testing::TestWithParam<Mode> {};
INSTANTIATE_TEST_SUITE_P(Modes, ThreadedShell, testing::Values(Mode::kSync, Mode::kAsync));

TEST_P(ThreadedShell, TrainsWithReplicasAndCheckpointsWhileAWorkerLeaves) {
  Config config;
  config.output_dir = testing::TempDir() + (GetParam() == Mode::kSync ? "sync" : "async");
  config.data.train = "/unused";
  config.train.max_steps = kSteps;
  config.optimizer = {.lr = kRate, .clip_norm = 0, .schedule = Schedule::kConstant};
  config.cluster = {
      .mode = GetParam(), .servers = 2, .workers = 3, .replicas = 2, .wait_timeout_s = 120};
  config.checkpoint.every_steps = 3;
  const ps::ServerOptions options{.key = {.make = true}, .threads = 2, .join_timeout = kPatience};
  const JoinTarget target = *JoinTarget::Parse(config.output_dir);

  std::vector<std::future<absl::Status>> processes;
  auto start = [&](const auto&... call) {
    processes.push_back(std::async(std::launch::async, call...));
  };
  start(ps::RunFirstServer, config, options);
  start(ps::RunJoiningServer, target, options, ExitPolicy());
  for (const int leases : {3, 1000, 1000}) start(Work, target, leases);
  for (auto& process : processes) EXPECT_EQ(process.get(), absl::OkStatus());

  EXPECT_THAT(ps::CheckpointSteps(config.output_dir), testing::ElementsAre(8, 6, 3));
  for (const int64_t step : {3, 8}) {
    std::vector<float> weights(kParameters);
    ASSERT_EQ(ps::Checkpoint::Open(ps::CheckpointPath(config.output_dir, step))
                  ->ReadWeights(0, absl::MakeSpan(weights)),
              absl::OkStatus());
    // With a constant gradient, each step of Adam is as long as the rate.
    const auto [least, most] = std::ranges::minmax(weights);
    EXPECT_EQ(least, most);
    EXPECT_NEAR(least, -kRate * static_cast<double>(step), 1e-5);
  }
}

TEST(ThreadedUpdate, GivesTheBitsOfOneThread) {
  constexpr int64_t kEnoughForThreads = 1'600'000;
  ParameterList parameters;
  parameters.Add("weight", {kEnoughForThreads}, true);
  const auto values = std::make_shared<std::vector<float>>(kEnoughForThreads);
  std::iota(values->begin(), values->end(), 1);
  auto update = [&](int threads) {
    ps::Shard shard({ChunkLayout(parameters)}, *Optimizer::Create(Config(), parameters),
                    ps::HostStoreFactory(threads));
    const ChunkLayout& layout = shard.layout();
    for (const LeaseKind kind : {LeaseKind::kInitialize, LeaseKind::kTrain}) {
      for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
        shard.Absorb({{1, kind, 1, 0, 1, 1},
                      chunk,
                      0,
                      {values, absl::MakeConstSpan(*values).subspan(layout.Offset(chunk),
                                                                    layout.Size(chunk))}});
      }
    }
    shard.Apply({{1, 1}, true, 1, kRate});
    std::string state;
    for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
      state += shard.State(chunk, 1).value().bytes();
    }
    return state;
  };
  EXPECT_TRUE(update(1) == update(3));
}

}  // namespace
}  // namespace shoal
