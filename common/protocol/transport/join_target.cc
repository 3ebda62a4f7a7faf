#include "common/protocol/transport/join_target.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/protocol/transport/user_key.h"

namespace shoal {
namespace {

// Keeps a member pointed at its coordinator.
class CoordinatorFinder {
 public:
  CoordinatorFinder(JoinTarget target, Member& member, Network& network)
      : target_(std::move(target)),
        member_(member),
        network_(network),
        location_(target_.Locate()) {
    member_.ExpectJob(location_.job);
  }

  void operator()() {
    if (StopSignal() != 0) member_.Interrupt();
    if (!member_.coordinator_silent()) {
      proven_ = member_.coordinator();
      since_ = absl::Now();
      return;
    }
    absl::Status refusal =
        member_.config() || target_.knows_key() ? absl::OkStatus() : network_.Refusal();
    // An address is located again only after a refusal, because doing so calls the job.
    if (target_.is_folder() || !refusal.ok()) {
      const JoinTarget::Location before = std::exchange(location_, target_.Locate());
      if (before.key != location_.key) refusal = absl::OkStatus();
    }
    if (!location_.addresses.empty()) ConnectTo(location_, refusal);
    // A member that has been in the job missed its end; any other may be early for a resume.
    const bool over = member_.config()
                          ? location_.state.value_or(JobState::kRunning) != JobState::kRunning
                          : location_.state == JobState::kFinished;
    if (!over) return;
    Log(location_.state == JobState::kFinished ? "the job is done" : "the job has ended");
    member_.Leave(absl::OkStatus());
  }

 private:
  void ConnectTo(const JoinTarget::Location& location, const absl::Status& refusal) {
    if (!member_.config()) {
      absl::Status fatal = location.key.status();
      fatal.Update(refusal);
      if (!fatal.ok()) return member_.Leave(fatal);
    }
    if (location.key.ok()) network_.SetKey(*location.key);
    member_.ExpectJob(location.job);
    if (std::exchange(addresses_, location.addresses) != location.addresses) since_ = absl::Now();
    const bool proven = std::ranges::count(addresses_, proven_, &Address::ToString) > 0;
    member_.SetCoordinator(proven ? proven_
                                  : location.AddressAfter(absl::Now() - since_).ToString());
  }

  JoinTarget target_;
  Member& member_;
  Network& network_;
  JoinTarget::Location location_;
  std::vector<Address> addresses_;
  absl::Time since_;    // When the search among `addresses_` began.
  std::string proven_;  // The last address that answered.
};

}  // namespace

const Address& JoinTarget::Location::AddressAfter(absl::Duration time) const {
  return addresses[absl::AbsDuration(time) / kTimePerAddress % addresses.size()];
}

absl::StatusOr<JoinTarget> JoinTarget::Parse(const std::string& text, const std::string& key_file) {
  JoinTarget target;
  if (!key_file.empty()) {
    ASSIGN_OR_RETURN(target.key_, JobKey::Read(key_file));
  }
  // A folder may be yet to appear, but a URL, a bare port or a bare IP address is a mistyped
  // address.
  const bool mistyped =
      absl::StrContains(text, "://") || text.find_first_not_of("0123456789.") == std::string::npos;
  if (IsDirectory(text) ||
      (!mistyped && (absl::StrContains(text, '/') || !absl::StrContains(text, ':')))) {
    if (PathExists(text) && !IsDirectory(text)) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(text), " is a file; give HOST:PORT or a run's folder"));
    }
    target.run_dir_ = text;
    return target;
  }
  ASSIGN_OR_RETURN(target.address_, Address::Parse(text));
  if (target.address_->port == 0) {
    return absl::InvalidArgumentError(
        "port 0 cannot be reached; give the port that the first server printed");
  }
  return target;
}

std::optional<JobKey> JoinTarget::UserKeyToShow() const {
  absl::StatusOr<JobKey> key = ReadUserKey();
  if (!key.ok()) return std::nullopt;
  if (!job_has_user_key_.has_value()) job_has_user_key_ = JobHasKey(*address_, *key);
  if (!job_has_user_key_.value_or(true)) return std::nullopt;
  return *std::move(key);
}

JoinTarget::Location JoinTarget::Locate() const {
  if (address_) return {.addresses = {*address_}, .key = key_ ? key_ : UserKeyToShow()};
  const std::optional<ClusterFile> cluster = ReadClusterFile(run_dir_);
  if (!cluster) return {};
  Location location{.state = cluster->state, .job = cluster->job};
  if (cluster->state != JobState::kRunning) return location;
  std::vector<std::string> texts = cluster->other_addresses;
  texts.insert(texts.begin(), cluster->address);
  for (const std::string& text : texts) {
    if (const absl::StatusOr<Address> address = Address::Parse(text); address.ok()) {
      location.addresses.push_back(*address);
    }
  }
  if (key_ || cluster->key_file.empty()) {
    location.key = key_;
  } else {
    location.key = JobKey::Read(std::filesystem::path(run_dir_) / cluster->key_file);
  }
  return location;
}

absl::StatusOr<std::optional<Address>> JoinTarget::Await(
    absl::Duration timeout, const std::function<bool()>& interrupted) const {
  if (address_) {
    // A process that starts before the first server then shows the key that the server will take.
    if (!key_) MakeUserKey().IgnoreError();
    return address_;
  }
  constexpr absl::Duration kPause = absl::Milliseconds(50);
  for (absl::Duration waited; StopSignal() == 0 && !(interrupted && interrupted());
       waited += kPause) {
    const Location location = Locate();
    const bool finished = location.state == JobState::kFinished;
    if (finished) Log("the job is done");
    if (finished) return std::nullopt;
    if (!location.addresses.empty()) return location.addresses.front();
    if (waited >= timeout) {
      return absl::DeadlineExceededError(absl::StrCat("no running job appeared in ", run_dir_,
                                                      "/cluster.json within ",
                                                      absl::FormatDuration(timeout), " (--wait)"));
    }
    if (waited == absl::ZeroDuration()) {
      Log(absl::StrCat("waiting for a running job in ", run_dir_, "/cluster.json, for up to ",
                       absl::FormatDuration(timeout),
                       location.state
                           ? absl::StrCat("; the last one has ", JobStateName(*location.state))
                           : ""));
      if (!IsDirectory(run_dir_)) {
        Log(absl::StrCat(MachineName(),
                         " has no such folder yet; if the job runs on another machine, the folder "
                         "must be on a shared file system"));
      }
    }
    absl::SleepFor(kPause);
  }
  return std::nullopt;
}

NodeLoop::Hooks JoinTarget::HooksFor(Member& member, Network& network) const {
  return {Log, Log, CoordinatorFinder(*this, member, network)};
}

Hello MakeHello(Role role, const Labels& labels) {
  return {.role = role,
          .version = std::string(kVersion),
          .host = MachineName(),
          .pid = getpid(),
          .name = labels.name,
          .metrics = labels.metrics,
          .supervised = labels.supervised};
}

}  // namespace shoal
