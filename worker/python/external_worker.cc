#include "worker/python/external_worker.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/monitor/metrics_server.h"
#include "common/base/philox.h"
#include "common/base/process/free_memory.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "common/config/file/earlier_release.h"
#include "common/config/file/script_settings.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/transport/cluster_file.h"
#include "common/tensors/fixed_point.h"
#include "worker/python/offered_model.h"
#include "worker/python/script_results.h"

namespace shoal::python {
namespace {

// A position that no sample has in a step, for the seeds of what is no micro-batch.
constexpr int64_t kOutsideSteps = UINT32_MAX;

// Ranges of the flat space come as an array with the beginning and the end of each.
std::vector<FlatRange> RangesIn(const Json& array) {
  const int64_t* const bounds = ArrayAt<const int64_t>(array.at("address"));
  std::vector<FlatRange> ranges(array.at("count").get<size_t>());
  for (size_t i = 0; i < ranges.size(); ++i) ranges[i] = {bounds[2 * i], bounds[2 * i + 1]};
  return ranges;
}

absl::Duration PatienceIn(const Json& request) {
  return absl::Seconds(request.at("patience").get<double>());
}

Json TrainedChunksOf(const ParameterList& parameters) {
  const ChunkLayout layout(parameters);
  Json chunks = Json::array();
  for (int chunk = layout.trained().begin; chunk < layout.trained().end; ++chunk) {
    chunks.push_back(
        Json::array({layout.Offset(chunk), layout.Offset(chunk) + layout.Size(chunk)}));
  }
  return chunks;
}

// Both defaults are part of the job, and so cannot follow the device.
std::optional<std::string> WarningOfSlowDefaults(const Config& config) {
  std::vector<std::string> defaults;
  if (const int64_t size = LeaseGrain(config);
      !config.origins.contains("train.micro_batch_size") && size < config.train.global_batch_size) {
    defaults.push_back(absl::StrCat("train.micro_batch_size is ", size,
                                    " (set it to a worker's share of a step, if that fits)"));
  }
  if (!config.train.precision) {
    defaults.emplace_back(
        "train.precision is fp32 (set it to bf16 and use job.autocast(), or to tf32)");
  }
  if (defaults.empty()) return std::nullopt;
  return absl::StrCat("WARNING: a script's defaults are slow on a GPU: ",
                      absl::StrJoin(defaults, "; "));
}

// Memory that will be pinned is mapped as shared. After a fork, a write could move a private page
// away from the one that the GPU uses.
absl::StatusOr<std::shared_ptr<std::byte>> MapGradient(size_t bytes, bool for_pinning) {
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_ANONYMOUS | (for_pinning ? MAP_SHARED : MAP_PRIVATE), -1, 0);
  if (start == MAP_FAILED) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot map a gradient of ", bytes, " bytes"));
  }
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(start),
                                    [bytes](std::byte* mapped) { munmap(mapped, bytes); });
}

}  // namespace

Answer ExternalWorker::Join(const Json& request) {
  Labels labels{.name = request.at("name"), .supervised = request.at("supervised")};
  if (const std::string metrics = request.at("metrics"); !metrics.empty()) {
    // The server lasts as long as the process, which may join one job after another.
    static const auto* const served =
        new absl::StatusOr<std::string>(ServeMetricsIfAsked({.flags = {{"metrics", metrics}}}));
    ASSIGN_OR_RETURN(labels.metrics, *served);
  }
  const std::string address = BytesIn(request.at("address"));
  ASSIGN_OR_RETURN(const JoinTarget target,
                   JoinTarget::Parse(address, BytesIn(request.at("key_file"))));
  // The script may change its working folder later.
  if (std::error_code error; target.is_folder()) {
    joined_folder_ = std::filesystem::absolute(address, error);
  }
  worker::Client::Options options{
      .join_timeout = absl::Seconds(request.at("timeout").get<double>()),
      .labels = labels,
      .interrupted = [this] { return interrupted_.load(); }};
  ASSIGN_OR_RETURN(client_, worker::Client::Join(target, std::move(options)));
  if (!client_) return Json();
  const Config& config = client_->config();
  if (!config.model.is_external()) {
    absl::Status other_job = absl::InvalidArgumentError(absl::StrCat(
        "the job's model.type is ", config.model.family().name, ", and shoal.join needs external"));
    // The job is not this script's, so the refusal must not end it.
    LeaveWith(other_job, Departure::kOrdinary);
    return other_job;
  }
  if (const std::string settings = request.at("settings"); !settings.empty()) {
    if (absl::Status other_settings = CheckScriptSettings(config, settings); !other_settings.ok()) {
      LeaveWith(other_settings, Departure::kOrdinary);
      return other_settings;
    }
  }
  constexpr std::array kDevices = {"auto", "cpu", "cuda"};
  return Json{{"device", kDevices[static_cast<int>(config.cluster.device)]},
              {"precision", NameOf(config.train.precision.value_or(Precision::kFp32))},
              {"deterministic", config.train.deterministic},
              {"global_batch_size", config.train.global_batch_size},
              {"micro_batch_size", grain()},
              {"best_metric", config.train.best_metric},
              {"output_dir", absl::BytesToHexString(config.output_dir)},
              {"seed", config.seed},
              {"began_under_earlier_release", BeganUnderEarlierRelease(config)},
              {"load_timeout", config.cluster.wait_timeout_s}};
}

