#include "tools/cli/launch/status_client.h"

#include <utility>

#include "absl/time/clock.h"
#include "common/base/status_macros.h"

namespace shoal::cli {

absl::StatusOr<StatusClient> StatusClient::Create() {
  StatusClient client;
  ASSIGN_OR_RETURN(client.network_, Network::Create(client.id_, /*threads=*/1));
  return client;
}

std::optional<std::string> StatusClient::Ask(const JoinTarget::Location& location,
                                             absl::Duration timeout) {
  if (stop_request_ && job_answers_ && addresses_ == location.addresses) {
    return Exchange(location, job_, *stop_request_, timeout);
  }
  return Exchange(location, /*job=*/0, StatusRequest{}, timeout);
}

std::optional<std::string> StatusClient::Scale(const JoinTarget::Location& location,
                                               ScaleRequest request, absl::Duration timeout) {
  return Exchange(location, location.job, request, timeout);
}

std::optional<std::string> StatusClient::Exchange(const JoinTarget::Location& location,
                                                  uint64_t job, Body request,
                                                  absl::Duration timeout) {
  if (std::exchange(addresses_, location.addresses) != location.addresses) {
    since_ = absl::Now();
    proven_.reset();
    job_answers_ = false;
  }
  const Address address = proven_.value_or(location.AddressAfter(absl::Now() - since_));
  network_->SetKey(*location.key);
  network_->SetRoutes({{kCoordinator, address.ToString()}});
  network_->Send({id_, kCoordinator, job, 0, std::move(request)});
  std::optional<std::string> answer;
  for (Message& message : network_->Receive(timeout)) {
    if (location.job != 0 && message.job != location.job) continue;
    if (job_ == 0) job_ = message.job;
    if (stop_request_) {
      job_answers_ = message.job == job_;
      if (!job_answers_) continue;
    }
    if (const auto* stop = std::get_if<Stop>(&message.body)) outcome_ = stop->outcome;
    if (auto* reply = std::get_if<StatusReply>(&message.body)) answer = std::move(reply->json);
  }
  network_->TakeLogLines();
  if (answer) proven_ = address;
  return answer;
}

}  // namespace shoal::cli
