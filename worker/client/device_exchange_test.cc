// A WorkerNode whose leases stay on the devices.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <utility>
#include <vector>

#include "worker/client/worker_node.h"

namespace shoal::worker {
namespace {

using ::testing::IsEmpty;
using enum LeaseKind;

constexpr PeerId kWorker = 7;
constexpr PeerId kHosted = 8;
constexpr PeerId kOtherServer = 9;
constexpr int64_t kParameters = 2048;
const Packing kOnDevices{.on_devices = true};

class DeviceExchangeTest : public testing::Test {
 protected:
  DeviceExchangeTest() {
    node_.Tick(now_);
    Deliver(kCoordinator, Welcome{"output_dir: /unused\nmodel: {type: external}\n"});
    Offer offer;
    offer.manifest.parameters.Add("frozen", {kParameters / 2}, /*decays=*/true);
    offer.manifest.parameters.Add("weight", {kParameters / 2}, /*decays=*/true);
    offer.manifest.parameters.Freeze(0);
    node_.SetHostedShard(kHosted);
    node_.MakeOffer(offer, absl::MakeSpan(flat_), WeightsAccess::kCopy, nullptr);
  }

  void Deliver(PeerId from, Body body) {
    node_.Receive({from, kWorker, /*job=*/1, term_, std::move(body)});
  }

  Lease Order(LeaseKind kind, int64_t step, std::vector<Endpoint> servers = {{kHosted, "a"}}) {
    const Lease lease{term_, kind, step, 0, 4, 4};
    Deliver(kCoordinator, WorkerOrder{++sequence_, true, lease, lease.newest_version(), 1 << 20,
                                      std::move(servers)});
    return lease;
  }

  // Returns the messages of one type among those sent since the last call.
  template <typename Type>
  std::vector<Type> Sent() {
    std::vector<Type> found;
    for (const Message& message : node_.TakeMessages()) {
      if (const auto* body = std::get_if<Type>(&message.body)) found.push_back(*body);
    }
    return found;
  }

  static Payload Lend(const std::shared_ptr<int>& owner) {
    return {owner, absl::MakeConstSpan(owner.get(), 1)};
  }

  void Answer(int64_t version) {
    Deliver(kHosted, Weights{0, version, Lend(weights_), kOnDevices});
  }

  // Takes a lease as far as its computation.
  Lease Begin(LeaseKind kind, int64_t step) {
    const Lease lease = Order(kind, step);
    EXPECT_EQ(node_.TakeLease(), lease);
    node_.PullWeights({});
    Answer(lease.newest_version());
    EXPECT_EQ(node_.WeightsReady(1), kParameters);
    return lease;
  }

  // Lets the node inquire, and replies that the request has not come.
  void ShowLoss() {
    for (int tick = 0; tick < 3; ++tick) node_.Tick(now_ += absl::Milliseconds(400));
    for (const Inquiry& inquiry : Sent<Inquiry>()) {
      Deliver(kHosted, InquiryReply{inquiry.chunk, inquiry.serial});
    }
  }

