#include "worker/io/hub/download.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>
#include <thread>

#include "absl/time/clock.h"
#include "common/base/files.h"
#include "worker/io/hub/http.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/testing/mock_http_server.h"

namespace shoal::hub {
namespace {

using Reply = MockHttpServer::Reply;

constexpr char kContent[] = "0123456789";

// Gives its replies in turn, and then the last one again and again.
MockHttpServer ServerOf(const std::vector<Reply>& replies) {
  return MockHttpServer([replies, next = size_t{0}](const MockHttpServer::Request&) mutable {
    return replies[std::min(next++, replies.size() - 1)];
  });
}

class DownloadTest : public testing::Test {
 protected:
  absl::Status Get(const MockHttpServer& server, const std::string& lock = "lock") const {
    return DownloadFile(
        {.url = server.url() + "/file",
         .name = "file",
         .path = path_,
         .lock_path = folder_.path() + "/" + lock,
         .max_bytes = 20,
         .is_intact = [](const std::string& path) { return *ReadFile(path, 20) == kContent; },
         .lock_timeout = lock_timeout_},
        options_);
  }

  ScratchFolder folder_;
  std::string path_ = folder_.path() + "/file";
  HttpOptions options_ = {.first_pause = absl::ZeroDuration()};
  absl::Duration lock_timeout_ = absl::Minutes(1);
};

TEST_F(DownloadTest, RetriesAndContinuesWhereItWasCutOff) {
  MockHttpServer server = ServerOf({{.status = 503, .body = "busy"},
                                    {.body = kContent, .hang_up_after = 4},
                                    {.body = kContent}});
  ASSERT_EQ(Get(server), absl::OkStatus());
  EXPECT_EQ(ReadFile(path_, 20).value(), kContent);
  EXPECT_EQ(server.TakeRequests().at(2).headers.at("range"), "bytes=4-");
}

TEST_F(DownloadTest, RecoversFromWhateverAKilledProcessLeft) {
  for (const bool honour_range : {true, false}) {
    const MockHttpServer server = ServerOf({{.body = kContent, .honour_range = honour_range}});
    for (const char* left : {"", "012", "junk", kContent, "0123456789 and more"}) {
      unlink(path_.c_str());
      folder_.Write("file.incomplete", left);
      ASSERT_EQ(Get(server), absl::OkStatus()) << left;
      EXPECT_EQ(ReadFile(path_, 20).value(), kContent);
      EXPECT_FALSE(PathExists(path_ + ".incomplete"));
    }
  }
}

TEST_F(DownloadTest, ContinuesWhatAnEarlierDownloadReceived) {
  options_.attempts = 1;
  MockHttpServer server = ServerOf({{.body = kContent, .hang_up_after = 4}, {.body = kContent}});
  EXPECT_THAT(Get(server), IsUnavailable("cannot download"));
  ASSERT_EQ(Get(server), absl::OkStatus());
  EXPECT_EQ(server.TakeRequests().at(1).headers.at("range"), "bytes=4-");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 2);
}

// Two lock files stand for locks that are local to each of two nodes.
TEST_F(DownloadTest, ASlowerDownloadLeavesTheCheckedFileAlone) {
  for (const Reply& late : {Reply{.body = kContent, .hang_up_after = 4}, Reply{.body = "wrong"},
                            Reply{.body = kContent}}) {
    unlink(path_.c_str());
    const MockHttpServer fast = ServerOf({{.body = kContent}});
    const MockHttpServer slow([&](const MockHttpServer::Request&) {
      EXPECT_EQ(Get(fast, "other-lock"), absl::OkStatus());
      return late;
    });
    EXPECT_EQ(Get(slow), absl::OkStatus());
    EXPECT_EQ(ReadFile(path_, 20).value(), kContent);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 3);
  }
}

TEST_F(DownloadTest, KeepsThePauseThatTheServerAsksFor) {
  options_.attempts = 1;
  MockHttpServer never = ServerOf({{429, "", {{"Retry-After", "0"}}}});
  EXPECT_THAT(Get(never), IsUnavailable("429"));
  EXPECT_EQ(never.TakeRequests().size(), 6);

  // The pause is a lower bound, which no load on the machine can break.
  const absl::Time start = absl::Now();
  EXPECT_EQ(Get(ServerOf({{429, "", {{"Retry-After", "1"}}}, {.body = kContent}})),
            absl::OkStatus());
  EXPECT_GE(absl::Now() - start, absl::Seconds(1));
}

