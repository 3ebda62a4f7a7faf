// Leases whose weights and gradient stay on the GPUs, against those that go through the host.
#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ps/shard/host_store.h"
#include "ps/shard/test_support.h"
#include "tests/cuda_emulator/counters.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/cuda/cuda_device.h"
#include "worker/backend/plugin/shard_host.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

using testing::HasSubstr;

const Packing kOnDevices = {.on_devices = true};
constexpr int32_t kSamples[] = {40, 7, 19, 3, 88, 61};

struct JobOptions {
  std::vector<int> ordinals;
  Precision precision = Precision::kFp32;
  bool deterministic = false;
  bool frozen = false;
  bool store_on_host = false;
};

Problem MakeProblem(bool frozen) {
  BertConfig config = TinyBert(0.2F);
  config.num_hidden_layers = 1;
  Problem problem = BertProblem(config);
  const size_t last = problem.model->parameters().tensors().size() - 1;
  for (size_t i = 0; frozen && i <= last; ++i) {
    if (i < 6 || i % 4 == 3 || i == last) problem.model->Freeze(i);
  }
  return problem;
}

// A worker and the only shard, with no protocol between them.
class Job {
 public:
  explicit Job(const JobOptions& options)
      : options_(options),
        problem_(MakeProblem(options.frozen)),
        spec_{.layout = ChunkLayout(problem_.model->parameters()),
              .fixed_point = options.deterministic},
        group_(cuda::MakeDeviceGroup(options.ordinals, options.precision).value()),
        store_(options.store_on_host ? ps::HostStoreFactory(1)(spec_) : host().MakeStore(spec_)) {
    Engine::Options engine = {.micro_batch_size = 2, .deterministic = options.deterministic};
    engine.frozen_weights_stay = true;
    engine_ = Engine::Create(*problem_.model, *group_, engine).value();
    std::vector<float> weights(size());
    problem_.model->InitializeWeights(1, absl::MakeSpan(weights));
    for (int chunk = 0; chunk < spec_.chunks(); ++chunk) {
      store_->Fill(chunk, Cut<float>(weights, chunk));
    }
  }

  ShardHost& host() { return *group_->shard_host(); }
  ps::ShardStore& store() { return *store_; }
  int64_t size() const { return problem_.model->parameters().total_size(); }
  Payload LendWeights() { return store_->ReadWeights(0, kOnDevices); }

  absl::StatusOr<Tally> Train(absl::Span<const int32_t> samples, float loss_scale = 1) {
    RoundTotals totals = problem_.data.TotalsOf(kSamples);
    totals.loss_scale = loss_scale;
    return engine_->Train(problem_.data, samples, step_, /*epoch=*/0, totals);
  }

  double EvaluationLoss() {
    return engine_->Evaluate(problem_.data, kSamples, {}, problem_.data.TotalsOf(kSamples))
        ->loss_sum;
  }

  void AddFromDevices(const Payload& gradient, bool first, bool last) {
    std::vector<ps::ShardStore::Addend> addends;
    addends.reserve(spec_.trained_chunks());
    for (int chunk = 0; chunk < spec_.trained_chunks(); ++chunk) {
      addends.push_back({chunk, gradient, kOnDevices, first, last});
    }
    store_->Add(step_, addends);
  }