Answer ExternalWorker::MakeOffer(const Json& request) {
  const Json tables = request.value("tables", Json::array());
  ASSIGN_OR_RETURN(parameters_, ParametersIn(request.at("tensors"), tables));
  if (absl::Status status = Freeze(config(), parameters_); !status.ok()) {
    LeaveWith(status, Departure::kBadJobFiles);
    return status;
  }
  const int64_t samples = request.at("samples");
  Config planned = config();
  // A script's own order takes the place of the shuffle.
  if (request.value("gives_order", false)) planned.data.shuffle = false;
  ASSIGN_OR_RETURN(StepPlan steps, StepPlan::Create(planned, samples));
  RETURN_IF_ERROR(tables_.Prepare(config(), parameters_, tables));
  loop_.emplace(*client_, std::move(steps));
  weights_ = absl::MakeSpan(ArrayAt<float>(request.at("weights")), parameters_.total_size());
  prefetches_ = request.value("prefetches", false);
  gives_lengths_ = request.value("gives_lengths", false);
  const bool cuda = request.at("cuda");
  gradient_ = loop_->SharePushMemory(parameters_);
  if (gradient_ == nullptr && !weights_.empty()) {
    ASSIGN_OR_RETURN(private_gradient_, MapGradient(loop_->GradientBytes(parameters_), cuda));
    gradient_ = private_gradient_.get();
  }

  ASSIGN_OR_RETURN(Manifest manifest, ManifestIn(request, parameters_, grain()));
  evaluates_by_rows_ = manifest.traits.evaluates_by_rows;
  weights_file_ = manifest.weights_file;
  Offer offer{.manifest = std::move(manifest),
              .device = cuda ? DeviceKind::kCuda : DeviceKind::kCpu,
              .hardware = request.at("hardware"),
              .notes = {DescribeModel(parameters_, samples)},
              .precision = config().train.precision.value_or(Precision::kFp32),
              .kernels = request.at("kernels")};
  if (!offer.manifest.base_checksum.empty()) {
    offer.notes.emplace_back(
        "Each worker keeps its own frozen base, which is compared by checksum");
  }
  if (const auto warning = WarningOfSlowDefaults(config()); warning && cuda) {
    offer.notes.push_back(*warning);
  }
  const auto restore = [this](bool overwritten) {
    return overwritten ? initial_weights_->Restore() : absl::OkStatus();
  };
  const auto collect_rows = [this] {
    return tables_.Collect(*loop_, /*sees_export=*/!VisibleFolders().empty());
  };
  // A shard's pages cannot be mapped into weights that the script has pinned or writes to.
  loop_->MakeOffer(
      std::move(offer), weights_, worker::WeightsAccess::kCopy, restore,
      [this](int bucket) { return tables_.InitialBucket(bucket); }, collect_rows);
  Json frozen = Json::array();
  for (const Parameter& tensor : parameters_.tensors()) frozen.push_back(tensor.frozen);
  Json frozen_tables = Json::array();
  for (const TableSpec& table : parameters_.tables()) frozen_tables.push_back(table.frozen);
  return Json{{"frozen", frozen},
              {"frozen_tables", frozen_tables},
              {"gradient", reinterpret_cast<uintptr_t>(gradient_)},
              {"trained_chunks", TrainedChunksOf(parameters_)},
              {"total_steps", plan().total_steps()}};
}

Answer ExternalWorker::Next(const Json& request) {
  if (!initial_weights_) initial_weights_.emplace(parameters_, weights_);
  while (true) {
    compute_span_.reset();
    tables_.EndLease();
    ASSIGN_OR_RETURN(const std::optional<Lease> lease, loop_->Next());
    if (!lease) return End();
    tables_.BeginLease(*loop_, FixedPointLimitIn(*lease));
    lease_ = *lease;
    const int64_t step = lease->step;
    if (lease->kind == LeaseKind::kEvaluate) {
      if (evaluates_by_rows_) return Assignment("evaluate", *lease, {{"batches", RowsIn(*lease)}});
      return Assignment("evaluate", *lease, {{"seed", SeedOf(step, kOutsideSteps)}});
    }
    if (lease->kind == LeaseKind::kCheck) {
      return Assignment("check", *lease, {{"batch", BatchAt(step + 1, lease->begin)}});
    }
    if (request.value("postpones_pull", false)) return Json{{"kind", "pulling"}};
    loop_->PullWeights();
    if (request.value("in_parts", false)) return Json{{"kind", "pulling"}};
    if (loop_->AwaitWeights(std::ssize(weights_))) return BeginTraining(request);
  }
}

