// What a steady step of a whole job costs in copies, waits and messages.
#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_format.h"
#include "common/config/file/config_file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ps/coordinator/coordinator.h"
#include "ps/shard/host_store.h"
#include "ps/shard/shard_node.h"
#include "tests/cuda_emulator/counters.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/plugin/shard_host.h"
#include "worker/client/lease_loop.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

constexpr PeerId kFirstServer = 2;
constexpr PeerId kWorker = 3;
constexpr PeerId kHostedServer = 4;
constexpr int64_t kSteadyStep = 2;  // The first step allocates, and plans its products.
constexpr int kBatch = 3;
constexpr int kMostWaits = 3;
constexpr int kMostMessages = 40;

// Keeps the exported weights, and nothing else.
class ExportOnlyDisk : public ps::Recorder, public ps::Archive {
 public:
  std::vector<float> weights;

 private:
  void OnMembers(const std::vector<ProcessEntry>& /*servers*/,
                 const std::vector<ProcessEntry>& /*workers*/) override {}
  absl::Status OnResolved(const Config& /*config*/, const Manifest& manifest,
                          int64_t /*total_steps*/) override {
    weights.resize(manifest.parameters.total_size());
    return {};
  }
  absl::Status OnStart(const Position& /*position*/) override { return {}; }
  absl::Status OnRows(int64_t /*end*/, std::string_view /*predictions*/) override { return {}; }
  void OnEvaluation(int64_t /*step*/, const Tally& /*tally*/, const Scores& /*scores*/) override {}
  bool WantsWeights(bool last) const override { return last; }
  absl::Status OnWeights(int64_t offset, const Payload& values) override {
    std::ranges::copy(values.As<float>(), weights.begin() + offset);
    return {};
  }
  absl::Status OnFinished(const Position& /*position*/, ps::Ending::Cause /*cause*/) override {
    return {};
  }

  absl::Status SaveTerms(const ps::Terms& /*terms*/) override { return {}; }
  absl::StatusOr<std::optional<Commit>> OpenNewest() override { return std::nullopt; }
  absl::StatusOr<Payload> Read(int /*chunk*/) override { return absl::NotFoundError("no state"); }
  SaveTicket BeginSave(const Config& /*config*/, const Manifest& /*manifest*/,
                       const Commit& /*commit*/, const SavePlan& /*plan*/) override {
    saved_.reset();
    return {};
  }
  void Save(int /*chunk*/, const Payload& /*state*/) override {}
  void EndSave(bool /*whole*/) override { saved_ = absl::OkStatus(); }
  bool Backlogged() override { return false; }
  std::optional<absl::Status> SaveOutcome() override { return saved_; }

  std::optional<absl::Status> saved_;
};

// A job's nodes on one thread: the coordinator, the first server's shard, a worker and, if there is
// a `host`, the worker's shard. Messages take no time, and all of them are counted.
class JobOnOneThread final : public worker::NodeHandle {
 public:
  JobOnOneThread(const Config& config, ShardHost* host)
      : coordinator_(config, {.first_server = kFirstServer, .terms = {.job = 1}}, disk_, disk_) {
    AddServer(kFirstServer, /*hosted_by=*/0, ps::HostStoreFactory(/*threads=*/1));
    if (host != nullptr) {
      AddServer(kHostedServer, kWorker, std::bind_front(&ShardHost::MakeStore, host));
      worker_.SetHostedShard(kHostedServer);
    }
    PassTime(absl::ZeroDuration());
  }

  const Config& config() const override { return worker_.config().value(); }
  SharedSegment* CreateSegment(size_t /*bytes*/) override { return nullptr; }
  void Call(absl::FunctionRef<void(worker::WorkerNode&)> action) override {
    action(worker_);
    DeliverAll();
  }
  std::optional<absl::Status> Await(
      absl::FunctionRef<bool(worker::WorkerNode&)> condition) override {
    while (!worker_.outcome() && !condition(worker_)) {
      CHECK_LT(now_, absl::UnixEpoch() + absl::Minutes(1)) << "the job makes no progress";
      PassTime(kHeartbeatInterval);
    }
    return worker_.outcome();
  }

  void PassTime(absl::Duration time) {
    now_ += time;
    for (const auto& [id, node] : nodes_) node->Tick(now_);
    DeliverAll();
  }

