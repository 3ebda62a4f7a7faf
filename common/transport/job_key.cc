#include "common/transport/job_key.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <unistd.h>
#include <zmq.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/files.h"

namespace shoal {
namespace {

constexpr std::string_view kPrefix = "shoal-key-1:";
constexpr size_t kKeyBytes = 32;
constexpr int64_t kMaxFileBytes = 4096;

uint8_t* Bytes(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }

}  // namespace

absl::StatusOr<JobKey> JobKey::Generate() {
  std::string secret(kKeyBytes, 0);
  if (RAND_priv_bytes(Bytes(secret), kKeyBytes) != 1) {
    return absl::UnavailableError("cannot make a key: the system gives no random bytes");
  }
  return JobKey(std::move(secret));
}

absl::StatusOr<JobKey> JobKey::Parse(std::string_view text, std::string_view path) {
  text = absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  std::string secret;
  if (!absl::ConsumePrefix(&text, kPrefix) || text.size() != 2 * kKeyBytes ||
      !absl::HexStringToBytes(text, &secret)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": not a job key as `shoal keygen` writes it"));
  }
  return JobKey(std::move(secret));
}

absl::StatusOr<JobKey> JobKey::Read(const std::string& path) {
  // Someone who gives the key in place of its file must not find it in a log.
  if (path.size() >= 2 * kKeyBytes &&
      std::ranges::all_of(absl::StripPrefix(path, kPrefix), absl::ascii_isxdigit)) {
    return absl::InvalidArgumentError("give the path of the key's file, not the key itself");
  }
  const absl::StatusOr<std::string> text = ReadFile(path, kMaxFileBytes);
  if (text.ok()) return Parse(*text, path);
  return absl::InvalidArgumentError(absl::StrCat(
      "the job's key: ", text.status().message(),
      PathExists(path)
          ? ""
          : "; on several machines it must be on a shared file system, or copied to each"));
}

absl::Status JobKey::Write(const std::string& path) const {
  const std::string text = absl::StrCat(kPrefix, absl::BytesToHexString(secret_), "\n");
  std::string temporary = path + ".partial-XXXXXX";
  const int file = mkstemp(temporary.data());  // With mode 0600 from the start.
  const absl::Cleanup tidy = [&] {
    if (file < 0) return;
    close(file);
    unlink(temporary.c_str());
  };
  if (file < 0 || write(file, text.data(), text.size()) != std::ssize(text) || fsync(file) != 0) {
    return absl::UnavailableError(
        absl::StrCat(path, ": cannot write: ", std::generic_category().message(errno)));
  }
  return Rename(temporary, path);
}

std::string JobKey::Token(uint64_t job) const {
  return absl::BytesToHexString(Derive(absl::StrCat("token ", job)));
}

std::string JobKey::Derive(std::string_view purpose) const {
  std::string derived(kKeyBytes, 0);
  CHECK(HMAC(EVP_sha256(), secret_.data(), kKeyBytes,
             reinterpret_cast<const uint8_t*>(purpose.data()), purpose.size(), Bytes(derived),
             nullptr) != nullptr);
  return derived;
}

JobKey::Pair JobKey::DerivePair(std::string_view purpose) const {
  Pair pair{Derive(purpose), std::string(kKeyBytes, 0)};
  std::array<char, 41> secret_text = {};
  std::array<char, 41> public_text = {};
  zmq_z85_encode(secret_text.data(), Bytes(pair.secret_key), kKeyBytes);
  CHECK_EQ(zmq_curve_public(public_text.data(), secret_text.data()), 0) << "ZeroMQ lacks CURVE";
  zmq_z85_decode(Bytes(pair.public_key), public_text.data());
  return pair;
}

}  // namespace shoal
