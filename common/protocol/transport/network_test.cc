#include "common/protocol/transport/network.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "common/protocol/transfer.h"
#include "common/protocol/transport/sockets.h"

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

TEST_F(NetworkTest, ABucketMayBeLargerThanAFrame) {
  const auto bytes = std::make_shared<std::string>(kMaxFrameBytes + 5, 'x');
  for (size_t at = 0; at < bytes->size(); at += 1 << 20) (*bytes)[at] = static_cast<char>(at >> 20);
  client_->Send(
      {kClient, kCoordinator, 1, 1, ChunkState{0, 0, {bytes, absl::MakeConstSpan(*bytes)}}});
  const Payload received = std::get<ChunkState>(ReceiveOne(*server_).body).values;
  EXPECT_EQ(reinterpret_cast<uintptr_t>(received.bytes().data()) % alignof(int64_t), 0);
  EXPECT_TRUE(received.bytes() == *bytes);
}

TEST(ChunkOf, KeepsMessagesAboutAShardsRowsOnOneConnection) {
  for (const Body& body : {Body(PullRows{70}), Body(PulledRows{70}), Body(PushRows{{}, 70}),
                           Body(PushAck{{}, 70}), Body(Inquiry{70}), Body(InquiryReply{70})}) {
    EXPECT_EQ(ChunkOf(body), 70);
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

class LinkTest : public testing::Test {
 protected:
  static constexpr PeerId kShard = 8;

  LinkTest() { Network::Link(*worker_, *shard_); }

  Message PushOnDevices(int64_t number) const {
    return {kClient, kShard, 1, 1,
            Push{{}, 0, number, {values_, absl::MakeConstSpan(*values_)}, {.on_devices = true}}};
  }

  const std::shared_ptr<std::vector<float>> values_ = std::make_shared<std::vector<float>>(4);
  std::unique_ptr<Network> worker_ = *Network::Create(kClient);
  std::unique_ptr<Network> shard_ = *Network::Create(kShard);
};

TEST_F(LinkTest, WakesTheReceiverWithEveryMessageInOrderAndUncopied) {
  constexpr int kMessages = 5000;  // ZeroMQ would queue fewer.
  worker_->SetRoutes({{kShard, shard_->Listen({"127.0.0.1", 0})->ToString()}});
  const std::jthread sender([&] {
    for (int number = 0; number < kMessages; ++number) worker_->Send(PushOnDevices(number));
  });
  for (int next = 0; next < kMessages;) {
    for (const Message& message : shard_->Receive(absl::Hours(1))) {
      const auto& push = std::get<Push>(message.body);
      ASSERT_EQ(push.read_version, next++);
      ASSERT_EQ(push.values.As<float>().data(), values_->data());
      ASSERT_TRUE(push.packing.on_devices);
    }
  }
}

TEST_F(LinkTest, GoesBothWays) {
  shard_->Send({kShard, kClient, 1, 1, PushAck{}});
  EXPECT_EQ(ReceiveOne(*worker_).from, kShard);
}

TEST_F(LinkTest, AnEndedReceiverKeepsNoPayload) {
  EXPECT_TRUE(worker_->Send(PushOnDevices(0)));
  EXPECT_TRUE(IsLent(values_));
  shard_->Close();
  EXPECT_FALSE(IsLent(values_));
  shard_.reset();
  EXPECT_FALSE(worker_->Send(PushOnDevices(1)));
  EXPECT_FALSE(IsLent(values_));
}

TEST_F(LinkTest, NoOtherPeerIsSentWhatLiesOnDevices) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  Message message = PushOnDevices(0);
  message.to = kCoordinator;
  EXPECT_DEATH(worker_->Send(message), "IsOnDevices");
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
