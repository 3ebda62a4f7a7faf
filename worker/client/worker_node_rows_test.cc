#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "common/tables/row_forms.h"
#include "worker/client/lease_loop.h"

namespace shoal::worker {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::SizeIs;
using enum LeaseKind;

constexpr PeerId kWorker = 7;
constexpr PeerId kFirstServer = 10;
constexpr int kShards = 2;
constexpr int kBuckets = 6;
constexpr int kWidth = 3;
constexpr int64_t kCredit = 100;
constexpr Lease kStep = {1, kTrain, 3, 0, 8, 8};
constexpr Lease kNextStep = {1, kTrain, 4, 0, 8, 8};

Payload Floats(size_t count) {
  const auto values = std::make_shared<std::vector<float>>(count);
  return {values, absl::MakeConstSpan(*values)};
}

// A request for `count` rows from each shard.
std::vector<Payload> Ids(int64_t count) {
  const RowBlockWriter block({0}, {count});
  std::ranges::fill(block.sections()[0].ids, 0);
  return std::vector<Payload>(kShards, block.Finish());
}

// Plays the coordinator and two servers for a worker whose model has a table and `chunk_values`
// trained values. Only the pulls of chunks are answered without being told to.
class RowsTest : public testing::Test, public NodeHandle {
 protected:
  void Start(int64_t chunk_values = 0, bool frozen = false, std::string_view cluster = "{}") {
    node_.Tick(now_);
    Deliver(kCoordinator, Welcome{absl::StrCat(
                              "output_dir: /unused\nmodel: {type: external}\n",
                              "train: {global_batch_size: 8, max_steps: 9}\ncluster: ", cluster)});
    CHECK(node_.config().has_value()) << *node_.outcome();
    Offer offer;
    if (chunk_values > 0) offer.manifest.parameters.Add("weight", {chunk_values}, /*decays=*/true);
    offer.manifest.parameters.SetTables({{.name = "table", .width = kWidth, .frozen = frozen}},
                                        kBuckets);
    weights_.resize(chunk_values);
    loop_.emplace(*this, *StepPlan::Create(config(), 80));
    loop_->MakeOffer(
        offer, absl::MakeSpan(weights_), WeightsAccess::kCopy,
        [](bool) { return absl::OkStatus(); }, [this](int bucket) { return read_bucket_(bucket); },
        collect_rows_);
  }

  const Config& config() const override { return *node_.config(); }
  SharedSegment* CreateSegment(size_t /*bytes*/) override { return nullptr; }
  void Call(absl::FunctionRef<void(WorkerNode&)> action) override { action(node_); }
  std::optional<absl::Status> Await(absl::FunctionRef<bool(WorkerNode&)> condition) override {
    while (!node_.outcome() && !condition(node_)) while_waiting_();
    return node_.outcome();
  }

  void Deliver(PeerId from, Body body) {
    node_.Receive({from, kWorker, 1, term_, std::move(body)});
  }
  static PeerId ServerOf(int chunk) { return kFirstServer + chunk % kShards; }

  void Order(std::optional<Lease> lease, int64_t min_version) {
    Deliver(kCoordinator, WorkerOrder{++sequence_,
                                      true,
                                      lease,
                                      min_version,
                                      kCredit,
                                      {{kFirstServer, "first"}, {kFirstServer + 1, "second"}}});
  }

  void Begin(const Lease& lease, int64_t lag = 0) {
    Order(lease, lease.newest_version() - lag);
    ASSERT_EQ(node_.TakeLease(), lease);
    node_.PullWeights({});
    for (const Pull& pull : Sent<Pull>()) {
      Deliver(ServerOf(pull.chunk),
              Weights{pull.chunk, lease.newest_version(), Floats(weights_.size())});
    }
    ASSERT_EQ(node_.WeightsReady(std::ssize(weights_)), std::ssize(weights_));
  }