TEST(RequestedPauseTest, ReadsBothHeaders) {
  const auto pause = [](int status, const std::string& limit, const std::string& after) {
    return RequestedPause({status, {{"ratelimit", limit}, {"retry-after", after}}});
  };
  EXPECT_EQ(pause(429, "\"resolvers\";r=0;t=55", "7"), absl::Seconds(55));
  EXPECT_EQ(pause(429, "\"api\"; r=9; t=1, \"pages\"; r=0; t=2", ""), absl::Seconds(2));
  EXPECT_EQ(pause(429, "\"resolvers\";r=10;t=55", "7"), absl::Seconds(7));
  EXPECT_EQ(pause(503, "\"resolvers\";r=0;t=55", "7"), absl::Seconds(7));
  EXPECT_EQ(pause(429, "", "Wed, 21 Oct 2015 07:28:00 GMT"), absl::ZeroDuration());
  for (const char* after : {"", "-1", "soon", "1e9"}) {
    EXPECT_EQ(pause(429, "", after), std::nullopt);
  }
}

TEST_F(DownloadTest, GivesUpAndLeavesNoFile) {
  MockHttpServer wrong = ServerOf({{.body = "wrong"}});
  EXPECT_THAT(Get(wrong), IsUnavailable("checksum"));
  EXPECT_EQ(wrong.TakeRequests().size(), options_.attempts);
  MockHttpServer absent = ServerOf({{.status = 404, .body = kContent}});
  EXPECT_THAT(Get(absent), IsUnavailable("/file: HTTP status 404"));
  EXPECT_EQ(absent.TakeRequests().size(), 1);
  EXPECT_THAT(Get(ServerOf({{.body = std::string(21, 'x')}})), IsUnavailable("more than 20 bytes"));
  EXPECT_FALSE(PathExists(path_));
}

TEST_F(DownloadTest, DoesNotWaitForEverForASilentServer) {
  options_.attempts = 1;
  options_.stall_timeout = absl::Seconds(1);
  const MockHttpServer server = ServerOf({{.silent = true}});
  EXPECT_THAT(Get(server), IsUnavailable("too slow"));
  options_.head_timeout = absl::Milliseconds(100);
  EXPECT_THAT(HttpHead(server.url(), "", options_), IsUnavailable("timed out"));
}

TEST_F(DownloadTest, DoesNotWaitForEverForALock) {
  const int holder = open(folder_.Write("lock", "").c_str(), O_RDWR);
  ASSERT_EQ(flock(holder, LOCK_EX), 0);
  lock_timeout_ = absl::Milliseconds(1);
  EXPECT_THAT(Get(ServerOf({{.body = kContent}})), IsUnavailable("another process holds"));
  close(holder);
}

TEST_F(DownloadTest, OneOfManyDownloads) {
  MockHttpServer server = ServerOf({{.body = kContent}});
  std::vector<std::jthread> threads(6);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { EXPECT_EQ(Get(server), absl::OkStatus()); });
  }
  threads.clear();
  EXPECT_EQ(server.TakeRequests().size(), 1);
}

std::string ProgressOf(int64_t total, bool terminal) {
  std::ostringstream out;
  {
    DownloadProgress progress("f", out, terminal, absl::UnixEpoch());
    for (int second = 0; second <= 2; ++second) {
      progress.Update(total * second / 2, total, absl::FromUnixSeconds(second));
    }
  }
  return out.str();
}

TEST(DownloadProgressTest, DrawsABarOnlyOnATerminal) {
  EXPECT_EQ(ProgressOf(8'000'000, false),
            "Downloading f: 0.0/8.0 MB\nDownloading f: 8.0/8.0 MB, 4.0 MB/s\n");
  EXPECT_THAT(ProgressOf(8'000'000, true),
              testing::AllOf(testing::HasSubstr("\rDownloading f: [########        ] 4.0/8.0 MB"),
                             testing::EndsWith("\n")));
  EXPECT_EQ(ProgressOf(1000, false), "");
}

}  // namespace
}  // namespace shoal::hub