Answer ExternalWorker::PullWeights(const Json& request) {
  loop_->PullWeights(RangesIn(request.at("deferred")));
  loop_->SetUnpushed({});
  return Json();
}

Answer ExternalWorker::WeightsReady(const Json& request) {
  const int64_t ready = loop_->WeightsReady(request.at("end"), PatienceIn(request));
  return loop_->lost() ? Json() : Json(ready);
}

Answer ExternalWorker::RequestWeights(const Json& request) {
  loop_->RequestWeights(RangesIn(request.at("ranges")));
  return Json();
}

Answer ExternalWorker::AwaitRequestedWeights(const Json& request) {
  const bool has_ended = loop_->AwaitRequestedWeights(PatienceIn(request));
  return loop_->lost() ? Json() : Json(has_ended);
}

Answer ExternalWorker::SetUnpushed(const Json& request) {
  loop_->SetUnpushed(RangesIn(request.at("ranges")));
  return Json();
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the binding calls only methods.
Answer ExternalWorker::FreeBytes(const Json& /*request*/) {
  const std::optional<int64_t> bytes = FreeMemory();
  return bytes ? Json(*bytes) : Json();
}

Answer ExternalWorker::AwaitWeights(const Json& request) {
  return Json(loop_->AwaitWeights(request.at("end")));
}

Answer ExternalWorker::BeginTraining(const Json& /*request*/) {
  compute_span_.emplace("compute", lease_.step);
  compute_span_->Count("samples", static_cast<double>(lease_.size()));
  const int64_t coming_step = lease_.step + config().cluster.staleness_bound() + 1;
  return Assignment(
      "train", lease_,
      {{"staleness", loop_->Staleness()},
       {"coming", gives_lengths_ ? BatchesIn(lease_, coming_step) : Json::array()},
       {"batches", BatchesIn(lease_, lease_.step)},
       {"likely_next", prefetches_ ? BatchesIn(lease_, lease_.step + 1) : Json::array()}});
}

Answer ExternalWorker::Release(const Json& request) {
  loop_->Release(Gradient(), request.at("begin"));
  return Json();
}

worker::FlatValues ExternalWorker::Gradient() const {
  if (config().train.deterministic) {
    return absl::MakeConstSpan(reinterpret_cast<int64_t*>(gradient_), weights_.size());
  }
  return absl::MakeConstSpan(reinterpret_cast<float*>(gradient_), weights_.size());
}

float ExternalWorker::FixedPointLimitIn(const Lease& lease) const {
  return FixedPointLimit(std::max<int64_t>(1, (lease.total + grain() - 1) / grain()));
}

Json ExternalWorker::Assignment(std::string_view kind, const Lease& lease, Json fields) const {
  fields.update(Json{{"kind", kind},
                     {"term", lease.term},
                     {"step", lease.step},
                     {"step_size", lease.total},
                     {"loss_scale", lease.loss_scale},
                     {"fixed_point_unit", 1 / kFixedPointUnitsPerOne},
                     {"fixed_point_limit", FixedPointLimitIn(lease)}});
  return fields;
}

Json ExternalWorker::End() {
  LeaveWith(absl::OkStatus());
  const std::optional<Stop>& stop = client_->stop();
  const std::optional<Lease>& collected = loop_->collected();
  if (!collected || !stop || !stop->outcome.ok()) return {{"kind", "stopped"}};
  const std::vector<std::string> folders = VisibleFolders();
  return Assignment("finished", *collected,
                    {{"seed", SeedOf(collected->step + 1, kOutsideSteps)},
                     {"elected", stop->elected},
                     {"run_folder", folders.empty() ? "" : absl::BytesToHexString(folders.front())},
                     {"export", ExportPath()},
                     {"collected_tables", tables_.CollectedTables()}});
}

// On another machine the same path may lead to the folder of another job, or of an earlier run.
std::vector<std::string> ExternalWorker::VisibleFolders() const {
  std::vector<std::string> folders;
  for (const std::string& folder : {joined_folder_, config().output_dir}) {
    if (folder.empty()) continue;
    const std::optional<ClusterFile> cluster = ReadClusterFile(folder);
    if (cluster && cluster->job == client_->job()) folders.push_back(folder);
  }
  return folders;
}

Json ExternalWorker::ExportPath() const {
  for (const std::string& folder : VisibleFolders()) {
    const std::string path = absl::StrCat(folder, "/model/", weights_file_);
    if (access(path.c_str(), R_OK) == 0) return absl::BytesToHexString(path);
  }
  return nullptr;
}

uint64_t ExternalWorker::SeedOf(int64_t step, int64_t position, int64_t row) const {
  const PhiloxBlock block = Philox(KeyFor(config().seed, RandomPurpose::kExternalSeeds),
                                   {static_cast<uint32_t>(step), static_cast<uint32_t>(position),
                                    static_cast<uint32_t>(row), 0});
  return (uint64_t{block[1]} << 32 | block[0]) >> 1;  // A seed must fit a signed integer too.
}

Json ExternalWorker::BatchAt(int64_t step, int64_t position) const {
  const int64_t end = std::min(position + grain(), plan().StepSize(step));
  return {{"step", step},
          {"epoch", plan().Epoch(step)},
          {"position", position},
          {"seed", SeedOf(step, position)},
          {"indices", plan().Samples(step, position, end)}};
}

Json ExternalWorker::BatchesIn(const Lease& lease, int64_t step) const {
  Json batches = Json::array();
  for (int64_t begin = lease.begin; begin < loop_->EndIn(step); begin += grain()) {
    batches.push_back(BatchAt(step, begin));
  }
  return batches;
}

Json ExternalWorker::RowsIn(const Lease& lease) const {
  Json batches = Json::array();
  for (int64_t begin = lease.begin; begin < lease.end; begin += grain()) {
    batches.push_back({{"begin", begin},
                       {"end", std::min(begin + grain(), lease.end)},
                       {"seed", SeedOf(lease.step, kOutsideSteps, begin)}});
  }
  return batches;
}

Answer ExternalWorker::Neighbour(const Json& request) {
  const int64_t step = request.at("step");
  if (request.at("position").get<int64_t>() > 0) return BatchAt(step, 0);
  if (grain() < plan().StepSize(step)) return BatchAt(step, grain());
  return BatchAt(std::max<int64_t>(1, step - 1), 0);
}

Tally ExternalWorker::TallyIn(const Json& batch) const {
  const double loss = NumberIn(batch.at("loss"));
  return {config().train.deterministic ? RoundForExactSums(loss) : loss, batch.at("count")};
}

Answer ExternalWorker::FinishTraining(const Json& request) {
  compute_span_.reset();
  const Json& batches = request.at("batches");
  LeaseResult result{.coming_lengths = request.value("coming_lengths", std::vector<uint16_t>()),
                     .unused_tensors = request.at("unused"),
                     .first_batch = TallyIn(batches.at(0)),
                     .ends_job = request.at("ends_job")};
  ASSIGN_OR_RETURN(result.scores.means,
                   LoggedMeansIn(request.value("logged", Json::array()), lease_));
  for (const Json& batch : batches) result.tally += TallyIn(batch);
  if (request.at("overflowed")) result.tally.loss_sum = NAN;
  // The tensors' gradients travel while those of the rows are put into messages.
  if (!parameters_.tables().empty()) loop_->Release(Gradient(), 0);
  RETURN_IF_ERROR(tables_.FinishTraining(result));
  loop_->Finish(std::move(result), Gradient());
  tables_.EndLease();
  return Json();
}

Answer ExternalWorker::FinishCheck(const Json& request) {
  loop_->Finish({.tally = TallyIn(request.at("batch"))});
  tables_.EndLease();
  return Json();
}

Answer ExternalWorker::FinishEvaluation(const Json& request) {
  LeaseResult result{.ends_job = request.at("ends_job")};
  ASSIGN_OR_RETURN(result.scores.means, EvaluatedMeansIn(request.at("results"), lease_));
  loop_->Finish(std::move(result));
  tables_.EndLease();
  return Json();
}

Answer ExternalWorker::Leave(const Json& request) {
  const std::string reason = request.at("reason");
  const std::string departure = request.at("departure");
  if (departure == "refused") {
    LeaveWith(absl::InvalidArgumentError(reason), Departure::kRefusedScript);
  } else if (departure == "left_loop") {
    LeaveWith(absl::OkStatus(), Departure::kLeftLoop);
  } else {
    LeaveWith(reason.empty() ? absl::OkStatus() : absl::UnknownError(reason));
  }
  return Json();
}

void ExternalWorker::LeaveWith(const absl::Status& reason, Departure departure) {
  compute_span_.reset();
  if (client_) client_->Leave(reason, departure);
  initial_weights_.reset();
  tables_.EndJob();
}

}  // namespace shoal::python
