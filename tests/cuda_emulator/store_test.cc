// A shard's store on one, two and three GPUs, with payloads on the host.
#include <cfloat>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ps/shard/host_store.h"
#include "ps/shard/test_support.h"
#include "tests/cuda_emulator/counters.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/memory.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/conformance/store_comparison.h"
#include "worker/backend/cuda/gpu_store.h"
#include "worker/backend/cuda/gpu_streams.h"
#include "worker/backend/cuda/store_layout.h"

namespace shoal::ps {
namespace {

using conformance::CompareStores;
using testing::AllOf;
using testing::HasSubstr;

// The suites that other files define have no fixture in which to set this.
const emulator::ScopedVariable kThreeGpus = emulator::WithGpus(3);

StoreFactory OnGpus(const std::vector<int>& ordinals, absl::Duration timeout = absl::Minutes(1)) {
  return [=](const StoreSpec& spec) {
    return cuda::MakeGpuStore(spec, *cuda::GpuStreams::Create(ordinals, timeout).value());
  };
}

StoreSpec OneTensor(int64_t size) {
  ParameterList parameters;
  parameters.Add("all", {size}, true);
  return {.layout = ChunkLayout(parameters)};
}

// Fills each chunk's weights with `weight`, and completes its sum of step 1 with `sum`.
void FillAndAdd(ShardStore& store, const StoreSpec& spec, float weight, float sum) {
  for (int index = 0; index < spec.chunks(); ++index) {
    store.Fill(index, Filled(spec.layout.Size(index), weight));
    store.Add(1, {{index, Filled(spec.layout.Size(index), sum), {}, true, true}});
  }
}

ParameterList DrawModel(std::mt19937& random) {
  ParameterList parameters;
  const size_t tensors = 1 + random() % 12;
  for (size_t i = 0; i < tensors; ++i) {
    const auto size = static_cast<int64_t>(1 + random() % (2 << random() % 13));
    parameters.Add(std::to_string(i), {size}, true);
    if (random() % 5 == 0) parameters.Freeze(i);
    if (random() % 5 == 0) parameters.SetUpdateRule(i, UpdateRule::kAdd);
  }
  return parameters;
}

INSTANTIATE_TEST_SUITE_P(Gpus, ShardStoreTest,
                         testing::Values(OnGpus({1}), OnGpus({2, 0}), OnGpus({0, 1, 2})));

TEST(GpuStore, PassesTheCheckAtStartAndFreesAllThatItTook) {
  const size_t allocations = emulator::AllocationCount();
  EXPECT_EQ(CompareStores(OnGpus({0})), absl::OkStatus());
  EXPECT_EQ(CompareStores(OnGpus({2, 1, 0})), absl::OkStatus());
  EXPECT_EQ(emulator::AllocationCount(), allocations);
}

TEST(GpuStore, TheCheckAtStartNamesWhatDiffers) {
  ParameterList parameters;
  parameters.Add("first", {64}, true);
  parameters.Add("second", {64}, true);
  // This store takes the other shard's place in the flat space, and so applies another rule.
  const auto misplaced = [](StoreSpec spec) {
    spec.shard = 1;
    return HostStoreFactory(1)(spec);
  };
  EXPECT_THAT(CompareStores(misplaced, {.parameters = parameters, .shards = 2}).message(),
              HasSubstr("the updated state of chunk 0: number"));
}

TEST(GpuStore, GivesTheHostsBitsForRandomModels) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    const int shards = 1 + static_cast<int>(random() % 4);
    std::vector<int> ordinals = {1, 2, 0};
    ordinals.resize(1 + seed % 3);
    EXPECT_EQ(CompareStores(OnGpus(ordinals), {.parameters = DrawModel(random),
                                               .shard = static_cast<int>(random() % shards),
                                               .shards = shards,
                                               .fixed_point = seed % 4 == 0,
                                               .steps = 2,
                                               .seed = seed}),
              absl::OkStatus())
        << "seed " << seed;
  }
}