  int64_t messages() const { return messages_; }
  const std::vector<float>& exported() const { return disk_.weights; }

 private:
  void AddServer(PeerId id, PeerId hosted_by, const ps::StoreFactory& make_store) {
    const Hello hello{.role = Role::kServer, .address = "127.0.0.1:1", .hosted_by = hosted_by};
    nodes_[id] = &servers_.emplace_back(id, hello, absl::Minutes(1), make_store);
  }

  void DeliverAll() {
    for (int64_t before = -1; std::exchange(before, messages_) != messages_;) {
      for (const auto& [id, node] : nodes_) {
        for (Message& message : node->TakeMessages()) {
          ++messages_;
          Node* const receiver = nodes_.at(message.to);
          receiver->Receive(std::exchange(message, {}));
        }
      }
    }
  }

  ExportOnlyDisk disk_;
  ps::Coordinator coordinator_;
  std::deque<ps::ShardNode> servers_;
  worker::WorkerNode worker_{kWorker, Hello{}, absl::Minutes(1)};
  std::map<PeerId, Node*> nodes_ = {{kCoordinator, &coordinator_}, {kWorker, &worker_}};
  absl::Time now_ = absl::UnixEpoch();
  int64_t messages_ = 0;
};

// The larger model has several times the chunks, because frozen tensors lie between the others.
Problem MakeProblem(bool large) {
  BertConfig config = TinyBert(0.1F);
  config.hidden_size = 12;
  config.vocab_size = large ? 6000 : 2000;
  config.num_hidden_layers = large ? 4 : 1;
  Problem problem = BertProblem(config);
  const size_t tensors = problem.model->parameters().tensors().size();
  for (size_t tensor = 1; large && tensor < tensors; tensor += 2) problem.model->Freeze(tensor);
  return problem;
}

struct StepCost {
  std::string Text() const {
    return absl::StrFormat("%d bytes up, %d down, %d waits, %d messages", counters.bytes_to_devices,
                           counters.bytes_to_host, counters.waits, messages);
  }

  emulator::Counters counters;
  int64_t messages = 0;
  std::vector<float> final_weights;
};

class SteadyStepTest : public testing::TestWithParam<std::tuple<bool, const char*, bool, int>> {
 protected:
  Config MakeConfig(bool on_gpu) const {
    const std::string yaml = absl::StrFormat(
        "output_dir: /unused\ndata.train: /unused\noptimizer.type: %s\n"
        "train: {max_steps: %d, global_batch_size: %d, micro_batch_size: 1, deterministic: %v}\n"
        "cluster: {workers: 1, servers: 1, transport: tcp, shards_on: %s}\n",
        optimizer_, kSteadyStep + 1, kBatch, deterministic_, on_gpu ? "gpu" : "cpu");
    return ParseConfig(yaml, "job", {}).value();
  }

  // Runs the job as the built-in worker does. Each lease lasts one heartbeat of every node.
  StepCost RunJob(bool on_gpu) {
    std::vector<int> ordinals = {0, 1, 2};
    ordinals.resize(gpus_);
    const std::unique_ptr<DeviceGroup> devices = cuda::MakeDeviceGroup(ordinals).value();
    const Engine::Options options{
        .micro_batch_size = 1, .deterministic = deterministic_, .frozen_weights_stay = true};
    const std::unique_ptr<Engine> engine =
        Engine::Create(*problem_.model, *devices, options).value();
    ShardHost* const host = on_gpu ? devices->shard_host() : nullptr;
    JobOnOneThread job(MakeConfig(on_gpu), host);
    worker::LeaseLoop loop(job, StepPlan::Create(job.config(), problem_.data.size()).value());
    loop.MakeOffer({{.parameters = parameters(),
                     .train_samples = problem_.data.size(),
                     .traits = {.fixed_micro_batch_size = deterministic_ ? 1 : 0}},
                    DeviceKind::kCuda},
                   engine->weights(), worker::WeightsAccess::kCopy, [&](bool /*overwritten*/) {
                     std::mt19937 generator(1);
                     std::uniform_real_distribution<float> draw(-0.5F, 0.5F);
                     for (float& weight : engine->weights()) weight = draw(generator);
                     return absl::OkStatus();
                   });

    std::map<int64_t, StepCost> totals_at_step;
    while (const std::optional<Lease> lease = loop.Next().value()) {
      totals_at_step.try_emplace(lease->step, emulator::ReadCounters(), job.messages());
      EXPECT_EQ(loop.on_devices(), on_gpu);
      loop.PullWeights();
      CHECK(loop.AwaitWeights(parameters().total_size()));
      if (on_gpu) host->UseWeights(loop.TakeDeviceWeights().value());
      const LeaseResult result{.tally = engine
                                            ->Train(problem_.data, loop.SamplesIn(lease->step),
                                                    lease->step,
                                                    /*epoch=*/0, {lease->total})
                                            .value()};
      job.PassTime(kHeartbeatInterval);
      if (on_gpu) {
        loop.Finish(result, host->LendGradient());
      } else if (deterministic_) {
        loop.Finish(result, engine->fixed_point_gradient());
      } else {
        loop.Finish(result, engine->gradient());
      }
    }
    const StepCost& from = totals_at_step.at(kSteadyStep);
    const StepCost& to = totals_at_step.at(kSteadyStep + 1);
    return {{to.counters.bytes_to_devices - from.counters.bytes_to_devices,
             to.counters.bytes_to_host - from.counters.bytes_to_host,
             to.counters.waits - from.counters.waits},
            to.messages - from.messages,
            job.exported()};
  }

