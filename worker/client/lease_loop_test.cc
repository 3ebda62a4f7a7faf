#include "worker/client/lease_loop.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "common/protocol/packing.h"
#include "worker/client/unused_rows.h"

namespace shoal::worker {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using enum LeaseKind;

constexpr int64_t kParameters = 24 * 1024;
constexpr PeerId kWorker = 7;
constexpr PeerId kServer = 8;
// Ten samples make steps of 8, 2 and 8.
constexpr int64_t kSamples = 10;
constexpr int64_t kEvalRows = 5;
constexpr char kConfig[] = R"(
output_dir: /unused
model: {type: external}
data: {shuffle: false}
train: {global_batch_size: 8, micro_batch_size: 2, max_steps: 3}
)";

// Runs a real WorkerNode against a coordinator that gives `leases` in turn and then ends the job,
// and a server whose weights all equal their version.
class FakeJob final : public NodeHandle {
 public:
  FakeJob() {
    node_.Tick(absl::UnixEpoch());
    Deliver(kCoordinator, Welcome{kConfig});
    CHECK(node_.config().has_value()) << *node_.outcome();
  }

  const Config& config() const override { return *node_.config(); }
  SharedSegment* CreateSegment(size_t /*bytes*/) override { return nullptr; }
  void Call(absl::FunctionRef<void(WorkerNode&)> action) override {
    action(node_);
    Answer();
  }
  std::optional<absl::Status> Await(absl::FunctionRef<bool(WorkerNode&)> condition) override {
    while (!node_.outcome() && !condition(node_)) Advance();
    return node_.outcome();
  }

  std::deque<Lease> leases;
  std::optional<Lease> unanswered;  // This lease gets no weights until the next one replaces it.
  std::vector<LeaseResult> results;
  int64_t pushed_bytes = 0;

 private:
  void Deliver(PeerId from, Body body) { node_.Receive({from, kWorker, 1, 1, std::move(body)}); }

  void Advance() {
    if (leases.empty()) return Deliver(kCoordinator, Stop{});
    order_.lease = leases.front();
    leases.pop_front();
    ++order_.sequence;
    order_.min_version = std::max<int64_t>(0, order_.lease->newest_version());
    Deliver(kCoordinator, order_);
    for (const Pull& pull : std::exchange(waiting_, {})) AnswerPull(pull);
    Answer();
  }

  void AnswerPull(const Pull& pull) {
    ParameterList parameters;
    parameters.Add("weight", {kParameters}, /*decays=*/true);
    const auto values = std::make_shared<std::vector<float>>(
        PackedBytes(pull.packing, ChunkLayout(parameters).Size(pull.chunk)) / sizeof(float),
        static_cast<float>(pull.min_version));
    Deliver(kServer, Weights{pull.chunk, pull.min_version,
                             Payload(values, absl::MakeConstSpan(*values)), pull.packing});
  }

  void Answer() {
    for (auto sent = node_.TakeMessages(); !sent.empty(); sent = node_.TakeMessages()) {
      for (const Message& message : sent) {
        if (const auto* pull = std::get_if<Pull>(&message.body)) {
          order_.lease == unanswered ? waiting_.push_back(*pull) : AnswerPull(*pull);
        } else if (const auto* push = std::get_if<Push>(&message.body)) {
          pushed_bytes += static_cast<int64_t>(push->values.size());
          Deliver(kServer, PushAck{push->lease, push->chunk, push->lease.newest_version()});
        } else if (const auto* report = std::get_if<WorkerReport>(&message.body)) {
          const std::optional<LeaseResult>& result = report->last_result;
          if (result && (results.empty() || results.back().lease != result->lease)) {
            results.push_back(*result);
          }
        }
      }
    }
  }

  WorkerNode node_{kWorker, Hello{}, absl::Minutes(1)};
  WorkerOrder order_{.admitted = true, .credit_bytes = 1 << 20, .servers = {{kServer, "server"}}};
  std::vector<Pull> waiting_;
};

class LeaseLoopTest : public testing::Test {
 protected:
  LeaseLoopTest() {
    Offer offer{{.train_samples = kSamples, .eval_samples = kEvalRows}};
    offer.manifest.parameters.Add("weight", {kParameters}, /*decays=*/true);
    loop_.MakeOffer(offer, absl::MakeSpan(weights_), WeightsAccess::kCopy, [&](bool overwritten) {
      initializations_.push_back(overwritten);
      return absl::OkStatus();
    });
  }

  std::optional<Lease> Next() { return loop_.Next().value(); }

  std::vector<float> weights_ = std::vector<float>(kParameters, -1);
  const std::vector<float> gradient_ = std::vector<float>(kParameters);
  std::vector<bool> initializations_;
  FakeJob job_;
  LeaseLoop loop_{job_, *StepPlan::Create(job_.config(), kSamples)};
};