  // Takes the messages of one type that the node has sent so far.
  template <typename Type>
  std::vector<Type> Sent() {
    for (Message& message : node_.TakeMessages()) sent_.push_back(std::move(message));
    std::vector<Type> found;
    std::erase_if(sent_, [&](const Message& message) {
      const Type* body = std::get_if<Type>(&message.body);
      if (body == nullptr) return false;
      if (const auto chunk = ChunkOf(message.body); chunk >= 0) {
        EXPECT_EQ(message.to, ServerOf(*chunk));
      }
      found.push_back(*body);
      return true;
    });
    return found;
  }

  void Answer(const PullRows& pull, int64_t version) {
    const size_t rows = pull.ids.As<int64_t>()[0];
    Deliver(ServerOf(pull.chunk),
            PulledRows{pull.chunk, pull.serial, version, Floats(rows * kWidth)});
  }
  void Acknowledge(const auto& push) {
    Deliver(ServerOf(push.chunk), PushAck{push.lease, push.chunk, push.lease.newest_version()});
  }
  void FinishStep() {
    node_.SetRowGradients({Floats(2), Floats(4)});
    node_.Finish({}, absl::MakeConstSpan(weights_));
  }
  void Pass(double seconds) {
    for (const absl::Time end = now_ + absl::Seconds(seconds); now_ < end;) {
      node_.Tick(now_ += kHeartbeatInterval);
      Deliver(kCoordinator, WorkerOrder{});  // Shows only that the coordinator lives.
    }
  }
  WorkerReport LastReport() {
    Pass(0.25);
    return Sent<WorkerReport>().back();
  }

