#include "ps/coordinator/admission.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/process/address.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "ps/coordinator/compatibility.h"
#include "ps/coordinator/descriptions.h"

namespace shoal::ps {
namespace {

constexpr absl::Duration kProbeTime = absl::Seconds(10);

// Messages to the server itself go back along its own connection, so its address gets another id.
PeerId ProbeRoute(PeerId server) { return ~server; }

std::string ShownAddress(const std::string& advertised, const std::string& coordinator_host) {
  const absl::StatusOr<Address> address = Address::Parse(advertised);
  if (!address.ok() || !address->IsWildcard()) return advertised;
  return Address{coordinator_host, address->port}.ToString();
}

}  // namespace

Admission::Admission(Context& context, Membership& membership, Routes& routes)
    : context_(context), membership_(membership), routes_(routes) {
  if (!context.options.earlier_manifest) return;
  // The earlier manifest is enough to recover and to save, even while no worker is there.
  const Config& config = context.given_config;
  absl::StatusOr<Job> job =
      Job::Resolve(config, {*context.options.earlier_manifest, config.cluster.device});
  if (job.ok()) context.job = *std::move(job);
}

void Admission::OnHello(PeerId id, const Hello& hello) {
  const CoordinatorOptions& options = context_.options;
  const bool is_member = context_.roster.Find(id) != nullptr;
  Peer peer{hello, context_.awake};
  peer.shown_address = ShownAddress(hello.address, options.advertised_host);
  if (hello.version != options.version) {
    // A process keeps its version, and leases and slots may rest on this member.
    if (is_member) return;
    return membership_.Refuse(
        id, peer,
        absl::InvalidArgumentError(
            absl::StrCat("it is Shoal ", hello.version, ", and the job runs ", options.version)));
  }
  const Config& config = context_.config();
  if (!welcome_) welcome_ = {ConfigYaml(config), config.origins, config.purpose, options.access};
  context_.messenger.Send(id, *welcome_);
  if (is_member || (peer.is_server() && hello.address.empty())) return;
  if (peer.is_server() && hello.unproven) return ProbeAddress(id, peer);
  membership_.Add(id, peer);
}

void Admission::ProbeAddress(PeerId id, const Peer& server) {
  const absl::Duration began = probes_.try_emplace(id, context_.awake).first->second;
  if (context_.awake - began <= kProbeTime) {
    routes_[ProbeRoute(id)] = server.hello.address;
    return context_.messenger.Send(ProbeRoute(id), Probe{id});
  }
  const absl::Status unreachable = absl::UnavailableError(
      absl::StrCat("the coordinator cannot reach it at ", server.shown_address,
                   "; give it --advertise, set cluster.interface, or open that port"));
  if (id != context_.options.first_server) return membership_.Refuse(id, server, unreachable);
  context_.Conclude(
      absl::UnavailableError(absl::StrCat("the first server's shard: ", unreachable.message())));
}

void Admission::EndProbes() {
  std::erase_if(probes_, [this](const auto& probe) {
    const auto [server, began] = probe;
    const bool over =
        context_.roster.Find(server) != nullptr || context_.awake - began > 2 * kProbeTime;
    if (over) routes_.erase(ProbeRoute(server));
    return over;
  });
}

void Admission::OnOffer(PeerId id, Peer& worker, const Offer& offer) {
  if (worker.hardware || context_.conclusion) return;
  // After a failure that may pass, the worker offers again.
  if (!context_.job_is_offered && !context_.Check(ResolveJob(offer))) return;
  const absl::Status fits = CheckOffer(*context_.job, offer);
  return fits.ok() ? membership_.Admit(id, worker, offer) : membership_.Refuse(id, worker, fits);
}

absl::Status Admission::ResolveJob(Offer first) {
  const std::optional<Manifest>& earlier = context_.options.earlier_manifest;
  // The defaults of weight decay may have changed since the release with which the run began.
  if (earlier && !FirstDifference(earlier->parameters, first.manifest.parameters)) {
    first.manifest.parameters = earlier->parameters;
  }
  ASSIGN_OR_RETURN(Job job, Job::Resolve(context_.given_config, first));
  if (earlier) RETURN_IF_ERROR(CheckResume(job, *earlier, context_.options.allowed_changes));
  RETURN_IF_ERROR(context_.recorder.OnResolved(job.config, job.manifest, job.plan.total_steps()));
  for (const std::string& note : first.notes) context_.messenger.Log(note);
  for (const std::string& line : DescribeJob(job)) context_.messenger.Log(line);
  context_.leases.set_grain(job.lease_grain());
  context_.job = std::move(job);
  context_.job_is_offered = true;
  welcome_.reset();
  return absl::OkStatus();
}

}  // namespace shoal::ps
