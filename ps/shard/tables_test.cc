// A ShardNode's part in a job with tables.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "common/config/file/config_file.h"
#include "common/tables/row_forms.h"
#include "ps/shard/host_store.h"
#include "ps/shard/shard_node.h"
#include "ps/shard/size_errors.h"
#include "ps/shard/test_support.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Servers whose messages to each other arrive at once. The test is their coordinator and worker.
// The model is one table of any ids, whose rows start as zeros and are trained by SGD.
class TablesTest : public testing::Test {
 protected:
  static constexpr PeerId kFirstServer = 10;
  static constexpr PeerId kWorker = 5;

  void Start(int servers, int replicas, int buckets, const TableResources& resources = {}) {
    parameters_.SetTables({table_}, buckets);
    layout_ = ChunkLayout(parameters_);
    for (int slot = 0; slot < servers; ++slot) {
      endpoints_.push_back({kFirstServer + slot, "127.0.0.1:1"});
      nodes_.emplace_back(kFirstServer + slot, Hello{.role = Role::kServer, .address = "a:1"},
                          absl::Seconds(10), HostStoreFactory(1), resources);
      nodes_.back().Tick(absl::UnixEpoch());
      Tell(slot, kCoordinator,
           Welcome{absl::StrCat("output_dir: /out\nmodel: {type: external}\n",
                                "optimizer: {type: sgd}\ncluster: {servers: ", servers,
                                ", replicas: ", replicas, "}\n")});
    }
    for (int slot = 0; slot < servers; ++slot) {
      std::vector<PeerId> sources = {0, endpoints_[ShardOfCopy(slot, 1, servers)].id};
      sources.resize(replicas);
      Tell(slot, kCoordinator, ShardSetup{parameters_, slot, endpoints_, {}, sources});
    }
  }

  void Initialize() {
    const Lease lease{1, LeaseKind::kInitialize, 0, 0, 1, 1};
    for (int number = 0; number < layout_.buckets().end; ++number) {
      const Payload values = layout_.Contains(number) ? Filled(layout_.Size(number), 1)
                                                      : Ones(WeightsForm({table_}), {});
      Tell(number % Servers(), kWorker, Push{lease, number, 0, values});
    }
  }

  // Returns what the servers then say to the coordinator and the worker.
  std::vector<Message> Tell(int slot, PeerId from, Body body) {
    std::vector<Message> outside;
    for (std::deque<Message> queue = {{from, kFirstServer + slot, 1, 1, std::move(body)}};
         !queue.empty(); queue.pop_front()) {
      if (queue.front().to < kFirstServer) {
        outside.push_back(queue.front());
        continue;
      }
      ShardNode& node = nodes_[queue.front().to - kFirstServer];
      node.Receive(queue.front());
      std::ranges::move(node.TakeMessages(), std::back_inserter(queue));
    }
    return outside;
  }

  template <typename Kind>
  static std::vector<Kind> Only(const std::vector<Message>& messages) {
    std::vector<Kind> found;
    for (const Message& message : messages) {
      if (const auto* body = std::get_if<Kind>(&message.body)) found.push_back(*body);
    }
    return found;
  }

  static Payload Ones(const RowForm& form, const std::vector<int64_t>& ids) {
    const RowBlockWriter writer(form, {std::ssize(ids)});
    std::ranges::copy(ids, writer.sections()[0].ids.begin());
    std::fill_n(reinterpret_cast<float*>(writer.sections()[0].records),
                ids.size() * form[0] / sizeof(float), 1.0F);
    return writer.Finish();
  }

  int Servers() const { return static_cast<int>(nodes_.size()); }
  int RowsNumber(int slot) const { return layout_.RowsNumber(slot, Servers()); }

  std::vector<Message> PushOnes(int slot, const Lease& lease, const std::vector<int64_t>& ids) {
    return Tell(slot, kWorker,
                PushRows{lease, RowsNumber(slot), 0, Ones(GradientsForm({table_}, false), ids)});
  }
  static Lease WholeStep(int64_t step) { return {1, LeaseKind::kTrain, step, 0, 1, 1}; }
  std::vector<Message> CommitStep(int slot, int64_t step, std::optional<Hold> hold = {}) {
    const Commit commit{
        .position = {step, step}, .apply = true, .gradient_scale = 1, .table_lr = 1};
    return Tell(slot, kCoordinator, ShardOrder{++sequence_, commit, hold});
  }
  PullRows PullOf(uint64_t serial, int64_t min_version, int64_t id) const {
    return {RowsNumber(0), serial, min_version, Ones(IdsForm({table_}), {id})};
  }

