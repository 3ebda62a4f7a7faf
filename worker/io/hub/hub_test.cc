#include "worker/io/hub/hub.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/testing/mock_http_server.h"

namespace shoal::hub {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Reply = MockHttpServer::Reply;
using Request = MockHttpServer::Request;

constexpr char kCommit[] = "0123456789abcdef0123456789abcdef01234567";
constexpr char kNextCommit[] = "89abcdef0123456789abcdef0123456789abcdef";
constexpr char kSmall[] = "hello\n";
constexpr char kSmallHash[] = "ce013625030ba8dba906f756967f9e9ca394464a";  // git hash-object
constexpr char kLarge[] = "abc";
constexpr char kLargeHash[] = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

// The hub itself redirects large files to storage, and explains its errors. A mirror does neither.
enum class Kind { kHub, kMirror };

class HubTest : public testing::TestWithParam<Kind> {
 protected:
  void FailNext(int count, const Reply& reply) {
    failure_ = reply;
    failures_ = count;
  }

  std::string Marker(const std::string& file) const {
    return absl::StrCat("models--org--bert/.no_exist/", kCommit, "/", file);
  }

  Reply Answer(const Request& request) {
    if (down_) return {.status = 503};
    if (failures_ > 0) {
      --failures_;
      return failure_;
    }
    const std::vector<std::string> parts = absl::StrSplit(request.path, '/');
    const std::string& revision = parts.at(4);
    const std::string& file = parts.at(5);
    if (parts[2] == "old") {
      return {307, "", {{"Location", "/org/bert/resolve/" + revision + "/" + file}}};
    }
    const bool hub = GetParam() == Kind::kHub;
    const std::string commit = revision == "main" ? main_.load() : revision;
    if (parts[2] != "bert") return {hub ? 401 : 404};
    if (commit != kCommit && commit != kNextCommit) {
      return hub ? Reply{404, "", {{"X-Error-Code", "RevisionNotFound"}}} : Reply{404};
    }
    Reply reply = {404};
    if (file == "config.json") {
      reply = {
          200, corrupt_ ? "jello\n" : kSmall, {{"ETag", absl::StrCat("W/\"", kSmallHash, "\"")}}};
    } else if (file == "large" && hub) {
      reply = {302, "Found", {{"Location", storage_.url() + "/signed"}, {"X-Linked-Size", "3"}}};
      reply.headers["X-Linked-ETag"] = absl::StrCat("\"", kLargeHash, "\"");
    } else if (file == "large") {
      reply = {200, kLarge, {{"ETag", kLargeHash}}};
    } else if (file == "odd") {
      reply = {200, "odd", {{"ETag", "\"../not-a-hash\""}}};
    }
    if (hub && reply.status == 404) reply.headers["X-Error-Code"] = "EntryNotFound";
    if (hub || reply.status != 404) reply.headers["X-Repo-Commit"] = commit;
    return reply;
  }

  absl::StatusOr<std::unique_ptr<ModelFolder>> Open(const std::string& name = "org/bert",
                                                    const std::string& revision = "") const {
    return OpenModelFolder(name, revision, "model.pretrained", settings_);
  }

  static std::string Content(ModelFolder& folder, const std::string& file) {
    const std::optional<std::string> path = folder.Find(file).value();
    return path ? ReadFile(*path, 100).value() : "absent";
  }

