// Who gets through to a listener, and what each side says about those who do not.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <set>
#include <tuple>
#include <zmq.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/monitor/process_metrics.h"
#include "common/protocol/transport/listener.h"
#include "common/protocol/transport/network.h"
#include "common/protocol/transport/sockets.h"
#include "common/protocol/wire/codec.h"

namespace shoal {
namespace {

using ::testing::HasSubstr;

constexpr PeerId kServer = 5;
constexpr PeerId kCaller = 7;
constexpr int kPatience = 3000;  // How many waits of 10 ms a test allows.

struct Side {
  Side(PeerId id, const std::optional<JobKey>& key, const Access& access)
      : network(*Network::Create(id)) {
    network->SetKey(key);
    network->SetAccess(access);
  }

  void Turn() {
    for (Message& message : network->Receive(absl::Milliseconds(5))) {
      messages.push_back(std::move(message));
    }
    absl::StrAppend(&notes, absl::StrJoin(network->TakeLogLines(), "\n"));
  }

  std::unique_ptr<Network> network;
  std::vector<Message> messages;
  std::string notes;
};

class SecurityTest : public testing::Test {
 protected:
  // Calls until a message has arrived or both sides have logged a refusal.
  static void Call(Side& caller, Side& listener, PeerId id, const Address& address) {
    caller.network->SetRoutes({{id, address.ToString()}});
    for (int i = 0; i < kPatience && listener.messages.empty() &&
                    (caller.notes.empty() || listener.notes.empty());
         ++i) {
      caller.network->Send({kCaller, id, 1, 1, Rejoin{}});
      caller.Turn();
      listener.Turn();
    }
  }

