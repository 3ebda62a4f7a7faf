#include "common/protocol/transport/user_key.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/process/home_folder.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/protocol/transport/sockets.h"

namespace shoal {
namespace {

// A ZMTP greeting (RFC 23) has a signature and a major version, a minor version, and then the name
// of the security mechanism. A listener sends the name once it has the caller's major version.
constexpr std::string_view kSignatureAndVersion("\xFF\0\0\0\0\0\0\0\0\x7F\x03", 11);
constexpr size_t kMechanismOffset = 12;
constexpr size_t kMechanismBytes = 4;

constexpr absl::Duration kHandshakeTimeout = absl::Seconds(2);

std::optional<bool> HandshakeSucceeds(const Address& listener, const JobKey& key) try {
  zmq::context_t context;
  WatchedSocket dealer(context, zmq::socket_type::dealer, listener.IsIpv6());
  const JobKey::Pair own = key.CallerPair();
  dealer.socket().set(zmq::sockopt::linger, 0);
  dealer.socket().set(zmq::sockopt::curve_serverkey, key.ListenerPair().public_key);
  dealer.socket().set(zmq::sockopt::curve_publickey, own.public_key);
  dealer.socket().set(zmq::sockopt::curve_secretkey, own.secret_key);
  dealer.socket().connect("tcp://" + listener.ToString());
  for (const absl::Time end = absl::Now() + kHandshakeTimeout; absl::Now() < end;) {
    for (const WatchedSocket::Event& event : dealer.TakeEvents()) {
      if (event.kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) return true;
      if (event.kind == ZMQ_EVENT_DISCONNECTED) return false;
    }
    absl::SleepFor(absl::Milliseconds(2));
  }
  return std::nullopt;
} catch (const zmq::error_t&) {
  return std::nullopt;
}

}  // namespace

std::string UserKeyPath() {
  std::string folder = EnvironmentVariable("XDG_CONFIG_HOME");
  if (!folder.starts_with('/')) {
    const std::string home = HomeFolder();
    if (!home.starts_with('/')) return "";
    folder = home + "/.config";
  }
  return folder + "/shoal/user.key";
}

absl::Status MakeUserKey() {
  const std::string path = UserKeyPath();
  if (path.empty()) return absl::FailedPreconditionError("this user has no home folder");
  if (PathExists(path)) return absl::OkStatus();
  RETURN_IF_ERROR(CreateDirectories(std::filesystem::path(path).parent_path()));
  ASSIGN_OR_RETURN(const JobKey key, JobKey::Generate());
  return key.WriteUnlessPresent(path);
}

absl::StatusOr<JobKey> ReadUserKey() {
  const std::string path = UserKeyPath();
  if (struct stat file; stat(path.c_str(), &file) == 0 && file.st_uid != geteuid()) {
    return absl::InvalidArgumentError(path + " belongs to another user");
  }
  return JobKey::Read(path);
}

std::optional<bool> JobHasKey(const Address& coordinator, const JobKey& key) {
  const absl::StatusOr<Address> number = Resolve(coordinator);
  if (!number.ok()) return std::nullopt;
  // The greeting tells of a job without a key, which would log a handshake as a refusal.
  const std::string greeting =
      FirstBytesFrom(*number, kSignatureAndVersion, kMechanismOffset + kMechanismBytes);
  if (greeting.empty()) return std::nullopt;
  if (greeting.substr(kMechanismOffset) == "NULL") return false;
  return HandshakeSucceeds(*number, key);
}

}  // namespace shoal