  // Takes a step with a lease for each letter of `paths`: 'd' on the devices, 'h' through the host.
  // Returns its losses and norms. The weights are read once, so that no later read orders the
  // leases after the store's work.
  std::vector<double> Step(std::string_view paths) {
    if (paths.find('h') != std::string_view::npos) PullToHost();
    Payload weights = paths.find('d') != std::string_view::npos ? LendWeights() : Payload();
    std::vector<double> results;
    const size_t samples = std::size(kSamples) / paths.size();
    for (size_t lease = 0; lease < paths.size(); ++lease) {
      if (paths[lease] == 'd') host().UseWeights(weights);
      results.push_back(Train(absl::MakeConstSpan(kSamples).subspan(lease * samples, samples),
                              options_.precision == Precision::kFp16 ? 8 : 1)
                            ->loss_sum);
      if (paths[lease] == 'd') {
        AddFromDevices(host().LendGradient(), lease == 0, lease + 1 == paths.size());
      } else {
        AddFromHost(lease == 0, lease + 1 == paths.size());
      }
    }
    weights = {};
    const UpdatePlan plan = {
        {size(), AdamwCoefficients{1, 0.99F, 0.1F, 0.9F, 0.1F, 0.01F, 1, 1e-6F}}};
    for (const double norm : store_->SquaredNorms(step_)) results.push_back(norm);
    for (const TensorNorms& part : store_->Measure(step_, plan)) results.push_back(part.direction);
    store_->Update(step_, plan);
    store_->DropSums(step_++);
    return results;
  }

  std::string State() const {
    std::string state;
    for (int chunk = 0; chunk < spec_.chunks(); ++chunk) state += store_->ReadState(chunk).bytes();
    return state;
  }

 private:
  template <typename Number>
  Payload Cut(absl::Span<const Number> flat, int chunk) const {
    const auto part = flat.subspan(spec_.layout.Offset(chunk), spec_.layout.Size(chunk));
    return ps::MakePayload(std::vector(part.begin(), part.end()));
  }

  void PullToHost() {
    for (int chunk = 0; chunk < spec_.chunks(); ++chunk) {
      const Payload weights = store_->ReadWeights(chunk, {});
      std::ranges::copy(weights.As<float>(), &engine_->weights()[spec_.layout.Offset(chunk)]);
    }
  }

  void AddFromHost(bool first, bool last) {
    for (int chunk = 0; chunk < spec_.trained_chunks(); ++chunk) {
      const Payload values = options_.deterministic ? Cut(engine_->fixed_point_gradient(), chunk)
                                                    : Cut(engine_->gradient(), chunk);
      store_->Add(step_, {{chunk, values, {}, first, last}});
    }
  }

  JobOptions options_;
  Problem problem_;
  ps::StoreSpec spec_;
  std::unique_ptr<DeviceGroup> group_;
  std::unique_ptr<ps::ShardStore> store_;
  std::unique_ptr<Engine> engine_;
  int64_t step_ = 1;
};

class DeviceLeaseTest : public testing::TestWithParam<std::vector<int>> {
  const emulator::ScopedVariable gpus_ = emulator::WithGpus(3);
};
INSTANTIATE_TEST_SUITE_P(Gpus, DeviceLeaseTest,
                         testing::Values(std::vector{1}, std::vector{2, 0}, std::vector{0, 1, 2}));

// The emulator's collectives all add in the order of the ranks, so floats agree in every bit too.
void ExpectTheBitsOfTheHostsPath(JobOptions options) {
  Job tested(options);
  options.store_on_host = true;
  Job reference(options);
  for (const std::string_view paths : {"d", "ddh", "d", "h"}) {
    const std::vector<double> expected = reference.Step(std::string(paths.size(), 'h'));
    ASSERT_TRUE(std::isnormal(expected.back()));
    ASSERT_EQ(tested.Step(paths), expected) << paths;
  }
  EXPECT_TRUE(tested.State() == reference.State());
}

TEST_P(DeviceLeaseTest, GivesTheBitsOfTheHostsPath) { ExpectTheBitsOfTheHostsPath({GetParam()}); }

TEST_P(DeviceLeaseTest, GivesTheBitsOfTheHostsPathWithALossScaleAndFrozenTensors) {
  ExpectTheBitsOfTheHostsPath(
      {GetParam(), Precision::kFp16, /*deterministic=*/false, /*frozen=*/true});
}

TEST_P(DeviceLeaseTest, GivesTheBitsOfTheHostsPathInFixedPoint) {
  ExpectTheBitsOfTheHostsPath(
      {GetParam(), Precision::kBf16, /*deterministic=*/true, /*frozen=*/true});
}

