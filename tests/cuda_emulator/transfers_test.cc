// What a group of GPUs copies to and from the host, from where, and on which threads.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <new>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "common/tensors/fixed_point.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cuda_emulator/counters.h"
#include "tests/cuda_emulator/machine.h"
#include "tests/cuda_emulator/memory.h"
#include "tests/cuda_emulator/scoped_variable.h"
#include "worker/backend/cuda/cuda_device.h"

namespace shoal::cuda {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int kCount = 6001;
constexpr FlatRange kAll = {0, kCount};
constexpr int kRowSize = 50;
constexpr int kChunkSize = 700;

using Gaps = std::vector<FlatRange>;

// Leaves out about `percent` of the rows of a table that begins and ends within buckets.
Gaps RandomGaps(int seed, unsigned percent) {
  std::mt19937 random(seed);
  Gaps gaps;
  for (int64_t row = 101; row < 5101; row += kRowSize) {
    if (random() % 100 >= percent) continue;
    if (gaps.empty() || gaps.back().end != row) gaps.push_back({row, row});
    gaps.back().end += kRowSize;
  }
  return gaps;
}

std::vector<int> UsedIn(FlatRange range, const Gaps& gaps) {
  std::vector<int> used(range.size());
  std::iota(used.begin(), used.end(), range.begin);
  for (const FlatRange& gap : gaps) {
    std::erase_if(used, [&](int i) { return gap.begin <= i && i < gap.end; });
  }
  return used;
}

// Notes whether it is called on another thread than its own, or while a pass is being queued.
class WatchfulHost final : public Flow {
 public:
  void AwaitWeights(FlatRange /*range*/) override {
    misused |= std::this_thread::get_id() != thread || queueing > 0;
  }
  void Release(int64_t /*begin*/) override { AwaitWeights({}); }

  const std::thread::id thread = std::this_thread::get_id();
  std::atomic<int> queueing = 0;
  bool misused = false;
};

// The parameter is the number of GPUs. Every pass copies its GPU's weights into its gradient.
class TransfersTest : public testing::TestWithParam<int> {
 protected:
  void Open(absl::Duration timeout = absl::Minutes(5)) {
    std::vector<int> ordinals(GetParam());
    std::iota(ordinals.begin(), ordinals.end(), 0);
    group_ = MakeDeviceGroup(ordinals, Precision::kFp32, timeout).value();
  }

  void Allocate(FlatRange summed = kAll, bool fixed_point = false) {
    summed_ = summed;
    ASSERT_EQ(group_->AllocateParameters(kCount, summed), absl::OkStatus());
    if (fixed_point) sum_ = group_->MakeFixedPointSum(kCount, summed).value();
  }

  // Makes weight i equal to `first` + i, and those in the gaps NaN.
  static void Fill(absl::Span<float> weights, float first, const Gaps& gaps = {}) {
    std::iota(weights.begin(), weights.end(), first);
    for (const FlatRange& gap : gaps) std::fill_n(&weights[gap.begin], gap.size(), NAN);
  }

  void QueuePass(int gpu) {
    for (int64_t begin = 0; begin < kCount; begin += 1000) {
      const FlatRange range = {begin, std::min<int64_t>(begin + 1000, kCount)};
      group_->flow(gpu)->AwaitWeights(range);
      ++host_.queueing;
      group_->device(gpu).Convert(range.size(), group_->weights(gpu) + begin,
                                  group_->gradient(gpu) + begin);
      --host_.queueing;
    }
    group_->flow(gpu)->Release(0);
  }

  // Runs a lease, and expects the sum of what Fill(first) wrote.
  void ExpectLeaseSums(float first, const Gaps& gaps = {}, FlatRange changed = kAll) {
    group_->SetUnused(gaps);
    group_->Begin(host_, changed);
    ASSERT_EQ(group_->ForEachDevice(GetParam(), [&](int gpu) { QueuePass(gpu); }),
              absl::OkStatus());
    if (sum_) {
      std::vector<const float*> gradients(GetParam());
      for (int gpu = 0; gpu < GetParam(); ++gpu) gradients[gpu] = group_->gradient(gpu);
      sum_->Clear();
      sum_->Add(gradients, FixedPointLimit(GetParam()));
      ASSERT_EQ(sum_->Finish().status(), absl::OkStatus());
    } else {
      ASSERT_EQ(group_->BeginSum(1), absl::OkStatus());
      ASSERT_EQ(group_->FinishSum(), absl::OkStatus());
    }
    ASSERT_EQ(group_->Finish(), absl::OkStatus());
    EXPECT_FALSE(host_.misused);
    for (const int i : UsedIn(summed_, gaps)) {
      ASSERT_EQ(sum_ ? FromFixedPoint(sum_->values()[i]) : group_->host_gradient()[i],
                (first + i) * GetParam())
          << i;
    }
  }

