#include "worker/hosting/shard_choice.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace shoal::worker {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr size_t kMib = 1 << 20;

class ShardChoiceTest : public testing::Test {
 protected:
  ShardChoiceTest() { config_.cluster.workers = config_.cluster.servers = 1; }

  absl::StatusOr<ShardChoice> Choose() { return ChooseShards(config_, worker_); }
  std::string Note() { return Choose().value().Note(); }

  Config config_;
  GpuRoom room_{.free = 100 * kMib, .stores = 30 * kMib, .workspace = 20 * kMib};
  absl::Status comparison_;
  absl::Status joining_;
  std::vector<std::string> calls_;
  ShardCandidate worker_{.on_coordinators_machine = true,
                         .supervised = true,
                         .measure_room = [this] { return room_; },
                         .compare_stores =
                             [this] {
                               calls_.emplace_back("compare");
                               return comparison_;
                             },
                         .join =
                             [this] {
                               calls_.emplace_back("join");
                               return joining_;
                             }};
};

TEST_F(ShardChoiceTest, AutoTakesAGpuThatHasRoomToSpare) {
  const ShardChoice choice = Choose().value();
  EXPECT_TRUE(choice.on_gpu);
  EXPECT_EQ(choice.store_bytes, room_.stores);
  EXPECT_THAT(choice.Note(), HasSubstr("Shards: gpu, because "));
  EXPECT_THAT(calls_, ElementsAre("compare", "join"));
}

TEST_F(ShardChoiceTest, AutoLeavesHalfOfTheFreeMemory) {
  ++room_.workspace;
  EXPECT_EQ(Note(),
            "Shards: cpu, because the state (30.0 MiB) and a micro-batch (20.0 MiB) would take "
            "more than half of the 100.0 MiB that a GPU has free");
  EXPECT_THAT(calls_, IsEmpty());
}

TEST_F(ShardChoiceTest, AutoSaysWhatElseKeepsTheShardOnTheHost) {
  joining_ = absl::UnavailableError("refused");
  EXPECT_EQ(Note(), "Shards: cpu, because the GPU's shard could not join: refused");
  calls_.clear();
  comparison_ = absl::InternalError("a norm differs");
  EXPECT_THAT(Note(), HasSubstr("cpu, because the GPU's updates fail their check: a norm differs"));
  worker_.supervised = false;
  EXPECT_THAT(Note(), HasSubstr("started by hand"));
  worker_.on_coordinators_machine = false;
  EXPECT_THAT(Note(), HasSubstr("not on the first server's machine"));
  worker_.precision = Precision::kBf16;
  EXPECT_THAT(Note(), HasSubstr("cluster.wire is bf16"));
  config_.cluster.workers = 2;
  EXPECT_THAT(Note(), HasSubstr("cluster.workers is not 1"));
  EXPECT_THAT(calls_, ElementsAre("compare"));
}

TEST_F(ShardChoiceTest, GpuNeedsOnlyRoomForTheState) {
  config_.cluster.shards_on = ShardsOn::kGpu;
  config_.cluster.workers = 2;
  worker_.on_coordinators_machine = worker_.supervised = false;
  room_.stores = room_.free;
  EXPECT_EQ(Note(), "Shards: gpu, because cluster.shards_on is gpu");
}

TEST_F(ShardChoiceTest, GpuIsAnErrorForAFirstWorkerThatCannotHoldAShard) {
  config_.cluster.shards_on = ShardsOn::kGpu;
  const auto expect_error = [&](const char* cause) {
    const absl::Status status = Choose().status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
    EXPECT_THAT(status.message(), HasSubstr("cluster.shards_on is gpu, but "));
    EXPECT_THAT(status.message(), HasSubstr(cause));
  };
  comparison_ = absl::InternalError("a norm differs");
  expect_error("a norm differs");
  room_.stores = 101 * kMib;
  expect_error("the state needs 101.0 MiB of a GPU that has 100.0 MiB free");
  worker_.why_no_gpu = "no NVIDIA driver was found";
  expect_error("no NVIDIA driver was found");
}

TEST_F(ShardChoiceTest, ALaterWorkerJoinsWithoutAShard) {
  config_.cluster.shards_on = ShardsOn::kGpu;
  config_.cluster.device = DeviceKind::kCuda;
  config_.train.precision = Precision::kFp32;
  worker_.why_no_gpu = "the CPU was asked for";
  worker_.supervised = false;
  EXPECT_FALSE(Choose().value().on_gpu);
  worker_.supervised = true;
  EXPECT_FALSE(Choose().ok());
}

}  // namespace
}  // namespace shoal::worker