TEST(GpuStore, GivesTheHostsBitsForChunksOfTheLargestSize) {
  ParameterList parameters;
  parameters.Add("first", {100'003}, true);
  parameters.Add("second", {30 * ChunkLayout::kMaxChunkSize}, true);
  // The seed gives the first tensor AdamW, and the chunk values of ordinary size.
  EXPECT_EQ(CompareStores(OnGpus({0}), {.parameters = parameters, .shards = 31, .seed = 35}),
            absl::OkStatus());
}

TEST(GpuStore, FlushesAsX86DoesAtTheEdgeOfTheNormalRange) {
  // Both products round to FLT_MIN, but the first does so only on the coarse grid of subnormals.
  constexpr float kFlushedFactor = 0x1.fffffep-1F;
  constexpr float kKeptWeight = 0x1.000002p-126F;
  constexpr float kKeptFactor = 0x1.fffffcp-1F;
  const StoreSpec spec = OneTensor(1);
  for (const StoreFactory& make_store : {HostStoreFactory(1), OnGpus({0})}) {
    const auto decayed = [&](float weight, float decay) {
      const auto store = make_store(spec);
      FillAndAdd(*store, spec, weight, 0);
      store->Update(1, {{1, AdamwCoefficients{.decay = decay, .eps = 1}}});
      return store->ReadWeights(0, {}).As<float>()[0];
    };
    EXPECT_EQ(decayed(FLT_MIN, kFlushedFactor), 0);
    EXPECT_EQ(decayed(kKeptWeight, kKeptFactor), FLT_MIN);
  }
}

TEST(GpuStore, TakesTheNormsOfASumOnce) {
  const StoreSpec spec = OneTensor(1000);
  const auto store = OnGpus({0, 1, 2})(spec);
  FillAndAdd(*store, spec, 1, 2);
  const int64_t waits = emulator::ReadCounters().waits;
  EXPECT_EQ(store->SquaredNorms(1), store->SquaredNorms(1));
  EXPECT_EQ(emulator::ReadCounters().waits, waits + 1);
}

TEST(GpuStore, TakesNoMoreMemoryThanItSays) {
  const StoreSpec spec = OneTensor(500'000);
  const size_t free = emulator::FreeBytes(1);
  const auto store = OnGpus({1})(spec);
  const Payload lent = store->ReadWeights(0, {.on_devices = true});
  store->Fill(0, Filled(spec.layout.Size(0), 1));
  for (const int step : {1, 2}) {
    store->Add(step, {{0, Filled(spec.layout.Size(0), 1), {}, true, true}});
  }
  // What is said includes 32 MiB of scratch, so the arrays are compared apart from that.
  const size_t said = cuda::GpuStoreBytes(spec, 1, 2) - cuda::GpuStoreBytes(OneTensor(1), 1, 2);
  EXPECT_NEAR(free - emulator::FreeBytes(1), said, 200'000);
}

TEST(GpuStore, LentWeightsOutlastTheStoreAndAreFreedOnAnyThread) {
  const size_t allocations = emulator::AllocationCount();
  const StoreSpec spec = OneTensor(1000);
  auto store = OnGpus({1, 2})(spec);
  FillAndAdd(*store, spec, 1, 2);
  Payload lent = store->ReadWeights(0, {.on_devices = true});
  store.reset();
  EXPECT_EQ(emulator::AllocationCount(), allocations + 2);
  std::thread([&] { lent = {}; }).join();
  EXPECT_EQ(emulator::AllocationCount(), allocations);
}

TEST(StoreLayout, GivesEachGpuOneRangeOfAboutTheSameSize) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const ParameterList parameters = DrawModel(random);
    const StoreSpec spec = {.layout = ChunkLayout(parameters)};
    const int gpus = 1 + static_cast<int>(seed % 8);
    const cuda::StoreLayout layout(spec, gpus);
    int64_t next = 0;
    for (int gpu = 0; gpu < gpus; ++gpu) {
      const cuda::StoreLayout::Share& share = layout.share(gpu);
      ASSERT_EQ(share.flat.size(), share.weights);
      if (share.weights == 0) continue;
      ASSERT_EQ(share.flat.begin, next);
      next = share.flat.end;
      ASSERT_LE(share.trained, parameters.total_size() / gpus + spec.layout.all().chunk_size + 1);
    }
    ASSERT_EQ(next, parameters.total_size());
  }
}

// Calls every method, none of which may crash or hang after a failure, and returns the status.
std::string UseAndGetFailure(ShardStore& store, const StoreSpec& spec) {
  const UpdatePlan plan = {
      {spec.layout.Offset(spec.chunks() - 1) + spec.layout.Size(spec.chunks() - 1),
       AdamwCoefficients{.eps = 1}}};
  FillAndAdd(store, spec, 1, 2);
  store.SquaredNorms(1);
  store.Measure(1, plan);
  store.ReadSum(1, 0);
  store.HoldState();
  store.Update(1, plan);
  store.DropSums(1);
  store.ReadWeights(0, {WireFormat::kBf16});
  store.ReadWeights(0, {.on_devices = true});
  store.ReadState(0);
  store.ReadHeldState(0);
  return std::string(store.status().message());
}

TEST(GpuStore, ALackOfMemoryOrOfAGpuShowsInItsStatus) {
  const StoreSpec spec = OneTensor(200'000);
  {
    const emulator::ScopedVariable memory("SHOAL_EMULATED_MIB", "2");
    EXPECT_THAT(UseAndGetFailure(*OnGpus({0, 1})(spec), spec),
                AllOf(HasSubstr("out of memory"), HasSubstr("cluster.shards_on")));
  }
  const auto worker = cuda::GpuStreams::Create({2}, absl::Minutes(1)).value();
  const auto fewer = emulator::WithGpus(2);
  EXPECT_THAT(UseAndGetFailure(*cuda::MakeGpuStore(spec, *worker), spec), HasSubstr("cuda:2"));
}

TEST(GpuStore, ACrashOfAnyGpuShowsInItsStatus) {
  const StoreSpec spec = OneTensor(1000);
  const auto fault = emulator::WithFault(emulator::kCrash);
  EXPECT_THAT(UseAndGetFailure(*OnGpus({0, 1, 2})(spec), spec),
              AllOf(HasSubstr("cuda:2"), HasSubstr("illegal"), HasSubstr("cluster.shards_on")));
}

TEST(GpuStoreDeathTest, AHangShowsInItsStatusAndBlocksNoDestructor) {
  // Streams that hang leak their memory, so this runs in a process of its own.
  const auto hang = [] {
    const StoreSpec spec = OneTensor(1000);
    auto worker = cuda::GpuStreams::Create({0}, absl::Milliseconds(50)).value();
    auto memory = worker->compute(0).Allocate(1).value();
    auto store = cuda::MakeGpuStore(spec, *worker);
    const auto fault = emulator::WithFault(emulator::kHang);
    std::cerr << UseAndGetFailure(*store, spec);
    store.reset();
    worker->Drain();
    memory.reset();
    std::_Exit(0);
  };
  EXPECT_EXIT(hang(), testing::ExitedWithCode(0), "did not finish within 50ms.*cluster.shards_on");
}

}  // namespace
}  // namespace shoal::ps