  // Lends the group all chunks of server_ but the fourth, which is expected in the host's buffer.
  void Lend() {
    ASSERT_TRUE(group_->OfferBorrowedWeights([this](FlatRange range) {
      std::vector<BorrowedWeights> found;
      for (int64_t at = range.begin / kChunkSize * kChunkSize; at < range.end; at += kChunkSize) {
        if (at == 3 * kChunkSize || server_ == nullptr) continue;
        found.push_back(
            {at, absl::MakeConstSpan(*server_).subspan(at, kChunkSize), generation_, server_});
      }
      return found;
    }));
  }

  void UpdateServer(float first) {
    Fill(absl::MakeSpan(*server_), first);
    std::ranges::fill(group_->host_weights(), NAN);
    Fill(group_->host_weights().subspan(3 * kChunkSize, kChunkSize), first + 3 * kChunkSize);
  }

  // Runs a lease whose first GPU waits for its weights from within its thread.
  absl::Status WaitOnFirstGpu() {
    group_->Begin(host_, kAll);
    absl::Status waited;
    const auto body = [&](int gpu) {
      QueuePass(gpu);
      if (gpu == 0) waited = group_->device(0).Synchronize();
    };
    EXPECT_EQ(group_->ForEachDevice(GetParam(), body), absl::OkStatus());
    EXPECT_EQ(group_->Finish(), waited);
    return waited;
  }