  TableSpec table_ = {.name = "ids.weight", .width = 2};
  ParameterList parameters_;
  ChunkLayout layout_;
  std::vector<Endpoint> endpoints_;
  std::deque<ShardNode> nodes_;
  uint64_t sequence_ = 0;
};

TEST_F(TablesTest, EachLeasesRowsCountOnceAndReachTheBackupBeforeTheNormIsReported) {
  Start(/*servers=*/2, /*replicas=*/2, /*buckets=*/1);
  Initialize();
  const Lease first{1, LeaseKind::kTrain, 1, 0, 1, 2};
  const Lease second{1, LeaseKind::kTrain, 1, 1, 2, 2};
  for (int repeat = 0; repeat < 2; ++repeat) {
    const std::vector<Message> said = PushOnes(0, first, {-7, 3});
    EXPECT_EQ(Only<PushAck>(said).size(), 1);
    EXPECT_THAT(Only<ShardReport>(said), IsEmpty());
  }
  EXPECT_EQ(Only<ShardReport>(PushOnes(0, second, {3})).at(0).sum.value().row_norms.value(), 10);
  EXPECT_TRUE(nodes_[1].copy(1)->summed());

  // The second shard has neither a chunk nor a bucket, and still needs every lease.
  EXPECT_THAT(Only<PushAck>(PushOnes(1, first, {3})), IsEmpty());
  PushOnes(1, first, {});
  EXPECT_FALSE(nodes_[1].copy(0)->summed());
  EXPECT_TRUE(Only<ShardReport>(PushOnes(1, second, {})).at(0).sum);

  EXPECT_EQ(Only<ShardReport>(CommitStep(0, 1)).at(0).tables.at(0).rows, 2);
  EXPECT_EQ(Only<ShardReport>(CommitStep(1, 1)).at(0).tables.at(0).rows, 0);
  EXPECT_EQ(nodes_[1].copy(1)->State(0, 1)->bytes(), nodes_[0].copy(0)->State(0, 1)->bytes());
  EXPECT_THAT(Only<PulledRows>(Tell(0, kWorker, PullOf(1, 1, 3))).at(0).values.As<float>(),
              ElementsAre(-2, -2));
}

TEST_F(TablesTest, OnlyAWorkersNewestPullOfRowsWaitsForItsVersion) {
  Start(1, 1, 4);
  Initialize();
  const auto waits = [&] {
    return Only<InquiryReply>(Tell(0, kWorker, Inquiry{RowsNumber(0)})).at(0).pull_waits;
  };
  EXPECT_FALSE(waits());
  for (const uint64_t serial : {1, 3, 2}) {
    EXPECT_THAT(Tell(0, kWorker, PullOf(serial, 1, 8)), IsEmpty());
  }
  EXPECT_TRUE(waits());
  PushOnes(0, WholeStep(1), {8});
  const std::vector<PulledRows> answers = Only<PulledRows>(CommitStep(0, 1));
  ASSERT_EQ(answers.size(), 1);
  EXPECT_EQ(answers[0].serial, 3);
  EXPECT_THAT(answers[0].values.As<float>(), ElementsAre(-1, -1));

  Tell(0, kWorker, PullOf(4, 2, 8));
  EXPECT_EQ(Only<PulledRows>(Tell(0, kWorker, PullOf(5, 1, 8))).size(), 1);
  EXPECT_FALSE(waits());
}

TEST_F(TablesTest, AHoldCoversTheChunksAndThenTheBuckets) {
  parameters_.Add("frozen", {10}, false);
  parameters_.Freeze(0);
  Start(1, 1, 2);
  Initialize();
  const auto fetch = [&](int number, int64_t version) {
    const auto states = Only<ChunkState>(Tell(0, kCoordinator, FetchState{number, version}));
    return states.empty() ? "none" : std::string(states[0].values.bytes());
  };
  const std::string before = fetch(2, 0);
  PushOnes(0, WholeStep(1), {1, 2, 3, 4, 5, 6, 7, 8});
  CommitStep(0, 1, Hold{0, 0});
  EXPECT_NE(fetch(0, 0), "none");
  CommitStep(0, 1, Hold{0, 2});
  EXPECT_EQ(fetch(0, 0), "none");
  EXPECT_EQ(fetch(1, 0), "none");
  EXPECT_EQ(fetch(2, 0), before);
  EXPECT_GT(fetch(2, 1).size(), before.size());
  CommitStep(0, 1);
  EXPECT_EQ(fetch(2, 0), "none");
}

