#include "common/protocol/transport/node_loop.h"

#include <gtest/gtest.h>

#include <memory>

#include "absl/time/clock.h"

namespace shoal {
namespace {

constexpr PeerId kLeaver = 7;

// Sends heartbeats to kLeaver, counts its messages, and ends when it is lost.
class MessageCounter : public Node {
 public:
  MessageCounter() : Node(kCoordinator) {}

  void PeerLost(PeerId /*peer*/) override { End(absl::OkStatus()); }
  void Interrupt() override {}
  int messages() const { return messages_; }

 private:
  void OnMessage(const Message& /*message*/) override { ++messages_; }
  void OnHeartbeat() override {
    if (awake() > absl::Minutes(1)) End(absl::DeadlineExceededError("the peer was never lost"));
    Send(kLeaver, Rejoin{});
  }

  int messages_ = 0;
};

TEST(NodeLoopTest, APeerIsLostOnlyAfterItsLastMessages) {
  constexpr int kUnread = 50;  // More than one Receive takes.
  const std::unique_ptr<Network> network = *Network::Create(kCoordinator);
  const std::unique_ptr<Network> leaver = *Network::Create(kLeaver);
  leaver->SetRoutes({{kCoordinator, network->Listen({"127.0.0.1", 0})->ToString()}});
  const Message goodbye{kLeaver, kCoordinator, 1, 1, Goodbye{}};
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  leaver->Send(goodbye);
  while (network->Receive(absl::Milliseconds(10)).empty()) ASSERT_LT(absl::Now(), deadline);

  for (int i = 0; i < kUnread; ++i) leaver->Send(goodbye);
  leaver->Close();
  while (network->Send({kCoordinator, kLeaver, 1, 1, Rejoin{}})) {
    ASSERT_LT(absl::Now(), deadline);
    absl::SleepFor(absl::Milliseconds(10));
  }

  MessageCounter node;
  EXPECT_EQ(NodeLoop(node, *network, {}).Run(), absl::OkStatus());
  EXPECT_EQ(node.messages(), kUnread);
}

}  // namespace
}  // namespace shoal
