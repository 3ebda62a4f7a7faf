#include "worker/backend/benchmark/store_step.h"

#include <chrono>
#include <cmath>
#include <memory>

#include "absl/functional/function_ref.h"
#include "common/base/status_macros.h"
#include "worker/backend/benchmark/operands.h"
#include "worker/backend/plugin/shard_host.h"

namespace shoal::benchmark {
namespace {

constexpr AdamwCoefficients kAdamw = {.gradient_scale = 1,
                                      .decay = 0.999F,
                                      .one_minus_beta1 = 0.1F,
                                      .beta2 = 0.999F,
                                      .one_minus_beta2 = 0.001F,
                                      .step_size = 1e-4F,
                                      .root_factor = 1,
                                      .eps = 1e-8F};

void FillWeights(ps::ShardStore& store, const ChunkLayout& layout) {
  const auto values = std::make_shared<std::vector<float>>(layout.all().chunk_size);
  for (size_t i = 0; i < values->size(); ++i) (*values)[i] = std::sin(static_cast<float>(i));
  for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
    store.Fill(chunk, Payload(values, absl::MakeConstSpan(*values).first(layout.Size(chunk))));
  }
}

// Runs a lease that leaves random numbers as its gradient.
absl::StatusOr<Payload> MakeGradient(DeviceGroup& group, ps::ShardStore& store, int64_t count) {
  Operands operands(group.device(0), Dtype::kFp32);
  const float* noise = operands.Floats(count);
  RETURN_IF_ERROR(operands.status());
  group.shard_host()->UseWeights(store.ReadWeights(0, {.on_devices = true}));
  IdleFlow host;
  group.Begin(host, {0, count});
  group.device(0).Convert(count, noise, group.gradient(0));
  absl::Status status = group.BeginSum(1);
  if (status.ok()) status = group.FinishSum();
  status.Update(group.Finish());
  RETURN_IF_ERROR(status);
  return group.shard_host()->LendGradient();
}

double SecondsOf(absl::FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

absl::StatusOr<StoreSeconds> TimeStoreSteps(DeviceGroup& group, ParameterList parameters,
                                            int steps) {
  if (group.shard_host() == nullptr) return absl::UnimplementedError("the device holds no shard");
  UpdatePlan plan;
  for (const Parameter& tensor : parameters.tensors()) {
    plan.push_back({tensor.offset + tensor.size, kAdamw});
  }
  // A statistic gets a chunk of its own. Reading that one number is the cheapest way to wait.
  parameters.Add("statistic", {1}, /*decays=*/false);
  parameters.SetUpdateRule(plan.size(), UpdateRule::kAdd);
  const int64_t count = parameters.total_size();
  plan.push_back({count, StatisticCoefficients{.kept = 1, .taken = 1}});
  const ChunkLayout layout(parameters);
  const int last = layout.chunks() - 1;

  RETURN_IF_ERROR(group.AllocateParameters(count, {0, count}));
  const std::unique_ptr<ps::ShardStore> store = group.shard_host()->MakeStore({.layout = layout});
  FillWeights(*store, layout);
  RETURN_IF_ERROR(store->status());
  ASSIGN_OR_RETURN(const Payload gradient, MakeGradient(group, *store, count));
  const Packing on_devices = {.on_devices = true};
  std::vector<ps::ShardStore::Addend> addends;
  for (int chunk = 0; chunk <= last; ++chunk) {
    addends.push_back({chunk, gradient, on_devices, /*first=*/true, /*last=*/true});
  }

  StoreSeconds seconds;
  for (int step = 1; step <= steps + 1; ++step) {
    seconds[0].push_back(SecondsOf([&] {
      store->Add(step, addends);
      store->ReadSum(step, last);
    }));
    seconds[1].push_back(SecondsOf([&] { store->SquaredNorms(step); }));
    seconds[2].push_back(SecondsOf([&] {
      store->Update(step, plan);
      store->ReadWeights(last, {});
    }));
    store->DropSums(step);
    RETURN_IF_ERROR(store->status());
  }
  for (std::vector<double>& part : seconds) part.erase(part.begin());
  return seconds;
}

}  // namespace shoal::benchmark