  absl::Time now_ = absl::UnixEpoch();
  uint64_t term_ = 1;
  uint64_t sequence_ = 0;
  std::vector<float> weights_;
  WorkerNode node_{kWorker, Hello{}, absl::Minutes(1)};
  std::optional<LeaseLoop> loop_;
  std::vector<Message> sent_;
  std::function<void()> while_waiting_ = [this] { Deliver(kCoordinator, Stop{}); };
  LeaseLoop::ReadInitialRows read_bucket_;
  LeaseLoop::CollectRows collect_rows_;
};

TEST_F(RowsTest, AStepIsReportedOnceEveryShardHasItsRows) {
  Start(/*chunk_values=*/0, /*frozen=*/false, "{mode: async}");
  Begin(kStep, /*lag=*/1);
  node_.RequestRows(Ids(2));
  EXPECT_EQ(node_.TakeRows(), std::nullopt);
  EXPECT_TRUE(LastReport().transferring);
  const std::vector<PullRows> pulls = Sent<PullRows>();
  ASSERT_THAT(pulls, SizeIs(kShards));
  EXPECT_EQ(pulls[0].min_version, 1);
  Answer(pulls[0], 2);
  EXPECT_EQ(node_.TakeRows(), std::nullopt);
  Answer(pulls[1], 1);
  EXPECT_THAT(node_.TakeRows(), Optional(ElementsAre(SizeIs(24), SizeIs(24))));
  EXPECT_EQ(node_.oldest_read(), 1);
  EXPECT_FALSE(LastReport().transferring);
  FinishStep();
  const std::vector<PushRows> pushes = Sent<PushRows>();
  ASSERT_THAT(pushes, SizeIs(kShards));
  for (const PushRows& push : pushes) {
    EXPECT_EQ(push.read_version, 1);
    EXPECT_FALSE(LastReport().last_result);
    Acknowledge(push);
  }
  const LeaseResult result = LastReport().last_result.value();
  EXPECT_FALSE(result.abandoned);
  EXPECT_EQ(result.compute_seconds, 0.25);
  EXPECT_EQ(node_.bytes_pulled(), 48);
  EXPECT_EQ(node_.bytes_pushed(), 24);
}

TEST_F(RowsTest, AsksOnlyTheShardsThatHaveRowsAndPushesNoFrozenTable) {
  Start(/*chunk_values=*/4, /*frozen=*/true);
  Begin(kStep);
  node_.RequestRows({Payload(), Ids(0)[0]});
  EXPECT_THAT(node_.TakeRows(), Optional(SizeIs(kShards)));
  EXPECT_THAT(Sent<PullRows>(), IsEmpty());
  FinishStep();
  EXPECT_THAT(Sent<PushRows>(), IsEmpty());
  Acknowledge(Sent<Push>().at(0));
  EXPECT_TRUE(LastReport().last_result);
}

TEST_F(RowsTest, IgnoresAnswersThatDoNotFitAndRepeatsWhatWasLost) {
  Start();
  Begin(kStep);
  node_.RequestRows({Ids(1)[0], Payload()});
  const PullRows first = Sent<PullRows>().at(0);
  Answer(first, 2);
  ASSERT_TRUE(node_.TakeRows());
  node_.RequestRows({Ids(1)[0], Payload()});
  const PullRows second = Sent<PullRows>().at(0);
  Answer(first, 2);
  Answer(second, 1);
  Deliver(kFirstServer, PulledRows{second.chunk, second.serial, 2, Floats(kWidth + 1)});
  Deliver(kFirstServer, PulledRows{-1, second.serial, 2, Floats(kWidth)});
  EXPECT_EQ(node_.TakeRows(), std::nullopt);
  const auto show_loss = [&] {
    Pass(1.5);
    for (const Inquiry& inquiry : Sent<Inquiry>()) {
      if (inquiry.chunk < 0) continue;
      Deliver(ServerOf(inquiry.chunk), InquiryReply{inquiry.chunk, inquiry.serial});
    }
  };
  show_loss();
  const PullRows repeat = Sent<PullRows>().at(0);
  EXPECT_EQ(repeat.serial, second.serial);
  Answer(repeat, 2);
  ASSERT_THAT(node_.TakeRows(), Optional(SizeIs(kShards)));
  FinishStep();
  Acknowledge(Sent<PushRows>().at(0));
  show_loss();
  EXPECT_THAT(Sent<PushRows>().at(0).rows, SizeIs(16));
}

TEST_F(RowsTest, GivesUpOnASilentServer) {
  Start(/*chunk_values=*/0, /*frozen=*/false, "{reconnect_timeout_s: 20}");
  Begin(kStep);
  node_.RequestRows({Payload(), Ids(1)[0]});
  Pass(21);
  EXPECT_THAT(node_.outcome().value().message(), HasSubstr("no answer from the server at second"));
  EXPECT_THAT(node_.TakeRows(), Optional(IsEmpty()));
}

class RecoveryTest : public RowsTest, public testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(PullsRows, RecoveryTest, testing::Bool());

TEST_P(RecoveryTest, APullFromALostServerOutlastsALongRecovery) {
  Start(/*chunk_values=*/4, /*frozen=*/false, "{reconnect_timeout_s: 20}");
  if (GetParam()) {
    Begin(kStep);
    node_.RequestRows(Ids(1));
  } else {
    Order(kStep, 2);
    ASSERT_EQ(node_.TakeLease(), kStep);
    node_.PullWeights({});
  }
  Lease next = kStep;
  next.term = term_ = 2;
  Deliver(kCoordinator, WorkerOrder{++sequence_, true});
  node_.Finish();
  Pass(60);
  ASSERT_EQ(node_.outcome(), std::nullopt);
  Order(next, 2);
  ASSERT_EQ(node_.TakeLease(), next);
  node_.PullWeights({});
  Pass(21);
  EXPECT_THAT(node_.outcome().value().message(), HasSubstr("no answer from the server at first"));
}

TEST_F(RowsTest, AStepsFirstPullAlsoAsksAShardThatHasNeitherAChunkNorItsIds) {
  Start(/*chunk_values=*/4);
  Begin(kStep);
  node_.RequestRows(Ids(0));
  const std::vector<PullRows> pulls = Sent<PullRows>();
  ASSERT_THAT(pulls, SizeIs(1));
  EXPECT_EQ(ServerOf(pulls[0].chunk), kFirstServer + 1);
  EXPECT_EQ(node_.TakeRows(), std::nullopt);
  Answer(pulls[0], 2);
  EXPECT_THAT(node_.TakeRows(), Optional(ElementsAre(SizeIs(0), SizeIs(0))));
  node_.RequestRows(Ids(0));
  EXPECT_THAT(Sent<PullRows>(), IsEmpty());
}

TEST_F(RowsTest, TheFinalWeightsAreCollectedOnlyOnceTheExportsRowsHaveCome) {
  collect_rows_ = [this] {
    loop_->PullRows(Ids(1));
    return absl::OkStatus();
  };
  Start();
  Lease collect{1, kCollect, 9, 0, 1, 1};
  const auto order = [&] {
    Deliver(kCoordinator, WorkerOrder{++sequence_,
                                      true,
                                      collect,
                                      9,
                                      kCredit,
                                      {{kFirstServer, "first"}, {kFirstServer + 1, "second"}},
                                      /*from_export=*/true});
  };
  int answers = 0;
  while_waiting_ = [&] {
    EXPECT_EQ(loop_->collected().has_value(), answers > 0);
    if (answers > 0) return Deliver(kCoordinator, Stop{});
    const std::vector<Message> messages = node_.TakeMessages();
    if (term_ == 1) {
      collect.term = term_ = 2;
      return order();
    }
    for (const Message& message : messages) {
      const auto* pull = std::get_if<PullRows>(&message.body);
      if (pull == nullptr) continue;
      EXPECT_EQ(message.to, kCoordinator);
      Deliver(kCoordinator, PulledRows{pull->chunk, pull->serial, 9, Floats(kWidth)});
      ++answers;
    }
    if (answers == 0) Deliver(kCoordinator, Stop{});
  };
  order();
  EXPECT_EQ(loop_->Next().value(), std::nullopt);
  EXPECT_EQ(answers, kShards);
  EXPECT_EQ(loop_->collected(), collect);
}

TEST_F(RowsTest, NewerRowsLoseALeaseOfAnyKindOnceItsPullHasDrained) {
  Start(/*chunk_values=*/4);
  for (const Lease& lease :
       {kStep, Lease{1, kCheck, 3, 0, 8, 8}, Lease{1, kEvaluate, 4, 0, 1, 1}}) {
    Begin(lease);
    node_.RequestRows(Ids(1));
    const std::vector<PullRows> pulls = Sent<PullRows>();
    Answer(pulls.at(0), lease.newest_version() + 1);
    EXPECT_THAT(node_.TakeRows(), Optional(IsEmpty()));
    node_.RequestRows(Ids(1));
    EXPECT_THAT(node_.TakeRows(), Optional(IsEmpty()));
    if (lease.kind == kTrain) node_.Release(absl::MakeConstSpan(weights_), 0);
    node_.Finish();
    EXPECT_FALSE(LastReport().last_result);
    Answer(pulls.at(1), lease.newest_version());
    EXPECT_TRUE(Sent<WorkerReport>().at(0).last_result.value().abandoned);
  }
  EXPECT_THAT(Sent<PullRows>(), IsEmpty());
  EXPECT_EQ(node_.bytes_pushed(), 0);
}

TEST_F(RowsTest, ACheckWhoseRowsHaveComeCountsAfterItsStep) {
  Start();
  const Lease check{1, kCheck, 3, 0, 8, 8};
  Begin(check);
  node_.RequestRows(Ids(1));
  for (const PullRows& pull : Sent<PullRows>()) Answer(pull, 3);
  Order(check, 4);
  EXPECT_THAT(node_.TakeRows(), Optional(SizeIs(kShards)));
  node_.Finish();
  EXPECT_FALSE(LastReport().last_result.value().abandoned);
}

TEST_F(RowsTest, ALeaseThatIsTakenAwayIsLostAndTheNextWaitsForItsPull) {
  Start();
  Begin(kStep);
  node_.RequestRows(Ids(1));
  Lease other = kStep;
  other.end = 4;
  Order(other, 2);
  EXPECT_THAT(node_.TakeRows(), Optional(IsEmpty()));
  FinishStep();
  for (const PullRows& pull : Sent<PullRows>()) {
    EXPECT_EQ(node_.TakeLease(), std::nullopt);
    Answer(pull, 2);
  }
  EXPECT_EQ(node_.TakeLease(), other);
  EXPECT_THAT(Sent<PushRows>(), IsEmpty());
}

TEST_F(RowsTest, ANewTermLosesALeaseAtOnce) {
  Start();
  Begin(kStep);
  node_.RequestRows(Ids(1));
  Lease next = kStep;
  next.term = term_ = 2;
  Deliver(kCoordinator, WorkerOrder{1, true, next, 2, kCredit, {{kFirstServer, "only"}}});
  EXPECT_EQ(node_.shards(), kShards);
  EXPECT_THAT(node_.TakeRows(), Optional(IsEmpty()));
  node_.Finish();
  EXPECT_EQ(node_.TakeLease(), next);
  EXPECT_EQ(node_.shards(), 1);
}

TEST_F(RowsTest, TheLoopResumesAWaitAndGoesOnAfterALostLease) {
  Start();
  Order(kStep, 2);
  ASSERT_THAT(loop_->Next().value(), Optional(kStep));
  loop_->PullWeights();
  while_waiting_ = [this] {
    const std::vector<PullRows> pulls = Sent<PullRows>();
    ASSERT_THAT(pulls, SizeIs(kShards));
    for (const PullRows& pull : pulls) Answer(pull, 2);
  };
  constexpr absl::Duration kNoPatience = -absl::InfiniteDuration();
  EXPECT_EQ(loop_->PullRows(Ids(1), kNoPatience), std::nullopt);
  EXPECT_THAT(loop_->PullRows(Ids(1)), Optional(ElementsAre(SizeIs(12), SizeIs(12))));
  EXPECT_EQ(loop_->PullRows(Ids(1), kNoPatience), std::nullopt);
  EXPECT_THAT(loop_->PullRows(Ids(2)), Optional(ElementsAre(SizeIs(24), SizeIs(24))));
  Order(kNextStep, 3);
  EXPECT_THAT(loop_->PullRows(Ids(1)), Optional(IsEmpty()));
  EXPECT_TRUE(loop_->lost());
  ASSERT_THAT(loop_->Next().value(), Optional(kNextStep));
  loop_->PullWeights();
  while_waiting_ = [this] { Deliver(kCoordinator, Stop{}); };
  EXPECT_THAT(loop_->PullRows(Ids(1)), Optional(IsEmpty()));
  EXPECT_EQ(loop_->Next().value(), std::nullopt);
}

TEST_F(RowsTest, TheLoopPushesEveryBucketOnceAndHoldsFew) {
  Start(/*chunk_values=*/4);
  int read = 0;
  std::vector<int> acknowledged;
  read_bucket_ = [&](int bucket) {
    EXPECT_EQ(bucket, read++);
    EXPECT_LE(read - std::ssize(acknowledged), kShards + 1);
    return Floats(kCredit / sizeof(float));
  };
  while_waiting_ = [&] {
    const WorkerReport report = LastReport();
    if (report.last_result) return Deliver(kCoordinator, Stop{});
    EXPECT_TRUE(report.transferring);
    for (const Push& push : Sent<Push>()) {
      acknowledged.push_back(push.chunk);
      Deliver(ServerOf(push.chunk), PushAck{push.lease, push.chunk, -1});
    }
  };
  Order(Lease{1, kInitialize, 0, 0, 1, 1}, 0);
  EXPECT_EQ(loop_->Next().value(), std::nullopt);
  EXPECT_THAT(acknowledged, testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6));
}

TEST_F(RowsTest, TheLoopFailsIfABucketCannotBeRead) {
  Start();
  read_bucket_ = [](int) { return absl::UnavailableError("no disk"); };
  Order(Lease{1, kInitialize, 0, 0, 1, 1}, 0);
  EXPECT_EQ(loop_->Next().status().message(), "no disk");
}

}  // namespace
}  // namespace shoal::worker
