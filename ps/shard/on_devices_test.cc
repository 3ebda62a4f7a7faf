// A ShardNode's part in messages under Packing::on_devices.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <tuple>
#include <vector>

#include "ps/shard/shard_node.h"
#include "ps/shard/test_support.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr PeerId kServer = 10;
constexpr PeerId kWorker = 11;
constexpr int kChunks = 3;
constexpr int kChunkSize = 64;
const Packing kOnDevices{.on_devices = true};

// An addend's index, and whether it is the first and the last.
using Added = std::tuple<int, bool, bool>;

struct StoreLog {
  bool shares_devices = true;
  std::vector<std::vector<Added>> adds;
  int norm_reads = 0;
  int alive = 0;
  int most_alive = 0;
};

class LoggingStore : public ShardStore {
 public:
  explicit LoggingStore(StoreLog& log) : log_(log) {
    log_.most_alive = std::max(log_.most_alive, ++log_.alive);
  }
  ~LoggingStore() override { --log_.alive; }

 private:
  bool shares_devices_with_worker() const override { return log_.shares_devices; }
  void Fill(int /*index*/, const Payload& /*values*/) override {}
  void Add(int64_t /*step*/, absl::Span<const Addend> addends) override {
    std::vector<Added>& call = log_.adds.emplace_back();
    for (const Addend& addend : addends) call.emplace_back(addend.index, addend.first, addend.last);
  }
  std::vector<double> SquaredNorms(int64_t /*step*/) const override {
    ++log_.norm_reads;
    return std::vector<double>(kChunks);
  }
  std::vector<TensorNorms> Measure(int64_t /*step*/, const UpdatePlan& /*plan*/) const override {
    return {};
  }
  void Update(int64_t /*step*/, const UpdatePlan& /*plan*/) override {}
  void DropSums(int64_t /*last_step*/) override {}
  void HoldState() override {}
  void ReleaseHeldState(int /*end*/) override {}
  Payload ReadWeights(int /*index*/, const Packing& /*packing*/) const override { return {}; }
  Payload ReadSum(int64_t /*step*/, int /*index*/) const override { return {}; }
  Payload ReadState(int /*index*/) const override { return {}; }
  Payload ReadHeldState(int /*index*/) const override { return {}; }

  StoreLog& log_;
};

class ShardOnDevicesTest : public testing::Test {
 protected:
  ShardOnDevicesTest() {
    setup_.parameters.Add("weight", {kChunks * kChunkSize}, /*decays=*/true);
    node_.Tick(absl::UnixEpoch());
    Receive(kCoordinator,
            Welcome{"output_dir: /out\nmodel: {type: external}\ncluster: {servers: 1}\n"});
    Receive(kCoordinator, setup_);
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      Receive(kWorker,
              Push{{1, LeaseKind::kInitialize, 0, 0, 1, 1}, chunk, 0, Filled(kChunkSize, 1)});
    }
  }

  // Returns the answers to the worker.
  std::vector<Body> Receive(PeerId from, Body body, uint64_t term = 1) {
    node_.Receive({from, kServer, /*job=*/1, term, std::move(body)});
    std::vector<Body> answers;
    for (const Message& message : node_.TakeMessages()) {
      if (message.to == kWorker) answers.push_back(message.body);
    }
    return answers;
  }

  static Lease Samples(int64_t begin, int64_t end, int64_t step = 1) {
    return {1, LeaseKind::kTrain, step, begin, end, 4};
  }
  std::vector<Body> PushOnDevices(const Lease& lease, int chunk = 0) {
    return Receive(kWorker, Push{lease, chunk, 0, Filled(1, 0), kOnDevices});
  }

  StoreLog log_;
  ShardSetup setup_{.slot = 0, .servers = {{kServer}}, .sources = {0}};
  ShardNode node_{
      kServer,
      {.role = Role::kServer, .address = "127.0.0.1:1"},
      absl::Seconds(10),
      [this](const StoreSpec& /*spec*/) { return std::make_unique<LoggingStore>(log_); }};
};

TEST_F(ShardOnDevicesTest, APushAddsToTheChunksThatLackItsLeaseInOneCall) {
  Receive(kWorker, Push{Samples(0, 2), 1, 0, Filled(kChunkSize, 1)});
  log_.adds.clear();
  for (const Lease& lease : {Samples(0, 2), Samples(0, 2), Samples(2, 4)}) {
    EXPECT_EQ(std::get<PushAck>(PushOnDevices(lease).at(0)).lease, lease);
  }
  EXPECT_THAT(log_.adds, ElementsAre(ElementsAre(Added(0, true, false), Added(2, true, false)),
                                     ElementsAre(Added(0, false, true), Added(1, false, true),
                                                 Added(2, false, true))));
  EXPECT_TRUE(node_.copy(0)->summed());
}

TEST_F(ShardOnDevicesTest, APullWaitsForItsVersion) {
  EXPECT_THAT(Receive(kWorker, Pull{0, 1, kOnDevices}), IsEmpty());
  PushOnDevices(Samples(0, 4));
  const Weights weights =
      std::get<Weights>(Receive(kCoordinator, ShardOrder{1, Commit{{.step = 1}}}).at(0));
  EXPECT_EQ(weights.version, 1);
  EXPECT_EQ(weights.packing, kOnDevices);
}

TEST_F(ShardOnDevicesTest, RefusesWhatCannotBeOnTheDevices) {
  EXPECT_THAT(PushOnDevices(Samples(0, 4), /*chunk=*/1), IsEmpty());
  EXPECT_THAT(PushOnDevices(Samples(0, 4, /*step=*/2)), IsEmpty());
  EXPECT_THAT(PushOnDevices({1, LeaseKind::kInitialize, 0, 0, 1, 1}), IsEmpty());
  log_.shares_devices = false;
  EXPECT_THAT(PushOnDevices(Samples(0, 4)), IsEmpty());
  EXPECT_THAT(Receive(kWorker, Pull{0, 0, kOnDevices}), IsEmpty());
  EXPECT_THAT(log_.adds, IsEmpty());
}

TEST_F(ShardOnDevicesTest, HeartbeatsDoNotAskTheStoreForNorms) {
  PushOnDevices(Samples(0, 4));
  node_.Tick(absl::UnixEpoch() + kHeartbeatInterval);
  EXPECT_TRUE(std::get<ShardReport>(node_.TakeMessages().at(0).body).sum.has_value());
  EXPECT_EQ(log_.norm_reads, 1);
}

TEST_F(ShardOnDevicesTest, ACopyIsFreedBeforeItsReplacementIsMade) {
  Receive(kCoordinator, setup_, /*term=*/2);
  EXPECT_EQ(node_.copy(0)->version(), -1);
  EXPECT_EQ(log_.most_alive, 1);
}

}  // namespace
}  // namespace shoal::ps