  const emulator::ScopedVariable gpus_ = emulator::WithGpus(GetParam());
  std::vector<int64_t> offered_ = std::vector<int64_t>(kCount);
  std::shared_ptr<std::vector<float>> server_ = std::make_shared<std::vector<float>>(kCount);
  uint64_t generation_ = 0;
  WatchfulHost host_;
  FlatRange summed_;
  std::unique_ptr<DeviceGroup> group_;
  std::unique_ptr<FixedPointSum> sum_;
};

INSTANTIATE_TEST_SUITE_P(Gpus, TransfersTest, testing::Values(1, 2, 3));

TEST_P(TransfersTest, CopiesNoUnusedRowEitherWay) {
  for (const bool fixed_point : {false, true}) {
    sum_.reset();
    Open();
    Allocate({333, 5900}, fixed_point);
    size_t allocations = 0;
    for (const unsigned percent : {50, 100, 5, 90}) {
      const Gaps gaps = RandomGaps(/*seed=*/1, percent);
      Fill(group_->host_weights(), static_cast<float>(percent), gaps);
      const emulator::Counters before = emulator::ReadCounters();
      ExpectLeaseSums(static_cast<float>(percent), gaps);
      const emulator::Counters after = emulator::ReadCounters();
      // Each GPU also gets the list of gaps, for the weights and for the sum.
      const int64_t lists = 2 * GetParam() * std::ssize(gaps) * 16;
      EXPECT_EQ(after.bytes_to_devices - before.bytes_to_devices,
                4 * std::ssize(UsedIn(kAll, gaps)) + lists);
      const int64_t summed = std::ssize(UsedIn(summed_, gaps));
      EXPECT_EQ(after.bytes_to_host - before.bytes_to_host,
                fixed_point ? 8 * (summed + 1) : 4 * summed);
      if (allocations == 0) allocations = emulator::AllocationCount();
      EXPECT_EQ(emulator::AllocationCount(), allocations);
    }
  }
}

TEST_P(TransfersTest, RowsThatWereLeftOutArriveOnceTheyAreUsed) {
  Open();
  Allocate();
  const Gaps gaps = RandomGaps(/*seed=*/2, 60);
  Fill(group_->host_weights(), 1, gaps);
  ExpectLeaseSums(1, gaps);
  Fill(group_->host_weights(), 1);
  ExpectLeaseSums(1, {}, /*changed=*/{});
}

TEST_P(TransfersTest, TheFixedPointSumLiesInOfferedMemoryOrElseANoticeSaysWhyNot) {
  for (const bool pins : {true, false}) {
    const auto fault = emulator::WithFault(pins ? "" : emulator::kNoPinning);
    sum_.reset();
    Open();
    group_->OfferPushMemory(reinterpret_cast<std::byte*>(offered_.data()), /*fixed_point=*/true);
    Allocate({0, kCount - 1}, /*fixed_point=*/true);
    offered_.back() = 7;
    Fill(group_->host_weights(), 1);
    ExpectLeaseSums(1);
    EXPECT_EQ(sum_->values().data() == offered_.data(), pins);
    EXPECT_EQ(offered_.back(), 7);
    if (!pins) {
      EXPECT_THAT(group_->TakeNotices(), ElementsAre(HasSubstr("through TCP")));
    }
    EXPECT_THAT(group_->TakeNotices(), IsEmpty());
  }
}

TEST_P(TransfersTest, BorrowedWeightsArePinnedOnceAndSkipTheHostsBuffer) {
  Open();
  Lend();
  Allocate();
  const size_t registrations = emulator::RegistrationsMade();
  for (const float first : {1.0F, 2.0F}) {
    UpdateServer(first);
    ExpectLeaseSums(first);
    EXPECT_EQ(std::ranges::count_if(group_->host_weights(), [](float x) { return !std::isnan(x); }),
              kChunkSize);
    EXPECT_EQ(emulator::RegistrationsMade(), registrations + kCount / kChunkSize);
  }
  UpdateServer(3);
  ExpectLeaseSums(3, {{100, 150}, {740, 760}, {1600, 1610}, {2200, 2210}, {2900, 2950}});
  EXPECT_THAT(group_->TakeNotices(), ElementsAre(HasSubstr("straight from")));
}

TEST_P(TransfersTest, PagesThatTheServerHasReplacedAreNotReadThroughTheOldPin) {
  Open();
  Lend();
  Allocate();
  UpdateServer(1);
  ExpectLeaseSums(1);
  const size_t registrations = emulator::RegistrationsMade();
  ++generation_;
  UpdateServer(2);
  ExpectLeaseSums(2);
  EXPECT_EQ(group_->host_weights(), absl::MakeSpan(*server_));
  UpdateServer(3);
  ExpectLeaseSums(3);
  EXPECT_EQ(emulator::RegistrationsMade(), registrations + kCount / kChunkSize);
}

TEST_P(TransfersTest, AServersMemoryIsKeptWhilePinnedAndLetGoOnceUnused) {
  Open();
  Lend();
  Allocate();
  const size_t allocations = emulator::AllocationCount();
  UpdateServer(1);
  ExpectLeaseSums(1);
  const std::weak_ptr<std::vector<float>> dead = std::exchange(server_, nullptr);
  EXPECT_FALSE(dead.expired());
  Fill(group_->host_weights(), 2);
  ExpectLeaseSums(2);
  EXPECT_TRUE(dead.expired());
  EXPECT_EQ(emulator::AllocationCount(), allocations);
}

TEST_P(TransfersTest, BorrowedWeightsThatCannotBePinnedAreCopiedWithOneNotice) {
  for (const std::string_view name : {emulator::kNoPinning, emulator::kNoReadOnlyPinning}) {
    const auto fault = emulator::WithFault(name);
    Open();
    Lend();
    Allocate();
    for (const float first : {1.0F, 2.0F}) {
      UpdateServer(first);
      ExpectLeaseSums(first);
    }
    EXPECT_THAT(group_->TakeNotices(), ElementsAre(HasSubstr("cannot pin a server's")));
  }
}

TEST_P(TransfersTest, EachOfSeveralGpusHasAThreadOfItsOwn) {
  Open();
  std::vector<std::thread::id> ids(GetParam());
  const auto note = [&](int gpu) { ids[gpu] = std::this_thread::get_id(); };
  ASSERT_EQ(group_->ForEachDevice(GetParam(), note), absl::OkStatus());
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), ids.size());
  EXPECT_EQ(std::ranges::count(ids, host_.thread), GetParam() == 1 ? 1 : 0);
  if (GetParam() == 1) return;
  EXPECT_EQ(group_->ForEachDevice(1, [](int) { throw std::bad_alloc(); }).code(),
            absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(group_->ForEachDevice(GetParam(), note), absl::OkStatus());
}

// The first GPU is stuck in NCCL, and would otherwise wait for five minutes.
TEST_P(TransfersTest, ACrashOfTheLastGpuEndsTheWaitOfTheFirst) {
  Open();
  Allocate();
  const auto fault = emulator::WithFault(emulator::kCrash);
  EXPECT_THAT(WaitOnFirstGpu().message(),
              testing::StartsWith("cuda:" + std::to_string(GetParam() - 1) + ": work on the GPU"));
}

// The test has a process of its own, since what a hung GPU holds is leaked on purpose.
using TransfersDeathTest = TransfersTest;
INSTANTIATE_TEST_SUITE_P(Gpus, TransfersDeathTest, testing::Values(2));

TEST_P(TransfersDeathTest, AHangEndsTheWaitOfAGpusThread) {
  const auto hang = [&] {
    Open(absl::Seconds(2));
    Allocate();
    const auto fault = emulator::WithFault(emulator::kHang);
    const absl::Status status = WaitOnFirstGpu();
    group_.reset();
    std::cerr << status;
    std::_Exit(0);
  };
  EXPECT_EXIT(hang(), testing::ExitedWithCode(0), "cuda:0: the GPU did not finish within 2s");
}

}  // namespace
}  // namespace shoal::cuda