  std::atomic<bool> down_ = false;
  std::atomic<int> failures_ = 0;
  Reply failure_;
  std::atomic<bool> corrupt_ = false;
  std::atomic<const char*> main_ = kCommit;
  ScratchFolder cache_;
  MockHttpServer storage_{[](const Request&) { return Reply{200, kLarge, {{"ETag", "other"}}}; }};
  MockHttpServer hub_{[this](const Request& request) { return Answer(request); }};
  HubSettings settings_ = {.endpoint = hub_.url(),
                           .cache_folder = cache_.path(),
                           .http = {.token = "secret", .first_pause = absl::ZeroDuration()}};
};

INSTANTIATE_TEST_SUITE_P(Servers, HubTest, testing::Values(Kind::kHub, Kind::kMirror));

TEST_P(HubTest, FillsTheStandardCache) {
  const auto folder = Open().value();
  EXPECT_EQ(folder->commit(), kCommit);
  EXPECT_EQ(Content(*folder, "config.json"), kSmall);
  EXPECT_EQ(Content(*folder, "large"), kLarge);
  EXPECT_EQ(Content(*folder, "odd"), "odd");
  EXPECT_EQ(Content(*folder, "nothing"), "absent");

  const std::filesystem::path model = cache_.path() + "/models--org--bert";
  EXPECT_EQ(ReadFile(model / "refs/main", 100).value(), kCommit);
  EXPECT_EQ(read_symlink(model / "snapshots" / kCommit / "config.json"),
            absl::StrCat("../../blobs/", kSmallHash));
  EXPECT_TRUE(exists(model / "blobs" / kLargeHash));
  EXPECT_EQ(exists(model / ".no_exist" / kCommit / "nothing"), GetParam() == Kind::kHub);
}

TEST_P(HubTest, SendsTheTokenToTheHubAlone) {
  EXPECT_EQ(Content(*Open("org/old").value(), "large"), kLarge);
  for (const Request& request : hub_.TakeRequests()) {
    EXPECT_EQ(request.headers.at("authorization"), "Bearer secret");
  }
  const std::vector<Request> elsewhere = storage_.TakeRequests();
  EXPECT_EQ(elsewhere.size(), GetParam() == Kind::kHub ? 1 : 0);
  for (const Request& request : elsewhere) EXPECT_FALSE(request.headers.contains("authorization"));
}

TEST_P(HubTest, ACachedCommitNeedsNoNetwork) {
  for (const char* revision : {"", kCommit}) {
    hub_.TakeRequests();
    const auto folder = Open("org/bert", revision).value();
    EXPECT_EQ(Content(*folder, "config.json"), kSmall);
    EXPECT_EQ(Content(*folder, "nothing"), "absent");
  }
  // A mirror's 404 is not remembered.
  EXPECT_EQ(hub_.TakeRequests().size(), GetParam() == Kind::kHub ? 0 : 1);
}

TEST_P(HubTest, APassing404IsNotRemembered) {
  for (const Reply& reply : {Reply{404}, Reply{404, "", {{"X-Error-Code", "EntryNotFound"}}},
                             Reply{404, "", {{"X-Repo-Commit", kCommit}}}}) {
    const auto folder = Open().value();
    FailNext(1, reply);
    EXPECT_EQ(Content(*folder, "large"), "absent");
    EXPECT_FALSE(PathExists(cache_.path() + "/" + Marker("large")));
  }
  EXPECT_EQ(Content(*Open().value(), "large"), kLarge);
}

TEST_P(HubTest, AnEmptyMarkerIsCheckedAndAFalseOneRemoved) {
  const std::string marker = cache_.Write(Marker("large"), "");
  const auto folder = Open().value();
  down_ = true;
  EXPECT_EQ(Content(*folder, "large"), "absent");
  down_ = false;
  EXPECT_EQ(Content(*folder, "large"), kLarge);
  EXPECT_FALSE(PathExists(marker));
}

TEST_P(HubTest, ACachedModelOutlastsItsAccess) {
  const std::vector<Reply> denials = {{401},
                                      {403},
                                      {403, "", {{"X-Error-Code", "GatedRepo"}}},
                                      {404, "", {{"X-Error-Code", "RepoNotFound"}}}};
  for (const Reply& denial : denials) {
    FailNext(1, denial);
    EXPECT_THAT(Open(), IsBadInput("HF_TOKEN"));
  }
  EXPECT_EQ(Content(*Open().value(), "config.json"), kSmall);
  for (const Reply& denial : denials) {
    for (const char* revision : {"", kCommit}) {
      FailNext(1, denial);
      const auto folder = Open("org/bert", revision);
      ASSERT_EQ(folder.status(), absl::OkStatus());
      EXPECT_EQ(Content(**folder, "config.json"), kSmall);
      EXPECT_EQ(Content(**folder, "large"), "absent");
      EXPECT_THAT((*folder)->Missing("large"), IsBadInput("HF_TOKEN"));
      EXPECT_THAT((*folder)->Description(), HasSubstr("from the cache"));
    }
  }
}

TEST_P(HubTest, WaitsOutALimitOnItsRateUnlessTheCacheHasTheFile) {
  const Reply limited = {429, "", {{"Retry-After", "0"}}};
  FailNext(5, limited);
  const auto first = Open();
  ASSERT_EQ(first.status(), absl::OkStatus());
  EXPECT_EQ(Content(**first, "config.json"), kSmall);

  FailNext(2, limited);
  const auto cached = Open().value();
  EXPECT_EQ(Content(*cached, "config.json"), kSmall);
  EXPECT_EQ(failures_, 1);
  EXPECT_EQ(Content(*cached, "large"), kLarge);

  FailNext(1, {429, "", {{"Retry-After", "7200"}}});
  EXPECT_THAT(cached->Find("odd"), IsUnavailable("429; the server asks to wait 2h"));
}

TEST_P(HubTest, StaysAtOneCommitWhileTheBranchMoves) {
  const auto folder = Open().value();
  main_ = kNextCommit;
  EXPECT_THAT(folder->Find("config.json").value().value(), HasSubstr(kCommit));
  hub_.TakeRequests();
  EXPECT_THAT(Open().value()->Find("config.json").value().value(), HasSubstr(kNextCommit));
  for (const Request& request : hub_.TakeRequests()) EXPECT_EQ(request.method, "HEAD");
}

TEST_P(HubTest, UsesTheCacheWhenTheHubIsDown) {
  down_ = true;
  EXPECT_THAT(Open(), IsUnavailable(hub_.url()));
  down_ = false;
  const auto before = Open().value();
  EXPECT_EQ(Content(*before, "config.json"), kSmall);
  down_ = true;
  EXPECT_THAT(before->Find("large"), IsUnavailable("503"));
  for (const char* revision : {"", kCommit}) {
    const auto folder = Open("org/bert", revision).value();
    EXPECT_EQ(Content(*folder, "config.json"), kSmall);
    EXPECT_EQ(Content(*folder, "large"), "absent");
    EXPECT_THAT(folder->Missing("large"), IsUnavailable("503"));
    EXPECT_THAT(folder->Description(), HasSubstr("from the cache"));
  }
}

TEST_P(HubTest, OfflineAsksNothing) {
  settings_.offline = true;
  EXPECT_THAT(Open(), IsBadInput("HF_HUB_OFFLINE"));
  cache_.Write("models--org--bert/refs/main", kCommit);
  cache_.Write(absl::StrCat("models--org--bert/snapshots/", kCommit, "/config.json"), "copied");
  EXPECT_EQ(Content(*Open().value(), "config.json"), "copied");
  EXPECT_EQ(Content(*Open().value(), "large"), "absent");
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
}

TEST_P(HubTest, VerifiesTheHash) {
  corrupt_ = true;
  EXPECT_THAT(Open().value()->Find("config.json"), IsUnavailable("checksum"));
  corrupt_ = false;
  EXPECT_EQ(Content(*Open().value(), "config.json"), kSmall);
}

TEST_P(HubTest, AWrongNameIsTheUsersFault) {
  EXPECT_THAT(Open("org/typo"), IsBadInput("model.pretrained: \"org/typo\" is not a local path"));
  EXPECT_THAT(Open("org/bert", "refs/pr/1"), IsBadInput("revision \"refs/pr/1\""));
  hub_.TakeRequests();
  for (const char* name : {"./bert", "../bert", "a/b/c", "a b", "vocab.txt"}) {
    EXPECT_THAT(Open(name), IsBadInput("is not a hub name"));
  }
  EXPECT_THAT(Open("org/bert", "../x"), IsBadInput("is not a branch"));
  EXPECT_THAT(Open(cache_.path() + "/nowhere"), IsBadInput("does not exist"));
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
}

TEST(HubSettingsTest, FollowsTheUsualVariables) {
  const ScratchFolder home;
  for (const char* name : {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN",
                           "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"}) {
    unsetenv(name);
  }
  setenv("XDG_CACHE_HOME", home.path().c_str(), 1);
  home.Write("huggingface/token", "stored\n");
  EXPECT_EQ(HubSettingsFromEnvironment().cache_folder, home.path() + "/huggingface/hub");
  EXPECT_EQ(HubSettingsFromEnvironment().http.token, "stored");
  setenv("HF_HOME", (home.path() + "/hf").c_str(), 1);
  EXPECT_EQ(HubSettingsFromEnvironment().cache_folder, home.path() + "/hf/hub");

  setenv("HF_HUB_CACHE", "/models", 1);
  setenv("HF_TOKEN", "given", 1);
  setenv("HF_ENDPOINT", "https://mirror.example/", 1);
  setenv("HF_HUB_OFFLINE", "True", 1);
  setenv("HF_HUB_ETAG_TIMEOUT", "1e12", 1);
  setenv("SSL_CERT_FILE", "/site.pem", 1);
  const HubSettings settings = HubSettingsFromEnvironment();
  EXPECT_EQ(settings.cache_folder, "/models");
  EXPECT_EQ(settings.endpoint, "https://mirror.example");
  EXPECT_TRUE(settings.offline);
  EXPECT_EQ(settings.http.token, "given");
  EXPECT_EQ(settings.http.head_timeout, absl::Minutes(5));
  EXPECT_EQ(settings.http.ca_file, "/site.pem");
}

TEST(HubSettingsTest, ExpandsPathsAsPythonDoes) {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "NOT_SET"}) {
    unsetenv(name);
  }
  setenv("HOME", "/home/me", 1);
  setenv("SCRATCH", "/scratch", 1);
  for (const auto& [given, expanded] :
       std::map<std::string, std::string>{{"$SCRATCH/hf", "/scratch/hf"},
                                          {"${SCRATCH}2$SCRATCH.d", "/scratch2/scratch.d"},
                                          {"~", "/home/me"},
                                          {"~$SCRATCH", "~/scratch"},
                                          {"/$NOT_SET/${NOT_SET}/$SCRATCH2/$/${}/${",
                                           "/$NOT_SET/${NOT_SET}/$SCRATCH2/$/${}/${"}}) {
    setenv("HF_HUB_CACHE", given.c_str(), 1);
    EXPECT_EQ(HubSettingsFromEnvironment().cache_folder, expanded);
  }
  unsetenv("HF_HUB_CACHE");
  setenv("HF_HOME", "$SCRATCH/hf", 1);
  EXPECT_EQ(HubSettingsFromEnvironment().cache_folder, "/scratch/hf/hub");
  const ScratchFolder folder;
  folder.Write("secret", "stored");
  setenv("SCRATCH", folder.path().c_str(), 1);
  setenv("HF_TOKEN_PATH", "$SCRATCH/secret", 1);
  EXPECT_EQ(HubSettingsFromEnvironment().http.token, "stored");
}

TEST(HubSettingsTest, WithholdsEveryTokenIfAsked) {
  const ScratchFolder folder;
  setenv("HF_TOKEN_PATH", folder.Write("token", "stored").c_str(), 1);
  setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  for (const char* given : {"given", ""}) {
    setenv("HF_TOKEN", given, 1);
    EXPECT_EQ(HubSettingsFromEnvironment().http.token, "");
  }
  unsetenv("HF_HUB_DISABLE_IMPLICIT_TOKEN");
  EXPECT_EQ(HubSettingsFromEnvironment().http.token, "stored");
}

}  // namespace
}  // namespace shoal::hub
