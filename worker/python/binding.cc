// The C interface that shoal/_native.py calls through ctypes, which suits every version of Python
// and releases the GIL during each call. Requests and answers are JSON; tensors stay where they
// are.

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/monitor/metrics_server.h"
#include "common/base/status_macros.h"
#include "common/tensors/fixed_point.h"
#include "worker/python/external_worker.h"

namespace shoal::python {
namespace {

using Json = nlohmann::json;
using Answer = absl::StatusOr<Json>;

struct Session {
  ExternalWorker worker;
  std::string answer;
};

// JSON has no NaN or infinity, so numbers that may be either come as text.
double NumberIn(const Json& text) {
  double number = 0;
  return absl::SimpleAtod(text.get<std::string>(), &number) ? number : NAN;
}

// Paths need not be UTF-8, so they come in hexadecimal.
std::string PathIn(const Json& text) {
  std::string path;
  return absl::HexStringToBytes(text.get<std::string>(), &path) ? path : "";
}

Answer Join(ExternalWorker& worker, const Json& request) {
  Labels labels{.name = request.at("name"), .supervised = request.at("supervised")};
  if (const std::string metrics = request.at("metrics"); !metrics.empty()) {
    // The server lasts as long as the process, which may join one job after another.
    static const auto* const served =
        new absl::StatusOr<std::string>(ServeMetricsIfAsked({.flags = {{"metrics", metrics}}}));
    ASSIGN_OR_RETURN(labels.metrics, *served);
  }
  ASSIGN_OR_RETURN(const bool joined,
                   worker.Join({PathIn(request.at("address")), PathIn(request.at("key_file")),
                                labels, absl::Seconds(request.at("timeout").get<double>())}));
  if (!joined) return Json();
  const Config& config = worker.config();
  constexpr std::array kDevices = {"auto", "cpu", "cuda"};
  return Json{{"device", kDevices[static_cast<int>(config.cluster.device)]},
              {"precision", NameOf(config.train.precision.value_or(Precision::kFp32))},
              {"deterministic", config.train.deterministic},
              {"global_batch_size", config.train.global_batch_size},
              {"best_metric", config.train.best_metric},
              {"output_dir", absl::BytesToHexString(config.output_dir)},
              {"load_timeout", config.cluster.wait_timeout_s}};
}

Answer MakeOffer(ExternalWorker& worker, const Json& request) {
  ExternalWorker::Model model{.samples = request.at("samples"),
                              .data_fingerprint = request.at("data_fingerprint"),
                              .evaluates = request.at("evaluates"),
                              .device = request.at("cuda") ? DeviceKind::kCuda : DeviceKind::kCpu,
                              .hardware = request.at("hardware"),
                              .kernels = request.at("kernels")};
  ParameterList& parameters = model.parameters;
  for (size_t index = 0; const Json& tensor : request.at("tensors")) {
    const std::optional<ExportType> type = ExportTypeNamed(tensor.at("type").get<std::string>());
    if (!type || !parameters.HasRoomFor(tensor.at("shape"))) {
      return absl::InvalidArgumentError(absl::StrCat(
          "tensor ", tensor.at("name").dump(), " has a shape or a type that a job cannot hold"));
    }
    parameters.Add(tensor.at("name"), tensor.at("shape"), tensor.at("decays"));
    parameters.ExportAs(index, *type, tensor.at("aliases"));
    if (tensor.at("buffer")) parameters.SetUpdateRule(index, UpdateRule::kAdd);
    if (tensor.at("frozen")) parameters.Freeze(index);
    ++index;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python passes an address as an integer.
  auto* start = reinterpret_cast<float*>(request.at("weights").get<uintptr_t>());
  const absl::Span<float> weights(start, parameters.total_size());
  RETURN_IF_ERROR(worker.MakeOffer(std::move(model), weights));
  Json frozen = Json::array();
  for (const Parameter& tensor : worker.parameters().tensors()) frozen.push_back(tensor.frozen);
  return Json{{"frozen", frozen},
              {"gradient", reinterpret_cast<uintptr_t>(worker.gradient())},
              {"total_steps", worker.total_steps()}};
}

Json ToJson(const std::vector<ExternalWorker::MicroBatch>& batches) {
  Json list = Json::array();
  for (const auto& [step, epoch, position, seed, samples] : batches) {
    list.push_back({{"step", step},
                    {"epoch", epoch},
                    {"position", position},
                    {"seed", seed},
                    {"indices", samples}});
  }
  return list;
}

Answer Next(ExternalWorker& worker, const Json& /*request*/) {
  ASSIGN_OR_RETURN(const ExternalWorker::Assignment next, worker.Next());
  constexpr std::array kKinds = {"train", "check", "evaluate", "finished", "stopped"};
  const int64_t size = worker.config().lease_grain();
  const int64_t batches_in_step = std::max<int64_t>(1, (next.lease.total + size - 1) / size);
  return Json{{"kind", kKinds[static_cast<int>(next.kind)]},
              {"term", next.lease.term},
              {"step", next.lease.step},
              {"step_size", next.lease.total},
              {"loss_scale", next.lease.loss_scale},
              {"fixed_point_unit", 1 / kFixedPointUnitsPerOne},
              {"fixed_point_limit", FixedPointLimit(batches_in_step)},
              {"seed", next.seed},
              {"staleness", next.staleness},
              {"batches", ToJson(next.batches)},
              {"likely_next", ToJson(next.likely_next)},
              {"elected", next.elected}};
}

Answer Neighbour(ExternalWorker& worker, const Json& request) {
  return ToJson({worker.Neighbour(request.at("step"), request.at("position"))}).at(0);
}

Answer EndJob(ExternalWorker& worker, const Json& /*request*/) {
  worker.EndJobWithLease();
  return Json();
}

Tally TallyIn(const Json& batch) { return {NumberIn(batch.at("loss")), batch.at("count")}; }

Answer FinishTraining(ExternalWorker& worker, const Json& request) {
  std::vector<Tally> batches;
  for (const Json& batch : request.at("batches")) batches.push_back(TallyIn(batch));
  worker.FinishTraining(batches, request.at("overflowed"), request.at("unused"));
  return Json();
}

Answer FinishCheck(ExternalWorker& worker, const Json& request) {
  worker.FinishCheck(TallyIn(request.at("batch")));
  return Json();
}

Answer FinishEvaluation(ExternalWorker& worker, const Json& request) {
  std::map<std::string, double> results;
  for (const auto& [name, value] : request.at("results").items()) results[name] = NumberIn(value);
  worker.FinishEvaluation(results);
  return Json();
}

Answer Leave(ExternalWorker& worker, const Json& request) {
  const std::string reason = request.at("reason");
  const std::string departure = request.at("departure");
  if (departure == "refused") {
    worker.Leave(absl::InvalidArgumentError(reason), Departure::kRefusedScript);
  } else if (departure == "left_loop") {
    worker.Leave(absl::OkStatus(), Departure::kLeftLoop);
  } else {
    worker.Leave(reason.empty() ? absl::OkStatus() : absl::UnknownError(reason));
  }
  return Json();
}

Answer Call(ExternalWorker& worker, std::string_view method, const char* request) {
  using Method = Answer (*)(ExternalWorker&, const Json&);
  constexpr std::array<std::pair<std::string_view, Method>, 9> kMethods = {{
      {"join", Join},
      {"offer", MakeOffer},
      {"next", Next},
      {"neighbour", Neighbour},
      {"end_job", EndJob},
      {"finish_training", FinishTraining},
      {"finish_check", FinishCheck},
      {"finish_evaluation", FinishEvaluation},
      {"leave", Leave},
  }};
  try {
    for (const auto& [name, run] : kMethods) {
      if (name == method) return run(worker, Json::parse(request));
    }
    return absl::InternalError(absl::StrCat("no method ", method));
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace
}  // namespace shoal::python

extern "C" {

void* ShoalOpen() { return new shoal::python::Session; }

void ShoalClose(void* session) { delete static_cast<shoal::python::Session*>(session); }

// Only ShoalInterrupt may be called while another call is under way.
void ShoalInterrupt(void* session) {
  static_cast<shoal::python::Session*>(session)->worker.Interrupt();
}

// Returns {"value": ...} or {"error": "...", "refused": ...}, which is good until the next call.
const char* ShoalCall(void* handle, const char* method, const char* request) {
  using shoal::python::Json;
  auto& session = *static_cast<shoal::python::Session*>(handle);
  const shoal::python::Answer answer = shoal::python::Call(session.worker, method, request);
  const Json json = answer.ok() ? Json{{"value", *answer}}
                                : Json{{"error", answer.status().message()},
                                       {"refused", absl::IsInvalidArgument(answer.status())}};
  session.answer = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  return session.answer.c_str();
}

}  // extern "C"
