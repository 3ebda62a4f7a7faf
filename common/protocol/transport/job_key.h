#ifndef COMMON_PROTOCOL_TRANSPORT_JOB_KEY_H_
#define COMMON_PROTOCOL_TRANSPORT_JOB_KEY_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shoal {

// The secret that a job's processes share, and all that is derived from it. No error quotes it.
class JobKey {
 public:
  // A CURVE key pair. Each key has 32 bytes.
  struct Pair {
    std::string secret_key;
    std::string public_key;
  };

  static constexpr int64_t kMaxFileBytes = 4096;

  static absl::StatusOr<JobKey> Generate();
  // `text` is the content of the file at `path`.
  static absl::StatusOr<JobKey> Parse(std::string_view text, std::string_view path);
  // Refuses a file that every user may read or change.
  static absl::StatusOr<JobKey> Read(const std::string& path);

  // Replaces `path` with a file that only this user can read. Refuses a file system that lets every
  // user read it all the same.
  absl::Status Write(const std::string& path) const;
  // Writes as Write does, but succeeds without a change if `path` exists.
  absl::Status WriteUnlessPresent(const std::string& path) const;

  Pair ListenerPair() const { return DerivePair("listener"); }
  Pair CallerPair() const { return DerivePair("caller"); }
  // A job's token reveals nothing of the key, or of another job's token.
  std::string Token(uint64_t job) const;

  bool operator==(const JobKey&) const = default;

 private:
  explicit JobKey(std::string secret) : secret_(std::move(secret)) {}

  // Returns the path of a new file beside `path`, which the caller must move or remove.
  absl::StatusOr<std::string> WriteBeside(const std::string& path) const;
  std::string Derive(std::string_view purpose) const;
  Pair DerivePair(std::string_view purpose) const;

  std::string secret_;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_JOB_KEY_H_
