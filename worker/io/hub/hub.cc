#include "worker/io/hub/hub.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/base/status_macros.h"
#include "worker/io/hub/digest.h"
#include "worker/io/hub/download.h"
#include "worker/io/hub/http.h"
#include "worker/io/hub/hub_cache.h"

namespace shoal::hub {
namespace {

constexpr int64_t kMaxHubFileBytes = int64_t{64} << 30;

bool IsHubName(std::string_view name) {
  return name.size() <= 200 && StaysInFolder(name) && std::ranges::count(name, '/') <= 1 &&
         !absl::StrContains(name, "--") && !name.ends_with(".txt") && !name.ends_with(".json") &&
         std::ranges::all_of(
             name, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("-_./", c); });
}

// Large files redirect to storage; the hub then describes them in "x-linked-" headers.
std::string LinkedHeader(const HttpResponse& response, std::string_view linked,
                         std::string_view plain) {
  if (response.headers.contains(linked)) return response.Header(linked);
  return response.status == 200 ? response.Header(plain) : "";
}

// The hub's entity tag is the SHA-256 of a large file, and Git's name for a small one.
bool HasHash(std::string_view bytes, std::string_view hash) {
  if (IsHexDigest(hash, 64)) return Sha256Hex(bytes) == hash;
  return !IsHexDigest(hash, 40) || GitBlobHex(bytes) == hash;
}

enum class Attempts { kOne, kSeveral };

// Within this class, a hub that fails is Unavailable, one that limits our rate is
// ResourceExhausted, a model that it will not show is PermissionDenied, and a revision that it
// lacks is NotFound. Reported turns these into what callers are promised.
class HubFolder final : public ModelFolder {
 public:
  HubFolder(std::string name, std::string revision, std::string place, HubSettings settings)
      : name_(std::move(name)),
        revision_(std::move(revision)),
        place_(std::move(place)),
        settings_(std::move(settings)),
        cache_(settings_.cache_folder, name_) {}

  absl::Status Resolve() {
    if (settings_.offline) UseCacheAlone(absl::FailedPreconditionError("HF_HUB_OFFLINE is set"));
    const bool pinned = IsHexDigest(revision_, 40);
    commit_ = pinned ? revision_ : cache_.ReadRef(revision_);
    const bool cached = !commit_.empty() && IsDirectory(cache_.SnapshotPath(commit_));
    if (cached && (pinned || settings_.offline)) return absl::OkStatus();
    if (settings_.offline) return Missing("files");

    const absl::StatusOr<std::string> commit =
        AskCommit(cached ? Attempts::kOne : Attempts::kSeveral);
    if (commit.ok()) {
      commit_ = *commit;
      answered_ = true;
    } else if (!cached || absl::IsNotFound(commit.status())) {
      return Reported(commit.status());
    } else {
      UseCacheAlone(commit.status());
      // A rate limit is temporary, so a file that the cache lacks is still worth asking for.
      may_ask_ = absl::IsResourceExhausted(commit.status());
    }
    return absl::OkStatus();
  }

  std::string Description() const override {
    return absl::StrCat(
        name_, " at ", commit_.substr(0, 8),
        obstacle_.ok() ? "" : absl::StrCat(" (from the cache: ", obstacle_.message(), ")"));
  }

  std::string commit() const override { return commit_; }

  absl::StatusOr<std::optional<std::string>> Find(const std::string& file) override {
    std::string path = cache_.SnapshotPath(commit_, file);
    if (!PathExists(path)) {
      ASSIGN_OR_RETURN(const std::optional<HttpResponse> head, AskForFile(file));
      if (!head) return std::nullopt;
      RETURN_IF_ERROR(Fetch(file, *head));
    }
    cache_.UnmarkAbsent(commit_, file);
    cache_.WriteRef(revision_, commit_);
    return path;
  }