  const ParameterList& parameters() const { return problem_.model->parameters(); }

  const Problem problem_ = MakeProblem(std::get<0>(GetParam()));
  const std::string optimizer_ = std::get<1>(GetParam());
  const bool deterministic_ = std::get<2>(GetParam());
  const int gpus_ = std::get<3>(GetParam());
  const emulator::ScopedVariable machine_ = emulator::WithGpus(3);
};

INSTANTIATE_TEST_SUITE_P(Jobs, SteadyStepTest,
                         testing::Combine(testing::Bool(), testing::Values("adamw", "lamb"),
                                          testing::Bool(), testing::Values(1, 3)));

TEST_P(SteadyStepTest, StaysOnTheGpuWithFewWaitsAndMessages) {
  // To the GPUs go the batch and the store's tables; from them, the losses and the norms. The sum
  // and its norms each have a table of chunks. The update has a table of segments, which are the
  // parts of tensors in chunks, and so has LAMB's measurement.
  constexpr int64_t kChunkEntryBytes = 24;
  constexpr int64_t kSegmentEntryBytes = 88;
  const int64_t chunks = ChunkLayout(parameters()).trained().size();
  const int64_t segments = chunks + std::ssize(parameters().tensors());
  const int64_t most_to_devices =
      256 * kBatch + 2 * kChunkEntryBytes * chunks + 2 * kSegmentEntryBytes * segments;
  const int64_t most_to_host = 16 * kBatch + 8 * (chunks + 2 * segments);

  const StepCost on_gpu = RunJob(/*on_gpu=*/true);
  EXPECT_LE(on_gpu.counters.bytes_to_devices, most_to_devices);
  EXPECT_LE(on_gpu.counters.bytes_to_host, most_to_host);
  EXPECT_GE(on_gpu.counters.waits, 2);  // The host needs the loss, and then the norms.
  EXPECT_LE(on_gpu.counters.waits, kMostWaits);
  EXPECT_LE(on_gpu.messages, kMostMessages);

  // A shard on the host has no norms to wait for, but needs far more bytes and messages.
  const StepCost on_host = RunJob(/*on_gpu=*/false);
  EXPECT_GT(on_host.counters.bytes_to_devices, 8 * most_to_devices);
  EXPECT_GT(on_host.counters.bytes_to_host, 8 * most_to_host);
  EXPECT_GT(on_host.messages, kMostMessages);
  if (deterministic_) {
    EXPECT_TRUE(on_gpu.final_weights == on_host.final_weights);
  }
  EXPECT_LT(RelativeDistance(on_gpu.final_weights, on_host.final_weights), 1e-4);
  RecordProperty("on_gpu", on_gpu.Text());
  RecordProperty("on_host", on_host.Text());
}

TEST(SteadyStepModels, DifferInChunks) {
  EXPECT_GT(ChunkLayout(MakeProblem(/*large=*/true).model->parameters()).chunks(),
            3 * ChunkLayout(MakeProblem(/*large=*/false).model->parameters()).chunks());
}

}  // namespace
}  // namespace shoal