  absl::Time now_ = absl::UnixEpoch();
  uint64_t term_ = 1;
  uint64_t sequence_ = 0;
  std::vector<float> flat_ = std::vector<float>(kParameters);
  const std::shared_ptr<int> weights_ = std::make_shared<int>();
  const std::shared_ptr<int> gradient_ = std::make_shared<int>();
  WorkerNode node_{kWorker, Hello{}, absl::Minutes(1)};
};

TEST_F(DeviceExchangeTest, AStepIsOnePullAndOnePushWhosePayloadsAreLetGo) {
  const Lease lease = Order(kTrain, 3);
  ASSERT_EQ(node_.TakeLease(), lease);
  node_.PullWeights({});
  const std::vector<Pull> pulls = Sent<Pull>();
  ASSERT_EQ(pulls.size(), 1);
  EXPECT_EQ(pulls[0].min_version, 2);
  EXPECT_EQ(pulls[0].packing, kOnDevices);

  Answer(1);
  EXPECT_EQ(node_.WeightsReady(1), std::nullopt);
  EXPECT_FALSE(IsLent(weights_));
  Answer(2);
  EXPECT_EQ(node_.WeightsReady(1), kParameters);
  EXPECT_EQ(node_.TakeDeviceWeights().value().As<int>().data(), weights_.get());
  EXPECT_FALSE(IsLent(weights_));

  node_.Finish({.tally = {1, 4}}, Lend(gradient_));
  std::vector<Push> pushes = Sent<Push>();
  ASSERT_EQ(pushes.size(), 1);
  EXPECT_EQ(pushes[0].read_version, 2);
  EXPECT_EQ(pushes[0].packing, kOnDevices);
  EXPECT_EQ(pushes[0].values.As<int>().data(), gradient_.get());
  pushes.clear();
  Deliver(kHosted, PushAck{lease, 0, 2});
  EXPECT_FALSE(IsLent(gradient_));
  const LeaseResult result = Sent<WorkerReport>().at(0).last_result.value();
  EXPECT_EQ(result.tally, (Tally{1, 4}));
  EXPECT_FALSE(result.abandoned);
}

TEST_F(DeviceExchangeTest, NoLeaseBeginsWhileTheLastGradientIsLent) {
  Begin(kTrain, 1);
  node_.Finish({}, Lend(gradient_));
  std::vector<Push> on_its_way = Sent<Push>();
  const Lease next = Order(kTrain, 2);
  EXPECT_EQ(node_.TakeLease(), std::nullopt);
  on_its_way.clear();
  EXPECT_FALSE(IsLent(gradient_));
  node_.Tick(now_);
  EXPECT_EQ(node_.TakeLease(), next);
}

TEST_F(DeviceExchangeTest, LostRequestsAreRepeated) {
  Order(kTrain, 1);
  node_.TakeLease();
  node_.PullWeights({});
  ShowLoss();
  EXPECT_EQ(Sent<Pull>().size(), 1);
  Answer(0);
  node_.Finish({}, Lend(gradient_));
  ShowLoss();
  EXPECT_EQ(Sent<Push>().size(), 1);
}

TEST_F(DeviceExchangeTest, ASilentShardEndsTheWorker) {
  Order(kTrain, 1);
  node_.TakeLease();
  node_.PullWeights({});
  for (int tick = 0; tick < 10'000 && !node_.outcome(); ++tick) {
    node_.Tick(now_ += absl::Milliseconds(500));
    Order(kTrain, 1);
    node_.TakeMessages();
  }
  EXPECT_THAT(node_.outcome().value().message(), testing::HasSubstr("no answer from the server"));
}

TEST_F(DeviceExchangeTest, NewerWeightsEndTheLease) {
  Order(kTrain, 1);
  node_.TakeLease();
  node_.PullWeights({});
  Answer(1);
  EXPECT_EQ(node_.WeightsReady(1), WorkerNode::kLost);
  EXPECT_FALSE(IsLent(weights_));
  node_.Finish();
  EXPECT_TRUE(Sent<WorkerReport>().back().last_result.value().abandoned);
}

TEST_F(DeviceExchangeTest, AnEvaluationOnlyPulls) {
  Begin(kEvaluate, 2);
  EXPECT_TRUE(node_.on_devices());
  node_.Finish({});
  EXPECT_FALSE(IsLent(weights_));
  EXPECT_THAT(Sent<Push>(), IsEmpty());
}

TEST_F(DeviceExchangeTest, InitialWeightsGoByChunks) {
  Order(kInitialize, 0);
  node_.TakeLease();
  node_.Finish({}, absl::MakeConstSpan(flat_));
  const std::vector<Push> pushes = Sent<Push>();
  EXPECT_GT(pushes.size(), 1);
  EXPECT_THAT(pushes, testing::Each(testing::Field(&Push::packing, Packing())));
}

TEST_F(DeviceExchangeTest, EachTermChoosesItsPath) {
  for (const std::vector<Endpoint>& servers :
       {std::vector<Endpoint>{{kOtherServer, "b"}}, {{kHosted, "a"}, {kOtherServer, "b"}}}) {
    Begin(kTrain, 1);
    EXPECT_TRUE(node_.on_devices());
    node_.TakeMessages();
    ++term_;
    Order(kTrain, 1, servers);
    node_.Finish({}, Lend(gradient_));
    EXPECT_FALSE(IsLent(gradient_));
    // The frozen chunks must come first.
    EXPECT_EQ(node_.TakeLease(), std::nullopt);
    const std::vector<Pull> pulls = Sent<Pull>();
    EXPECT_GT(pulls.size(), 1);
    EXPECT_THAT(pulls, testing::Each(testing::Field(&Pull::packing, Packing())));
    ++term_;
  }
}

}  // namespace
}  // namespace shoal::worker
