#include "common/protocol/member.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/config/file/config_file.h"

namespace shoal {

Member::Member(PeerId id, Hello hello, absl::Duration join_timeout)
    : Node(id), hello_(std::move(hello)), join_timeout_(join_timeout) {}

void Member::SetCoordinator(const std::string& address) { routes_[kCoordinator] = address; }

void Member::Advertise(const std::string& address) {
  if (std::exchange(hello_.address, address) == address) return;
  hello_.unproven = true;
  if (config_ && !joined_) Send(kCoordinator, hello_);
}

void Member::Leave(const absl::Status& reason, Departure departure) {
  if (outcome()) return;
  Send(kCoordinator, Goodbye{reason, departure});
  End(reason);
}

void Member::Interrupt() {
  Log("leaving the job on a signal");
  Leave(absl::OkStatus());
}

void Member::OnMessage(const Message& message) {
  // Another job has the address for now; the expected one may yet come back.
  if (!config_ && job_ != 0 && message.job != job_) return;
  const bool ours = config_ && message.job == job_;
  if (message.from != kCoordinator) {
    if (ours) OnJobMessage(message);
    return;
  }
  if (const auto* stop = std::get_if<Stop>(&message.body)) {
    stop_ = *stop;
    Send(kCoordinator, Goodbye{});
    // Being stopped or let go is no failure of this process.
    const bool clean = stop->outcome.ok() || absl::IsCancelled(stop->outcome);
    const char* const done =
        stop->released ? "the job no longer needs this server" : "the job is done";
    if (clean) Log(stop->outcome.ok() ? done : std::string(stop->outcome.message()));
    End(clean ? absl::OkStatus() : stop->outcome);
    return;
  }
  if (const auto* probe = std::get_if<Probe>(&message.body)) {
    if (probe->server == id() && std::exchange(hello_.unproven, false)) Send(kCoordinator, hello_);
    return;
  }
  const auto* welcome = std::get_if<Welcome>(&message.body);
  if (!ours && (config_ || welcome == nullptr)) return;
  last_heard_ = awake();
  if (std::exchange(logged_waiting_, false)) Log("the coordinator has answered");
  if (welcome != nullptr) {
    OnWelcomeMessage(*welcome, message.job);
  } else if (std::holds_alternative<Rejoin>(message.body)) {
    if (std::exchange(joined_, false)) Send(kCoordinator, hello_);
  } else {
    OnJobMessage(message);
  }
}

void Member::OnWelcomeMessage(const Welcome& welcome, uint64_t job) {
  if (joined_) return;
  job_ = job;
  if (!config_) {
    absl::StatusOr<Config> config =
        ParseConfig(welcome.config_yaml, "the coordinator's config", {}, welcome.purpose);
    if (!config.ok()) return Leave(config.status());
    config->origins = welcome.origins;
    config_ = *std::move(config);
    access_ = welcome.access;
  }
  if (welcome.access.security != access_.security || welcome.access.token != access_.token) {
    return Leave(absl::AbortedError(
        "the job has come back with another key or cluster.security; start this process again"));
  }
  if (hello_.role == Role::kServer && (hello_.address.empty() || hello_.unproven)) return;
  joined_ = true;
  Log(absl::StrCat("joined the job at ", routes_[kCoordinator]));
  OnWelcome();
  Report();
}

void Member::OnHeartbeat() {
  const std::string& address = routes_[kCoordinator];
  const absl::Duration timeout =
      config_ ? absl::Seconds(config_->cluster.reconnect_timeout_s) : join_timeout_;
  if (silence() > timeout) {
    return Leave(absl::DeadlineExceededError(absl::StrCat(
        "no answer from the coordinator at ", address, " for ", absl::FormatDuration(timeout),
        config_ ? " (cluster.reconnect_timeout_s)" : " (--wait)")));
  }
  if (silence() > kSilenceThreshold && !std::exchange(logged_waiting_, true)) {
    Log(absl::StrCat("waiting for the coordinator at ", address, ", for up to ",
                     absl::FormatDuration(timeout)));
  }
  if (joined_) {
    Report();
  } else {
    Send(kCoordinator, hello_);
  }
}

}  // namespace shoal
