#ifndef COMMON_PROTOCOL_MEMBER_H_
#define COMMON_PROTOCOL_MEMBER_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "common/protocol/node.h"

namespace shoal {

// What servers and workers have in common: joining a job, staying in it, and leaving.
class Member : public Node {
 public:
  // Sets the address at which the coordinator is believed to be. May be called at any time.
  void SetCoordinator(const std::string& address);

  const std::string& coordinator() const { return routes().at(kCoordinator); }

  // Makes a server claim to listen at `address`. It joins once a Probe has come through there.
  void Advertise(const std::string& address);

  // Restricts a member that has yet to join to this job; 0 allows any.
  void ExpectJob(uint64_t job) {
    if (!config_) job_ = job;
  }

  // Whether the coordinator has yet to answer or has fallen silent, so that it may be elsewhere.
  bool coordinator_silent() const { return !config_ || silence() > kSilenceThreshold; }

  // The job's config is set once the coordinator has sent it, and never changes.
  const std::optional<Config>& config() const { return config_; }

  // How servers are reached. Valid once config() is set.
  const Access& access() const { return access_; }

  // The coordinator's Stop, if that is what ended this member.
  const std::optional<Stop>& stop() const { return stop_; }

  // Ends with `reason` as the outcome, and tells the coordinator. See Goodbye.
  void Leave(const absl::Status& reason, Departure departure = Departure::kOrdinary);

  void Interrupt() override;

 protected:
  // `join_timeout` bounds the wait for the coordinator's first answer.
  Member(PeerId id, Hello hello, absl::Duration join_timeout);

  // Handles a message of this job that is not about membership.
  virtual void OnJobMessage(const Message& message) = 0;
  // Sends the member's state to the coordinator.
  virtual void Report() = 0;
  // Called each time that the coordinator takes this member in.
  virtual void OnWelcome() {}

  // How long ago the coordinator was last heard from.
  absl::Duration silence() const { return awake() - last_heard_; }

 private:
  static constexpr absl::Duration kSilenceThreshold = absl::Seconds(2);

  void OnMessage(const Message& message) final;
  void OnHeartbeat() final;
  void OnWelcomeMessage(const Welcome& welcome, uint64_t job);

  Hello hello_;
  absl::Duration join_timeout_;
  std::optional<Config> config_;
  Access access_;
  std::optional<Stop> stop_;
  bool joined_ = false;
  bool logged_waiting_ = false;
  absl::Duration last_heard_;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_MEMBER_H_