  absl::Status Missing(std::string_view what) const override {
    if (may_ask_) return InputError(place_, Description(), " has no ", what);
    return {IsHubsFault(obstacle_) ? absl::StatusCode::kUnavailable
                                   : absl::StatusCode::kInvalidArgument,
            absl::StrCat(Printable(place_), ": ", Quoted(name_), " is not a local path, and the ",
                         "cache ", Printable(settings_.cache_folder), " has no ", what,
                         " of it at ", Quoted(revision_), "; ", obstacle_.message())};
  }

 private:
  static bool IsHubsFault(const absl::Status& status) {
    return absl::IsUnavailable(status) || absl::IsResourceExhausted(status);
  }

  absl::Status Reported(const absl::Status& status) const {
    return IsHubsFault(status) ? absl::UnavailableError(status.message())
                               : InputError(place_, status.message());
  }

  void UseCacheAlone(absl::Status obstacle) {
    obstacle_ = std::move(obstacle);
    may_ask_ = false;
  }

  std::string Url(std::string_view revision, std::string_view file) const {
    return absl::StrCat(settings_.endpoint, "/", name_, "/resolve/", UrlEscape(revision), "/",
                        absl::StrReplaceAll(UrlEscape(file), {{"%2F", "/"}}));
  }

  // Returns a response that describes the file, or a 404 for it.
  absl::StatusOr<HttpResponse> Head(std::string_view revision, std::string_view file,
                                    Attempts attempts) const {
    absl::StatusOr<HttpResponse> head;
    Retries retries(Printable(absl::StrCat(name_, "/", file)), settings_.http);
    do {
      head = HttpHead(Url(revision, file), "x-linked-etag", settings_.http);
    } while ((!head.ok() || head->IsTransient()) && attempts == Attempts::kSeveral &&
             retries.PauseAfterFailure(head.ok() ? RequestedPause(*head) : std::nullopt));
    if (!head.ok()) return Unreachable(head.status().message());
    // Mirrors leave the error code out.
    const std::string code = head->Header("x-error-code");
    if (code == "RevisionNotFound") {
      return absl::NotFoundError(absl::StrCat(name_, " has no revision ", Quoted(revision)));
    }
    if (code == "GatedRepo") {
      return absl::PermissionDeniedError(absl::StrCat(
          name_, " is gated; accept its terms on the hub. It also needs ", NeededToken()));
    }
    if (code == "RepoNotFound" || head->status == 401 || head->status == 403) {
      return NoSuchModel(head->status);
    }
    if (head->status / 100 == 2 || head->status / 100 == 3 || head->status == 404) return head;
    const absl::Status failure = Unreachable(DescribeFailure(*head));
    return head->status == 429 ? absl::ResourceExhaustedError(failure.message()) : failure;
  }

  absl::StatusOr<std::string> AskCommit(Attempts attempts) const {
    for (const char* file : {"config.json", "tokenizer.json", "vocab.txt"}) {
      ASSIGN_OR_RETURN(const HttpResponse head, Head(revision_, file, attempts));
      std::string commit = head.Header("x-repo-commit");
      if (IsHexDigest(commit, 40)) return commit;
      if (head.status == 404) continue;
      if (IsHexDigest(revision_, 40)) return revision_;
      return Unreachable("its answer names no commit, so it is not a Hugging Face hub");
    }
    return NoSuchModel(404);
  }

  // Returns a response that describes the file, or nothing if the file counts as absent.
  absl::StatusOr<std::optional<HttpResponse>> AskForFile(const std::string& file) {
    const HubCache::Marker marker = cache_.AbsenceMarker(commit_, file);
    if (!may_ask_ || marker == HubCache::Marker::kConfirmed) return std::nullopt;
    const bool marked = marker == HubCache::Marker::kUnconfirmed;
    absl::StatusOr<HttpResponse> head =
        Head(commit_, file, marked ? Attempts::kOne : Attempts::kSeveral);
    if (!head.ok()) {
      if (marked && (answered_ || absl::IsResourceExhausted(head.status()))) return std::nullopt;
      // A hub that answered before has only faltered, and the file may well exist.
      if (answered_) return Reported(head.status());
      UseCacheAlone(head.status());
      return std::nullopt;
    }
    answered_ = true;
    if (head->status != 404) return *std::move(head);
    // Any other 404 may be a proxy's or a mirror's, and hold only for now.
    if (head->Header("x-error-code") == "EntryNotFound" &&
        head->Header("x-repo-commit") == commit_) {
      cache_.MarkAbsent(commit_, file);
    }
    return std::nullopt;
  }

