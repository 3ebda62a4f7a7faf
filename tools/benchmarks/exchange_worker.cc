// A worker with no model, with which a step is nothing but the exchange of weights and gradients.

#include <algorithm>

#include "absl/strings/numbers.h"
#include "common/base/command/command.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/client/client.h"

namespace shoal {
namespace {

constexpr std::string_view kUsage = R"(--join HOST:PORT|RUN_DIR --parameters N

Waits for all weights of each lease, and then pushes a dense gradient at once.)";

absl::Status Exchange(worker::LeaseLoop& loop, absl::Span<const float> gradient) {
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<Lease> lease, loop.Next());
    if (!lease) return absl::OkStatus();
    loop.PullWeights();
    if (!loop.AwaitWeights(std::ssize(gradient))) continue;
    loop.Finish({.tally = {1, lease->size()}}, gradient);
  }
}

absl::Status Run(const Arguments& arguments) {
  int64_t count = 0;
  if (!absl::SimpleAtoi(arguments.Flag("parameters").value_or(""), &count) || count < 1) {
    return absl::InvalidArgumentError("--parameters: expected a whole number above 0");
  }
  ASSIGN_OR_RETURN(const JoinTarget target, JoinTarget::Parse(arguments.Flag("join").value_or("")));
  ASSIGN_OR_RETURN(const DeviceMemory memory, cpu::MakeDevice(1)->Allocate(count * sizeof(float)));
  const absl::Span<float> weights(reinterpret_cast<float*>(memory.get()), count);
  std::ranges::fill(weights, 0.5F);
  DeviceMemory private_gradient;
  CatchStopSignals();
  ASSIGN_OR_RETURN(const std::unique_ptr<worker::Client> client,
                   worker::Client::Join(target, {absl::Minutes(1)}));
  if (client == nullptr) return absl::OkStatus();
  Offer offer;
  offer.hardware = "no device";
  offer.manifest.train_samples = 1 << 20;
  offer.manifest.parameters.Add("weight", {count}, /*decays=*/true);
  ASSIGN_OR_RETURN(const StepPlan plan,
                   StepPlan::Create(client->config(), offer.manifest.train_samples));
  worker::LeaseLoop loop(*client, plan);
  auto* gradient = reinterpret_cast<float*>(loop.SharePushMemory(offer.manifest.parameters));
  if (gradient == nullptr) {
    // A real worker's gradient lies in its device's memory too.
    ASSIGN_OR_RETURN(private_gradient, cpu::MakeDevice(1)->Allocate(count * sizeof(float)));
    gradient = reinterpret_cast<float*>(private_gradient.get());
  }
  std::fill_n(gradient, count, 0.01F);
  loop.MakeOffer(offer, weights, worker::WeightsAccess::kInPlace,
                 [](bool) { return absl::OkStatus(); });
  return Exchange(loop, absl::MakeConstSpan(gradient, count));
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) {
  shoal::InitProcess();
  return shoal::RunCommand({.name = "exchange_worker",
                            .usage = shoal::kUsage,
                            .flags = {{"join", "HOST:PORT|RUN_DIR", "the job"},
                                      {"parameters", "N", "the size of the model"}},
                            .run = shoal::Run},
                           argc, argv);
}
