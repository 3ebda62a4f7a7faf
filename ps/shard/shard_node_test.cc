#include "ps/shard/shard_node.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "ps/shard/host_store.h"
#include "ps/shard/test_support.h"

namespace shoal::ps {
namespace {

// A store whose device is lost at the first fill.
class FailingStore : public ShardStore {
  absl::Status status() const override { return status_; }
  void Fill(int /*index*/, const Payload& /*values*/) override {
    status_ = absl::InternalError("the device is lost");
  }
  void Add(int64_t /*step*/, absl::Span<const Addend> /*addends*/) override {}
  std::vector<double> SquaredNorms(int64_t /*step*/) const override { return {}; }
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

  absl::Status status_;
};

TEST(ShardNode, LeavesTheJobRatherThanAnswerFromAFailedStore) {
  constexpr PeerId kServer = 10;
  constexpr PeerId kWorker = 11;
  ShardNode node(kServer, {.role = Role::kServer, .address = "127.0.0.1:1"}, absl::Seconds(10),
                 [](const StoreSpec& /*spec*/) { return std::make_unique<FailingStore>(); });
  const auto receive = [&](PeerId from, Body body) {
    node.Receive({from, kServer, /*job=*/1, /*term=*/1, std::move(body)});
    return node.TakeMessages();
  };
  ParameterList parameters;
  parameters.Add("bias", {10}, false);
  node.Tick(absl::UnixEpoch());
  receive(kCoordinator, Welcome{"output_dir: /out\nmodel: {type: external}\n"
                                "cluster: {servers: 1}\n"});
  receive(kCoordinator, ShardSetup{parameters, 0, {{kServer}}, {}, {0}});
  receive(kWorker, Pull{0, 0});
  ASSERT_EQ(node.outcome(), std::nullopt);
  ASSERT_NE(node.copy(0), nullptr);

  const std::vector<Message> sent =
      receive(kWorker, Push{{1, LeaseKind::kInitialize, 0, 0, 1, 1}, 0, 0, Filled(10, 1)});
  ASSERT_EQ(sent.size(), 1);
  EXPECT_TRUE(std::holds_alternative<Goodbye>(sent[0].body));
  EXPECT_EQ(node.outcome(), absl::InternalError("the device is lost"));
}

// What a server has acknowledged and summed after one step's pushes.
struct StepOutcome {
  bool operator==(const StepOutcome&) const = default;

  std::vector<int> acknowledged_chunks;
  std::vector<std::string> sums;
  std::vector<double> squared_norms;
};

// Gives a server the pushes of three leases in a random order, with some that it must not add. With
// several threads, the server sees them all before it receives the first.
StepOutcome PushOneStep(int threads, bool fixed_point) {
  constexpr PeerId kServer = 10;
  constexpr PeerId kWorker = 11;
  ShardNode node(kServer, {.role = Role::kServer, .address = "127.0.0.1:1"}, absl::Seconds(10),
                 HostStoreFactory(threads));
  ParameterList parameters;
  parameters.Add("bias", {600'001}, false);
  const ChunkLayout layout(parameters);
  node.Tick(absl::UnixEpoch());
  const std::string yaml =
      std::string("output_dir: /out\nmodel: {type: external}\ncluster: {servers: 1}\n") +
      (fixed_point ? "train: {deterministic: true}\n" : "");
  node.Receive({kCoordinator, kServer, /*job=*/1, /*term=*/1, Welcome{yaml}});
  node.Receive({kCoordinator, kServer, 1, 1, ShardSetup{parameters, 0, {{kServer}}, {}, {0}}});

  std::mt19937 random(1);
  std::vector<Message> messages;
  for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
    const size_t size = layout.Size(chunk);
    node.Receive({kWorker, kServer, 1, 1,
                  Push{{1, LeaseKind::kInitialize, 0, 0, 1, 1}, chunk, 0, Filled(size, 1)}});
    for (int sample = 0; sample < 3; ++sample) {
      // Floats this large round as they are added, so their sum shows the order.
      std::vector<int64_t> numbers(size);
      std::iota(numbers.begin(), numbers.end(), random() % (1 << 26));
      const Payload values = fixed_point
                                 ? MakePayload(numbers)
                                 : MakePayload(std::vector<float>(numbers.begin(), numbers.end()));
      const Push push{{1, LeaseKind::kTrain, 1, sample, sample + 1, 3}, chunk, 0, values};
      messages.insert(messages.end(), 2, {kWorker, kServer, 1, 1, push});
      Push wrong = push;
      wrong.values = Filled(values.size() / sizeof(float), 7);
      messages.push_back({kWorker, kServer, /*job=*/2, /*term=*/1, wrong});
      messages.push_back({kWorker, kServer, /*job=*/1, /*term=*/0, wrong});
      wrong.values = Filled(3, 7);
      messages.push_back({kWorker, kServer, 1, 1, wrong});
    }
  }
  std::ranges::shuffle(messages, random);
  node.TakeMessages();

  const Shard& shard = *node.copy(0);
  if (threads > 1) node.AbsorbAhead(messages);
  EXPECT_EQ(shard.summed(), threads > 1);
  for (const Message& message : messages) node.Receive(message);
  StepOutcome outcome{.squared_norms = shard.Summary().squared_norms};
  for (const Message& message : node.TakeMessages()) {
    if (const auto* ack = std::get_if<PushAck>(&message.body)) {
      outcome.acknowledged_chunks.push_back(ack->chunk);
    }
  }
  EXPECT_EQ(outcome.acknowledged_chunks.size(), 6 * layout.chunks());
  for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
    outcome.sums.emplace_back(shard.Sum(chunk).bytes());
  }
  return outcome;
}

TEST(ShardNode, PushesThatAreAddedTogetherOnSeveralThreadsGiveTheSameBitsAndAnswers) {
  for (const bool fixed_point : {false, true}) {
    EXPECT_TRUE(PushOneStep(4, fixed_point) == PushOneStep(1, fixed_point)) << fixed_point;
  }
}

}  // namespace
}  // namespace shoal::ps
