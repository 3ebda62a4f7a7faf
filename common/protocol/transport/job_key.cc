#include "common/protocol/transport/job_key.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "absl/cleanup/cleanup.h"
#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/system_failure.h"

namespace shoal {
namespace {

constexpr std::string_view kPrefix = "shoal-key-1:";
constexpr size_t kKeyBytes = 32;

uint8_t* Bytes(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }

bool IsOpenToEveryone(const std::string& path) {
  struct stat file;
  return stat(path.c_str(), &file) == 0 && (file.st_mode & (S_IROTH | S_IWOTH)) != 0;
}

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
  if (text.ok()) {
    absl::StatusOr<JobKey> key = Parse(*text, path);
    if (!key.ok() || !IsOpenToEveryone(path)) return key;
    return absl::InvalidArgumentError(
        absl::StrCat(path,
                     ": every user may read or change this key; chmod 600 it, or mount it with "
                     "mode 0440, and make a new key if someone may have read it"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the job's key: ", text.status().message(),
      PathExists(path)
          ? ""
          : "; on several machines it must be on a shared file system, or copied to each"));
}

absl::StatusOr<std::string> JobKey::WriteBeside(const std::string& path) const {
  const std::string text = absl::StrCat(kPrefix, absl::BytesToHexString(secret_), "\n");
  std::string temporary = path + ".partial-XXXXXX";
  const int file = mkstemp(temporary.data());  // The file has mode 0600 from the start.
  if (file < 0) return SystemFailure(path, "write", errno);
  absl::Status status;
  if (IsOpenToEveryone(temporary)) {
    status = absl::InvalidArgumentError(absl::StrCat(
        path,
        ": this file system would let every user read the key; make one elsewhere with "
        "`shoal keygen FILE`, and give --key-file FILE"));
  } else if (write(file, text.data(), text.size()) != std::ssize(text) || fsync(file) != 0) {
    status = SystemFailure(path, "write", errno);
  }
  close(file);
  if (status.ok()) return temporary;
  unlink(temporary.c_str());
  return status;
}

absl::Status JobKey::Write(const std::string& path) const {
  ASSIGN_OR_RETURN(const std::string temporary, WriteBeside(path));
  const absl::Cleanup remover = [&] { unlink(temporary.c_str()); };
  return Rename(temporary, path);
}

absl::Status JobKey::WriteUnlessPresent(const std::string& path) const {
  ASSIGN_OR_RETURN(const std::string temporary, WriteBeside(path));
  const absl::Cleanup remover = [&] { unlink(temporary.c_str()); };
  if (link(temporary.c_str(), path.c_str()) == 0 || errno == EEXIST) return absl::OkStatus();
  return SystemFailure(path, "write", errno);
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