  JobKey key_ = *JobKey::Generate();
  JobKey other_ = *JobKey::Generate();
  Access encrypted_ = {Security::kEncrypted};
  Access token_ = {Security::kToken, key_.Token(1)};
};

TEST_F(SecurityTest, OnlyAnEncryptedRouteHasAConnectionForEachThread) {
  constexpr int kChunks = 12;
  for (const auto& [access, threads, connections] :
       {std::tuple(encrypted_, 3, 3), {encrypted_, 1, 1}, {token_, 3, 1}}) {
    zmq::context_t context;
    Listener listener(context, {"127.0.0.1", 0},
                      access.token.empty() ? Credential{key_} : Credential{{}, access.token});
    const std::unique_ptr<Network> caller = *Network::Create(kCaller, threads);
    caller->SetKey(key_);
    caller->SetAccess(access);
    // The route first shares its connections with another server, which then leaves.
    const std::string address = listener.address().ToString();
    caller->SetRoutes({{kServer, address}, {kServer + 1, "no address"}});
    caller->SetRoutes({{kServer, address}});
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      caller->Send({kCaller, kServer, 1, 1, Pull{chunk}});
    }
    std::multiset<std::string> routing_ids;
    for (int i = 0; i < kPatience && routing_ids.size() < kChunks; ++i) {
      listener.Authenticate();
      const std::vector<zmq::message_t> frames = ReceiveFrames(listener.socket());
      if (frames.empty()) {
        caller->Receive(absl::Milliseconds(10));
      } else {
        routing_ids.insert(frames[0].to_string());
      }
    }
    ASSERT_EQ(routing_ids.size(), kChunks);
    for (const std::string& id : routing_ids) {
      EXPECT_EQ(routing_ids.count(id), kChunks / connections) << threads << " threads";
    }
  }
}

TEST_F(SecurityTest, EverySocketRefusesWhatIsNotItsCredentialAndAdmitsWhatIs) {
  struct Case {
    PeerId listener;
    Access demanded;
    std::optional<JobKey> key;
    Access shown;
    std::string listener_says;
    std::string caller_says;
  };
  for (const Case& test : std::vector<Case>{
           {kCoordinator, token_, std::nullopt, token_, "it has no key", "it needs the job's key"},
           {kCoordinator, token_, other_, token_, "its key is not the job's", "this key is not"},
           {kServer, encrypted_, std::nullopt, {}, "it has no key", "it needs the job's key"},
           {kServer, encrypted_, other_, encrypted_, "its key is not the job's", "this key is not"},
           {kServer, encrypted_, key_, token_, "it has no key", "this token is not"},
           {kServer, token_, std::nullopt, {}, "it has no token", "it needs the job's key"},
           {kServer,
            token_,
            key_,
            {Security::kToken, key_.Token(2)},
            "127.0.0.1 showed a token that is not the job's",
            "this token is not"}}) {
    SCOPED_TRACE(test.listener_says);
    Side listener(test.listener, key_, test.demanded);
    const Address address = *listener.network->Listen({"127.0.0.1", 0});
    Side stranger(kCaller, test.key, test.shown);
    Call(stranger, listener, test.listener, address);
    EXPECT_TRUE(listener.messages.empty());
    EXPECT_THAT(listener.notes, HasSubstr(test.listener_says));
    EXPECT_THAT(stranger.notes, HasSubstr(test.caller_says));
    EXPECT_EQ(stranger.network->Refusal().ok(), test.listener != kCoordinator);

    Side member(kCaller, key_, test.demanded);
    Call(member, listener, test.listener, address);
    EXPECT_FALSE(listener.messages.empty());
  }
}

TEST_F(SecurityTest, AKeyIsNotGivenUpForAJobThatHasNone) {
  Side listener(kCoordinator, std::nullopt, {});
  Side caller(kCaller, key_, {});
  Call(caller, listener, kCoordinator, *listener.network->Listen({"127.0.0.1", 0}));
  EXPECT_TRUE(listener.messages.empty());
  EXPECT_THAT(caller.notes, HasSubstr("or the job has none"));
}

TEST_F(SecurityTest, TheListenersPublicKeyIsNotEnough) {
  for (const PeerId id : {kCoordinator, kServer}) {
    Side listener(id, key_, encrypted_);
    const Address address = *listener.network->Listen({"127.0.0.1", 0});
    zmq::context_t context;
    zmq::socket_t stranger(context, zmq::socket_type::dealer);
    stranger.set(zmq::sockopt::linger, 0);
    stranger.set(zmq::sockopt::routing_id, "7");
    stranger.set(zmq::sockopt::curve_serverkey, key_.ListenerPair().public_key);
    stranger.set(zmq::sockopt::curve_publickey, other_.CallerPair().public_key);
    stranger.set(zmq::sockopt::curve_secretkey, other_.CallerPair().secret_key);
    stranger.connect("tcp://" + address.ToString());
    SendFrame(stranger, zmq::message_t(Encode({kCaller, id, 1, 1, Rejoin{}}).header), false);
    for (int i = 0; i < kPatience && listener.notes.empty(); ++i) listener.Turn();
    EXPECT_THAT(listener.notes, HasSubstr("127.0.0.1 showed a key that is not the job's"));
    EXPECT_TRUE(listener.messages.empty());
  }
}

TEST_F(SecurityTest, BadMessagesAreDroppedAndCounted) {
  Side listener(kServer, std::nullopt, {});
  const Address address = *listener.network->Listen({"127.0.0.1", 0});
  const double before = ReadProcessMetrics()[ProcessMetric::kBadMessages];
  zmq::context_t context;
  auto send = [&](const char* id, const std::vector<std::vector<std::string>>& messages) {
    zmq::socket_t peer(context, zmq::socket_type::dealer);
    peer.set(zmq::sockopt::linger, 0);
    peer.set(zmq::sockopt::routing_id, id);
    peer.connect("tcp://" + address.ToString());
    for (const std::vector<std::string>& frames : messages) {
      for (const std::string& frame : frames) {
        SendFrame(peer, zmq::message_t(frame), &frame != &frames.back());
      }
    }
    const size_t wanted = listener.messages.size() + 1;
    for (int i = 0; i < kPatience && listener.messages.size() < wanted; ++i) listener.Turn();
  };
  auto header = [](PeerId from, const Body& body) {
    return Encode({from, kServer, 1, 1, body}).header;
  };
  const std::string good = header(kCaller, Rejoin{});
  send("7", {{""}, {"garbage!"}, {good, "a", "b"}, {header(8, Rejoin{})}, {good}});
  send("1", {{header(kCoordinator, Stop{})}, {header(kCoordinator, Probe{kServer})}});
  EXPECT_EQ(listener.messages.size(), 2);
  EXPECT_EQ(ReadProcessMetrics()[ProcessMetric::kBadMessages] - before, 5);
  EXPECT_THAT(listener.notes, HasSubstr("dropped a bad message"));
}

TEST_F(SecurityTest, AKeyFileIsPrivateAndSurvivesAnEditor) {
  const std::string path = testing::TempDir() + "/key";
  ASSERT_EQ(key_.Write(path), absl::OkStatus());
  struct stat file = {};
  stat(path.c_str(), &file);
  EXPECT_EQ(file.st_mode & 0777, 0600);
  EXPECT_TRUE(*JobKey::Read(path) == key_);
  std::string text = *ReadFile(path, 100);
  text.pop_back();
  EXPECT_TRUE(*JobKey::Parse("\xEF\xBB\xBF" + text + "\r\n\r\n", "key") == key_);
  const std::string digits = text.substr(text.size() - 32, 16);
  for (const absl::Status& error :
       {JobKey::Parse(text + "0", "key").status(), JobKey::Parse(text.substr(1), "key").status(),
        JobKey::Read(text).status()}) {
    EXPECT_TRUE(absl::IsInvalidArgument(error));
    EXPECT_THAT(error.message(), testing::Not(HasSubstr(digits)));
  }
}

}  // namespace
}  // namespace shoal