TEST_F(TablesTest, IgnoresMessagesThatConfuseChunksBucketsAndRows) {
  parameters_.Add("bias", {10}, false);
  Start(1, 1, 1);
  Initialize();
  const Payload gradient = Ones(GradientsForm({table_}, false), {1});
  const Payload ids = Ones(IdsForm({table_}), {1});
  for (Body body : std::vector<Body>{
           Push{WholeStep(1), 1, 0, gradient}, Push{WholeStep(1), 2, 0, gradient},
           PushRows{WholeStep(1), 0, 0, gradient}, PushRows{WholeStep(1), 1, 0, gradient},
           PushRows{WholeStep(1), 3, 0, gradient}, PushRows{WholeStep(2), 2, 0, gradient},
           PushRows{{1, LeaseKind::kEvaluate, 1, 0, 1, 1}, 2, 0, gradient}, PullRows{1, 1, 0, ids},
           PullRows{-1, 1, 0, ids}, Pull{2, 0}, Pull{1, 0, {WireFormat::kBf16}},
           FetchState{2, 0}}) {
    EXPECT_THAT(Tell(0, kWorker, std::move(body)), IsEmpty());
  }
  EXPECT_EQ(Only<Weights>(Tell(0, kWorker, Pull{1, 0})).size(), 1);
}

TEST_F(TablesTest, FrozenTablesNeedNoPush) {
  table_.frozen = true;
  parameters_.Add("bias", {10}, false);
  Start(1, 1, 3);
  Initialize();
  EXPECT_THAT(PushOnes(0, WholeStep(1), {}), IsEmpty());
  Tell(0, kWorker, Push{WholeStep(1), 0, 0, Filled(10, 1)});
  CommitStep(0, 1);
  EXPECT_EQ(nodes_[0].copy(0)->version(), 1);
}

TEST_F(TablesTest, AServerThatIsAskedToEndStaysForAsLongAsACheckpointGoesOn) {
  Start(1, 1, 4);
  Initialize();
  ShardNode& node = nodes_[0];
  absl::Time now = absl::UnixEpoch();
  const auto pass_most_of_the_timeout = [&] {
    const absl::Time end = now + absl::Seconds(node.config()->cluster.reconnect_timeout_s) * 0.75;
    while (now < end) {
      node.Tick(now += absl::Milliseconds(500));
      Tell(0, kCoordinator, ShardOrder{++sequence_});
      node.Interrupt();
    }
  };
  for (int bucket = 0; bucket < 4; ++bucket) {
    pass_most_of_the_timeout();
    ASSERT_EQ(Only<ChunkState>(Tell(0, kCoordinator, FetchState{bucket, 0})).size(), 1);
  }
  pass_most_of_the_timeout();
  EXPECT_FALSE(node.outcome());
  pass_most_of_the_timeout();
  EXPECT_TRUE(node.outcome());
}

TEST(TooManyRowsError, NamesKeysThatExist) {
  const std::string message(TooManyRowsError(PushRows()).message());
  EXPECT_THAT(message, testing::HasSubstr("train.global_batch_size or raise cluster.servers"));
  EXPECT_TRUE(CheckKeyName("train.global_batch_size").ok());
}

TEST_F(TablesTest, ReportsAShortageOnceLargeTablesGrowOnAFullMachine) {
  table_.width = 1 << 16;
  Start(1, 1, 4, {.free_memory = [] { return 100 << 20; }});
  Initialize();
  std::vector<int64_t> ids(100);  // These rows take 25 MiB.
  for (int64_t step = 1; step <= 3; ++step) {
    std::iota(ids.begin(), ids.end(), step * 100);
    PushOnes(0, WholeStep(step), ids);
    const ShardReport report = Only<ShardReport>(CommitStep(0, step)).at(0);
    ASSERT_EQ(report.shortage.has_value(), step == 3);
  }
  nodes_[0].OutOfMemory();
  EXPECT_THAT(nodes_[0].outcome()->message(), testing::HasSubstr("the tables took 75 MiB"));
}

}  // namespace
}  // namespace shoal::ps
