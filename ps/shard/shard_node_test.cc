#include "ps/shard/shard_node.h"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace shoal::ps