TEST_P(DeviceLeaseTest, ASteadyStepWaitsThreeTimesAndCopiesOnlyInputsTablesAndNorms) {
  for (const bool deterministic : {false, true}) {
    Job job({GetParam(), Precision::kBf16, deterministic});
    for (int step = 0; step < 2; ++step) job.Step("d");
    const emulator::Counters before = emulator::ReadCounters();
    job.Step("d");
    const emulator::Counters after = emulator::ReadCounters();
    EXPECT_EQ(after.waits - before.waits, 3);
    // Weights or a gradient would take four bytes a parameter.
    EXPECT_LT(after.bytes_to_devices - before.bytes_to_devices, 3 * job.size());
    EXPECT_LT(after.bytes_to_host - before.bytes_to_host, job.size());
  }
}

TEST_P(DeviceLeaseTest, LentWeightsDoNotChangeUnderUpdates) {
  Job job({GetParam()});
  const auto loss_with = [&](const Payload& weights) {
    job.host().UseWeights(weights);
    return job.EvaluationLoss();
  };
  const Payload first = job.LendWeights();
  const double first_loss = loss_with(first);
  job.Step("d");
  const Payload second = job.LendWeights();
  const double second_loss = loss_with(second);
  job.Step("d");
  EXPECT_NE(second_loss, first_loss);
  EXPECT_EQ(loss_with(first), first_loss);
  EXPECT_EQ(loss_with(second), second_loss);
}

TEST_P(DeviceLeaseTest, AnOverflowInFixedPointGivesANanLoss) {
  Job job({GetParam(), Precision::kFp32, /*deterministic=*/true});
  job.host().UseWeights(job.LendWeights());
  // The losses stay finite, while the gradient does not.
  EXPECT_TRUE(std::isnan(job.Train(kSamples, /*loss_scale=*/INFINITY)->loss_sum));
  EXPECT_TRUE(std::isfinite(job.Step("d").front()));
}

class ShardHostTest : public testing::Test {
  const emulator::ScopedVariable gpus_ = emulator::WithGpus(2);
};

TEST_F(ShardHostTest, AGradientThatTheNextLeaseHasTakenBackIsNeverAdded) {
  Job job({{0}});
  job.host().UseWeights(job.LendWeights());
  ASSERT_TRUE(job.Train(kSamples).ok());
  const Payload gradient = job.host().LendGradient();
  job.host().UseWeights(job.LendWeights());
  ASSERT_TRUE(job.Train(kSamples).ok());
  job.AddFromDevices(gradient, true, true);
  EXPECT_THAT(job.store().status().message(), HasSubstr("took back its gradient"));
}

TEST_F(ShardHostTest, ALeaseThatSumsNothingLendsNoEarlierGradient) {
  Job job({{0}});
  job.Step("d");
  job.host().UseWeights(job.LendWeights());
  job.EvaluationLoss();
  EXPECT_EQ(job.host().LendGradient().size(), 0);
}

TEST_F(ShardHostTest, AnErrorOfNcclEndsTheLeaseAndSparesTheStore) {
  Job job({{0, 1}});
  const std::string state = job.State();
  job.host().UseWeights(job.LendWeights());
  const auto fault = emulator::WithFault(emulator::kNcclError);
  EXPECT_THAT(job.Train(kSamples).status().message(), HasSubstr("NCCL"));
  EXPECT_TRUE(job.State() == state);
}

TEST_F(ShardHostTest, WorkspacesLeaveWhatIsSetAside) {
  const auto group = cuda::MakeDeviceGroup({0, 1}).value();
  const size_t free = group->shard_host()->FreeBytes().value();
  group->shard_host()->SetAside(free - 4000);
  EXPECT_EQ(group->PreferredWorkspaceBytes(), 3000);
  group->shard_host()->SetAside(2 * free);
  EXPECT_EQ(group->PreferredWorkspaceBytes(), 0);
}

}  // namespace
}  // namespace shoal
