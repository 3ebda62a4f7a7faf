#include "common/protocol/transport/network.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

namespace shoal {
namespace {

using ::testing::HasSubstr;

constexpr PeerId kClient = 7;
constexpr int kPatience = 2000;  // How many waits of 10 ms a test allows.

Message ReceiveOne(Network& network) {
  for (int i = 0; i < kPatience; ++i) {
    std::vector<Message> messages = network.Receive(absl::Milliseconds(10));
    if (!messages.empty()) return std::move(messages[0]);
  }
  ADD_FAILURE() << "no message came";
  return {};
}

class NetworkTest : public testing::Test {
 protected:
  void SetUp() override {
    address_ = *server_->Listen({"localhost", 0});
    client_->SetRoutes({{kCoordinator, address_.ToString()}});
  }

  std::unique_ptr<Network> server_ = *Network::Create(kCoordinator);
  std::unique_ptr<Network> client_ = *Network::Create(kClient);
  Address address_;
};

TEST_F(NetworkTest, PayloadsArriveWholeAndAlignedAndAreGivenBack) {
  for (const int size : {1, 7, 1000, 300'001}) {
    const auto values = std::make_shared<std::vector<float>>(size);
    std::iota(values->begin(), values->end(), 0);
    client_->Send(
        {kClient, kCoordinator, 1, 1, Weights{0, 0, {values, absl::MakeConstSpan(*values)}}});
    const Payload received = std::get<Weights>(ReceiveOne(*server_).body).values;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(received.bytes().data()) % alignof(int64_t), 0);
    EXPECT_EQ(received.As<float>(), absl::MakeConstSpan(*values));
    for (int i = 0; i < kPatience && IsLent(values); ++i) client_->Receive(absl::Milliseconds(10));
    EXPECT_FALSE(IsLent(values));
  }
}

TEST_F(NetworkTest, AClosedConnectionIsNoticedBySending) {
  client_->Send({kClient, kCoordinator, 1, 1, Rejoin{}});
  EXPECT_EQ(ReceiveOne(*server_).from, kClient);
  const Message reply{kCoordinator, kClient, 1, 1, Rejoin{}};
  EXPECT_TRUE(server_->Send(reply));
  EXPECT_EQ(ReceiveOne(*client_).from, kCoordinator);
  client_.reset();
  for (int i = 0; i < kPatience && server_->Send(reply); ++i) {
    server_->Receive(absl::Milliseconds(10));
  }
  EXPECT_FALSE(server_->Send(reply));
}

TEST_F(NetworkTest, ARouteMayBeAName) {
  client_->SetRoutes({{kCoordinator, Address{"localhost", address_.port}.ToString()}});
  std::vector<Message> messages;
  for (int i = 0; i < kPatience && messages.empty(); ++i) {
    client_->Send({kClient, kCoordinator, 1, 1, Rejoin{}});
    client_->Receive(absl::ZeroDuration());
    messages = server_->Receive(absl::Milliseconds(10));
  }
  EXPECT_FALSE(messages.empty());
}

TEST_F(NetworkTest, ABusyPortIsNamed) {
  EXPECT_THAT(client_->Listen(address_).status().message(),
              HasSubstr("cannot listen on " + address_.ToString() + ": Address already in use"));
}

TEST(Address, ParsesNamesAndBothFamilies) {
  for (const std::string text : {"node-1.example:80", "127.0.0.1:0", "[::1]:65535"}) {
    EXPECT_EQ(Address::Parse(text)->ToString(), text);
  }
  for (const std::string text :
       {"", "host", ":1", "host:", "host:65536", "a b:1", "::1:5", "a;b:1"}) {
    EXPECT_FALSE(Address::Parse(text).ok()) << text;
  }
  EXPECT_EQ(*LocalHostToward({"127.0.0.1", 9}), "127.0.0.1");
}

}  // namespace
}  // namespace shoal