  absl::Status Fetch(const std::string& file, const HttpResponse& head) const {
    const std::string hash =
        absl::StrReplaceAll(LinkedHeader(head, "x-linked-etag", "etag"), {{"W/", ""}, {"\"", ""}});
    int64_t size;
    if (!absl::SimpleAtoi(LinkedHeader(head, "x-linked-size", "content-length"), &size)) size = 0;
    const std::string url = Url(commit_, file);
    const std::string blob = IsHexDigest(hash, 64) || IsHexDigest(hash, 40) ? hash : Sha256Hex(url);
    const auto is_intact = [&](const std::string& path) {
      const absl::StatusOr<MappedFile> content = MappedFile::Open(path);
      return content.ok() && (size <= 0 || std::ssize(content->bytes()) == size) &&
             HasHash(content->bytes(), hash);
    };
    RETURN_IF_ERROR(
        DownloadFile({.url = url,
                      .name = Printable(file),
                      .path = cache_.BlobPath(blob),
                      .lock_path = cache_.LockPath(blob),
                      .max_bytes = size > 0 ? std::min(size, kMaxHubFileBytes) : kMaxHubFileBytes,
                      .is_intact = is_intact},
                     settings_.http));
    return cache_.Link(commit_, file, blob);
  }

  absl::Status Unreachable(std::string_view reason) const {
    return absl::UnavailableError(
        absl::StrCat("cannot get ", name_, " from ", Printable(settings_.endpoint), ": ", reason));
  }

  std::string_view NeededToken() const {
    if (settings_.token_is_disabled) {
      return "a token, which HF_HUB_DISABLE_IMPLICIT_TOKEN withholds";
    }
    return settings_.http.token.empty() ? "HF_TOKEN" : "a token that may read it in HF_TOKEN";
  }

  absl::Status NoSuchModel(int status) const {
    return absl::PermissionDeniedError(
        absl::StrCat(Quoted(name_), " is not a local path, and ", Printable(settings_.endpoint),
                     " has no such model at revision ", Quoted(revision_), " (HTTP status ", status,
                     "); a private one needs ", NeededToken()));
  }

  std::string name_;
  std::string revision_;
  std::string place_;
  HubSettings settings_;
  HubCache cache_;
  std::string commit_;
  absl::Status obstacle_;  // Why the cache stands in for the hub; OK while it does not.
  bool may_ask_ = true;
  bool answered_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ModelFolder>> OpenModelFolder(const std::string& name,
                                                             const std::string& revision,
                                                             const std::string& place,
                                                             const HubSettings& settings) {
  if (name.starts_with('/')) {
    if (IsDirectory(name)) return std::make_unique<LocalFolder>(name);
    return InputError(place, Printable(name),
                      PathExists(name) ? " is a file; name its folder" : " does not exist");
  }
  if (!IsHubName(name)) {
    return InputError(place, Quoted(name), " does not exist here, and is not a hub name such as ",
                      "google-bert/bert-base-uncased");
  }
  if (!revision.empty() && !StaysInFolder(revision)) {
    return InputError(place, "revision ", Quoted(revision), " is not a branch, tag or commit");
  }
  auto folder =
      std::make_unique<HubFolder>(name, revision.empty() ? "main" : revision, place, settings);
  RETURN_IF_ERROR(folder->Resolve());
  return folder;
}

}  // namespace shoal::hub