TEST_F(LeaseLoopTest, TrainsWithOverlapAndWithoutUnusedRanges) {
  const Lease lease{1, kTrain, 3, 2, 6, 8};
  job_.leases = {lease};
  ASSERT_EQ(Next(), lease);
  loop_.PullWeights({{0, 100}});
  ASSERT_TRUE(loop_.AwaitWeights(kParameters));
  EXPECT_EQ(weights_[99], -1);
  EXPECT_EQ(weights_[100], 2);
  loop_.Release(absl::MakeConstSpan(gradient_), kParameters / 2);
  EXPECT_EQ(job_.pushed_bytes, kParameters / 2 * 4);
  loop_.Finish({.tally = {3, 4}, .first_batch = {1, 2}, .ends_job = true},
               absl::MakeConstSpan(gradient_));
  EXPECT_EQ(job_.pushed_bytes, (kParameters - 100) * 4);
  ASSERT_EQ(job_.results.size(), 1);
  EXPECT_EQ(job_.results[0].tally, (Tally{3, 4}));
  EXPECT_EQ(job_.results[0].first_batch, (Tally{1, 2}));
  EXPECT_TRUE(job_.results[0].ends_job);
  EXPECT_EQ(Next(), std::nullopt);
}

TEST_F(LeaseLoopTest, GivesTheSamplesAtTheLeasesPositionsInLaterSteps) {
  job_.leases = {{1, kTrain, 1, 0, 4, 8}};
  ASSERT_TRUE(Next());
  EXPECT_THAT(loop_.SamplesIn(1), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(loop_.SamplesIn(2), ElementsAre(8, 9));
  EXPECT_THAT(loop_.SamplesIn(4), IsEmpty());
  EXPECT_THAT(loop_.ComingLengths([](int32_t sample, int64_t) { return 10 * sample; }),
              ElementsAre(80, 90));
}

TEST_F(LeaseLoopTest, DoesLeasesThatOnlyMoveWeightsItself) {
  const Lease collect{1, kCollect, 3, 0, 1, 1};
  job_.leases = {{1, kInitialize, 0, 0, 1, 1}, collect};
  EXPECT_EQ(Next(), std::nullopt);
  EXPECT_THAT(initializations_, ElementsAre(false));
  EXPECT_EQ(job_.pushed_bytes, kParameters * 4);
  EXPECT_EQ(job_.results.size(), 2);
  EXPECT_EQ(loop_.collected(), collect);
  EXPECT_THAT(weights_, Each(3));
}

TEST_F(LeaseLoopTest, SaysWhenTheInitialWeightsWereOverwritten) {
  job_.leases = {{1, kCollect, 0, 0, 1, 1}, {1, kInitialize, 0, 0, 1, 1}};
  EXPECT_EQ(Next(), std::nullopt);
  EXPECT_THAT(initializations_, ElementsAre(true));
  EXPECT_EQ(loop_.collected(), std::nullopt);
}

TEST_F(LeaseLoopTest, EvaluationsAndChecksComeWithTheirWeights) {
  job_.leases = {{1, kCheck, 1, 0, 2, 2}, {1, kEvaluate, 2, 4, kEvalRows, kEvalRows}};
  for (const int64_t version : {1, 2}) {
    ASSERT_TRUE(Next());
    EXPECT_THAT(weights_, Each(version));
    loop_.Finish({.tally = {0, version}});
    EXPECT_EQ(job_.results.back().tally.count, version);
  }
  EXPECT_EQ(job_.pushed_bytes, 0);
}

TEST_F(LeaseLoopTest, GoesOnAfterALostLease) {
  const Lease last{1, kTrain, 3, 0, 8, 8};
  job_.leases = {{1, kTrain, 1, 0, 8, 8}, last};
  job_.unanswered = job_.leases.front();
  ASSERT_TRUE(Next());
  loop_.PullWeights();
  EXPECT_FALSE(loop_.AwaitWeights(1));
  EXPECT_TRUE(loop_.lost());
  EXPECT_EQ(Next(), last);
  EXPECT_FALSE(loop_.lost());
  EXPECT_THAT(job_.results, IsEmpty());
}

class BadLeaseTest : public LeaseLoopTest,
                     public testing::WithParamInterface<std::pair<Lease, const char*>> {};

INSTANTIATE_TEST_SUITE_P(
    Leases, BadLeaseTest,
    testing::Values(std::pair(Lease{1, kTrain, 2, 0, 8, 8}, "does not fit the data"),
                    std::pair(Lease{1, kTrain, 5, 0, 8, 8}, "does not fit the data"),
                    std::pair(Lease{1, kEvaluate, 1, 0, 6, 6}, "does not fit the data"),
                    std::pair(Lease{1, kTrain, 1, 1, 8, 8}, "cuts through a micro-batch"),
                    std::pair(Lease{1, kTrain, 1, 0, 3, 8}, "cuts through a micro-batch"),
                    std::pair(Lease{1, kCheck, 3, 0, 2, 8}, "after the last step")));

TEST_P(BadLeaseTest, IsRefused) {
  job_.leases = {GetParam().first};
  EXPECT_THAT(loop_.Next().status().message(), HasSubstr(GetParam().second));
}

TEST(UnusedRowsTest, GivesTheRangesBetweenUsedRowsAndThenStartsAfresh) {
  UnusedRows rows({100, 160}, /*row_size=*/10);
  rows.MarkUsed({2, 0});
  rows.MarkUsed({3});
  EXPECT_THAT(rows.Take(), ElementsAre(FlatRange{110, 120}, FlatRange{140, 160}));
  EXPECT_THAT(rows.Take(), ElementsAre(FlatRange{100, 160}));
}

}  // namespace
}  // namespace shoal::worker
