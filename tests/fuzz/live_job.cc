#include "tests/fuzz/live_job.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "common/config/file/config_file.h"
#include "common/scoring/logged_names.h"
#include "common/scoring/metrics.h"
#include "common/tables/row_forms.h"
#include "ps/coordinator/coordinator.h"
#include "ps/shard/host_store.h"
#include "ps/shard/shard_node.h"
#include "tests/fuzz/live_job_rows.h"
#include "worker/client/worker_node.h"

namespace shoal::fuzz {
namespace {

// The config is short, because each member parses it.
constexpr std::string_view kEveryJob =
    "output_dir: /r\ntrain.max_steps: 2\n"
    "cluster: {servers: 2, workers: 2, transport: tcp, worker_timeout_s: 1}\n";
constexpr std::string_view kBuiltInJob = "data: {train: /t, eval: /e}\n";
constexpr std::string_view kScriptsJob = "model.type: external\n";

enum class Holds { kTensors, kTensorsAndTables, kTables };

struct Variant {
  std::string_view yaml;
  bool resumes = false;
  Purpose purpose = Purpose::kTrain;
  bool workers_host = false;
  Holds holds = Holds::kTensors;
};
constexpr std::array<Variant, LiveJob::kVariants> kVariantList = {{
    {"cluster.replicas: 2\ncheckpoint.every_steps: 1\noptimizer.type: lamb"},
    {"cluster.mode: async\ncluster.wire: bf16\ntrain.precision: fp16\ntask: regression"},
    {"cluster.wire: int8"},
    {"train.deterministic: true"},
    {"cluster.replicas: 2", /*resumes=*/true},
    {"train.micro_batch_size: 2", /*resumes=*/false, Purpose::kEvaluate},
    {"cluster.shards_on: gpu", /*resumes=*/false, Purpose::kTrain, /*workers_host=*/true},
    {.yaml = "cluster.replicas: 2\ncheckpoint.every_steps: 1\noptimizer.type: lamb",
     .holds = Holds::kTensorsAndTables},
    {.yaml = "train.deterministic: true\ntables.optimizer: rowwise_adagrad",
     .holds = Holds::kTables},
    {.yaml = "cluster.mode: async\ncluster.replicas: 2\ntables.optimizer: adagrad",
     .resumes = true,
     .holds = Holds::kTables},
}};

constexpr absl::Duration kTick = absl::Milliseconds(500);
// How long the coordinator may keep a slot for a worker that has died.
constexpr int kTicksOfHostingWait = 12;
constexpr absl::Duration kMessageTime = absl::Microseconds(100);
constexpr absl::Duration kJoinTimeout = absl::Minutes(1);
constexpr int64_t kTrainSamples = 40;
constexpr int64_t kEvalSamples = 4;

// A frozen chunk, and two that are trained if the job trains.
Manifest ManifestFor(Purpose purpose, Holds holds) {
  Manifest manifest{.train_samples = kTrainSamples, .eval_samples = kEvalSamples};
  if (holds != Holds::kTensors) {
    GiveTables(manifest.parameters);
    manifest.traits = {.evaluates_by_callback = true, .evaluates_by_rows = true};
    manifest.base_checksum = "0a";
    manifest.base_name = "base";
    manifest.weights_file = "adapter_model.safetensors";
    manifest.export_files = {{"config.json", R"({"id2label": 1})"}};
  }
  if (holds == Holds::kTables) return manifest;
  manifest.parameters.Add("frozen", {4}, /*decays=*/true);
  manifest.parameters.Add("weight", {7, 10}, /*decays=*/true);
  manifest.parameters.Add("bias", {2}, /*decays=*/false);
  for (size_t i = 0; i < (purpose == Purpose::kTrain ? 1 : 3); ++i) manifest.parameters.Freeze(i);
  return manifest;
}

Hello HelloOf(Role role, PeerId id) {
  return {role, "fuzz", "host", static_cast<int64_t>(id), absl::StrCat("host:", id)};
}

}  // namespace

// Keeps nothing, but CHECKs what the real recorders and archive rely on.
class LiveJob::Disk : public ps::Recorder, public ps::Archive {
 public:
  Disk(bool resumes, Config config, const Manifest& manifest)
      : config_(std::move(config)), parameters_(manifest.parameters) {
    if (resumes) newest_ = Commit{.position = {.step = 1, .updates = 1}};
  }

  void OnMembers(const std::vector<ProcessEntry>& /*servers*/,
                 const std::vector<ProcessEntry>& /*workers*/) override {}
  absl::Status OnResolved(const Config& config, const Manifest& manifest,
                          int64_t /*total_steps*/) override {
    config_ = config;
    parameters_ = manifest.parameters;
    return absl::OkStatus();
  }
  absl::Status OnStart(const Position& /*position*/) override { return absl::OkStatus(); }
  void OnStep(const ps::StepRecord& record) override {
    CHECK_LE(std::ssize(record.logged), kMaxLoggedNames);
    for (const auto& [name, mean] : record.logged) {
      CHECK(!ReservedLogName(name) && mean.count >= 0);
    }
  }
  absl::Status OnRows(int64_t /*end*/, std::string_view /*predictions*/) override {
    return absl::OkStatus();
  }
  void OnEvaluation(int64_t /*step*/, const Tally& /*tally*/, const Scores& scores) override {
    CHECK(!ComputeMetrics(config_, scores).empty());
    for (const auto& [cell, count] : scores.confusion.counts) {
      CHECK(count >= 0 && std::min(cell.first, cell.second) >= 0);
      CHECK_LT(std::max(cell.first, cell.second), std::ssize(scores.confusion.classes));
    }
  }
  bool WantsWeights(bool last) const override { return last; }
  absl::Status OnWeights(int64_t offset, const Payload& values) override {
    CHECK(offset >= 0 && offset + std::ssize(values.As<float>()) <= parameters_.total_size());
    return absl::OkStatus();
  }
  absl::Status OnBucket(int bucket, const Payload& rows) override {
    CheckBucket(bucket, rows, WeightsForm(parameters_.tables()));
    return absl::OkStatus();
  }
  absl::Status OnAllWeights() override { return absl::OkStatus(); }
  absl::Status OnFinished(const Position& /*position*/, ps::Ending::Cause /*cause*/) override {
    return absl::OkStatus();
  }

  absl::Status SaveTerms(const ps::Terms& /*terms*/) override { return absl::OkStatus(); }
  absl::StatusOr<std::optional<Commit>> OpenNewest() override { return newest_; }
  absl::StatusOr<Payload> Read(int chunk) override {
    const ChunkLayout layout(parameters_);
    if (layout.buckets().Contains(chunk)) {
      return BucketBlock(parameters_, BucketStateForm(), chunk - layout.chunks());
    }
    const auto state =
        std::make_shared<std::vector<float>>(layout.StateArrays(chunk) * layout.Size(chunk), 1);
    return Payload(state, absl::MakeConstSpan(*state));
  }
  SaveTicket BeginSave(const Config& /*config*/, const Manifest& /*manifest*/, const Commit& commit,
                       const SavePlan& /*plan*/) override {
    saving_ = commit;
    outcome_.reset();
    return {};
  }
  void Save(int chunk, const Payload& state) override {
    const ChunkLayout layout(parameters_);
    if (layout.FitsState(chunk, state.size())) return;
    CheckBucket(chunk - layout.chunks(), state, BucketStateForm());
  }
  void EndSave(bool whole) override {
    if (whole) newest_ = saving_;
    outcome_ = whole ? absl::OkStatus() : absl::CancelledError();
  }
  bool Backlogged() override { return false; }
  std::optional<absl::Status> SaveOutcome() override { return outcome_; }

 private:
  RowForm BucketStateForm() const {
    return StateForm(parameters_.tables(), config_.tables.OptimizerBeside(config_.optimizer));
  }
  void CheckBucket(int bucket, const Payload& rows, const RowForm& form) const {
    CHECK(0 <= bucket && bucket < parameters_.buckets());
    CHECK(ParseBucket(rows, form, parameters_.tables(), bucket, parameters_.buckets()));
  }

  Config config_;
  ParameterList parameters_;
  std::optional<Commit> newest_;
  Commit saving_;
  std::optional<absl::Status> outcome_;
};

// A worker whose leases take no time. Each call gets one stage further, so that messages arrive in
// every stage.
class LiveJob::Worker : public worker::WorkerNode {
 public:
  static constexpr int kStages = 4;  // The stages of a lease.

  Worker(PeerId id, Holds holds)
      : WorkerNode(id, HelloOf(Role::kWorker, id), kJoinTimeout), holds_(holds) {}

  void Continue() {
    if (!config() || outcome()) return;
    if (!parameters_) return Load();
    if (awaits_rows_) return AwaitRows();
    if (computing_) return Finish();
    if (lease_) return Pull();
    lease_ = TakeLease();
    if (!lease_) return;
    computing_ = lease_->kind == LeaseKind::kInitialize;
    if (computing_) return;
    if (lease_->kind == LeaseKind::kTrain && config()->purpose != Purpose::kTrain) {
      return Leave(absl::InternalError("the lease does not fit the data"));
    }
    const bool leaves_out = lease_->kind == LeaseKind::kTrain && !weights_.empty();
    PullWeights(leaves_out ? std::vector<FlatRange>{{10, 20}} : std::vector<FlatRange>());
  }

 private:
  void Load() {
    Manifest manifest = ManifestFor(config()->purpose, holds_);
    parameters_ = manifest.parameters;
    manifest.traits.fixed_micro_batch_size = config()->train.micro_batch_size.value_or(0);
    manifest.traits.meaning_fields = {{"config.json", "id2label"}};
    weights_.resize(manifest.parameters.total_size());
    floats_.assign(weights_.size(), 1);
    integers_.assign(weights_.size(), 1 << 20);
    MakeOffer({.manifest = manifest,
               .device = config()->cluster.shards_on == ShardsOn::kGpu ? DeviceKind::kCuda
                                                                       : DeviceKind::kCpu,
               .notes = {"a note"},
               .precision = config()->train.precision.value_or(Precision::kFp32)},
              absl::MakeSpan(weights_), worker::WeightsAccess::kCopy, nullptr);
  }

  void Pull() {
    const std::optional<int64_t> ready = WeightsReady(std::ssize(weights_));
    if (ready == kLost) {
      lease_.reset();
      return WorkerNode::Finish();
    }
    computing_ = ready.has_value();
    if (computing_ && holds_ != Holds::kTensors) {
      RequestRows(IdBlocks(*parameters_, shards()));
      awaits_rows_ = true;
    } else if (computing_ && lease_->kind == LeaseKind::kTrain) {
      Release(Values(), 60);
    }
  }

  void AwaitRows() {
    const std::optional<std::vector<Payload>> rows = TakeRows();
    awaits_rows_ = !rows;
    if (!rows) return;
    if (rows->empty()) {
      computing_ = false;
      lease_.reset();
      return WorkerNode::Finish();
    }
    if (lease_->kind != LeaseKind::kTrain) return;
    SetRowGradients(GradientBlocks(*parameters_, config()->train.deterministic, shards()));
  }

  void Finish() {
    for (; lease_->kind == LeaseKind::kInitialize && next_bucket_ < parameters_->buckets();
         ++next_bucket_) {
      if (!HasRoomForBucket()) return;
      PushBucket(next_bucket_,
                 BucketBlock(*parameters_, WeightsForm(parameters_->tables()), next_bucket_));
    }
    next_bucket_ = 0;
    const Tally tally{1, lease_->size()};
    if (lease_->kind == LeaseKind::kEvaluate) {
      WorkerNode::Finish({.tally = tally,
                          .scores = {.means = {{"accuracy", {1, 2}}},
                                     .class_count = 2,
                                     .classes = {{"no", {1, 2, 1}}, {"yes", {1, 0, 0}}},
                                     .positive_class = "yes",
                                     .predicted = {1, 2},
                                     .actual = {1, 3},
                                     .confusion = {{"no", "yes"}, {{{0, 0}, 1}, {{1, 0}, 1}}}}});
    } else {
      WorkerNode::Finish({.tally = tally,
                          .scores = {.means = {{"logged", {1, 2, {1e-20}}}}},
                          .coming_lengths = {3, 9}},
                         Values());
    }
    computing_ = false;
    lease_.reset();
  }

  worker::FlatValues Values() const {
    if (config()->train.deterministic && lease_->kind == LeaseKind::kTrain) {
      return absl::MakeConstSpan(integers_);
    }
    return absl::MakeConstSpan(floats_);
  }

  Holds holds_;
  std::optional<ParameterList> parameters_;  // Set once the offer is made.
  std::vector<float> weights_;
  std::vector<float> floats_;
  std::vector<int64_t> integers_;
  std::optional<Lease> lease_;
  bool computing_ = false;
  bool awaits_rows_ = false;
  int next_bucket_ = 0;  // The first bucket that the initial weights still lack.
};

LiveJob::LiveJob(int variant) {
  const auto& [yaml, resumes, purpose, workers_host, holds] = kVariantList[variant];
  yaml_ = absl::StrCat(kEveryJob, holds == Holds::kTensors ? kBuiltInJob : kScriptsJob, yaml);
  const Config config = ParseConfig(yaml_, "job", {}, purpose).value();
  if (workers_host) ticks_left_ += kTicksOfHostingWait;
  ps::CoordinatorOptions options{.version = "fuzz", .first_server = kFirstServer, .terms = {7}};
  if (resumes) options.earlier_manifest = ManifestFor(purpose, holds);
  disk_ = std::make_unique<Disk>(resumes, config, ManifestFor(purpose, holds));
  nodes_.push_back(std::make_unique<ps::Coordinator>(config, options, *disk_, *disk_));
  for (PeerId id = kFirstServer; id <= kLastPeer; ++id) {
    std::unique_ptr<Member> member;
    if (id < kFirstWorker) {
      Hello hello = HelloOf(Role::kServer, id);
      if (workers_host && id != kFirstServer) hello.hosted_by = kFirstWorker + id % 2;
      member = std::make_unique<ps::ShardNode>(id, hello, kJoinTimeout, ps::HostStoreFactory(1));
    } else {
      member = std::make_unique<Worker>(id, holds);
    }
    member->SetCoordinator("host:1");
    if (id == kFirstWorker - 1) member->Advertise("other:4");
    nodes_.push_back(std::move(member));
  }
  Tick();
}

LiveJob::~LiveJob() = default;

Node* LiveJob::Find(PeerId id) {
  Node* const node = kCoordinator <= id && id <= kLastPeer ? nodes_[id - 1].get() : nullptr;
  return node != nullptr && !node->outcome() ? node : nullptr;
}

void LiveJob::Flush(Node& node) {
  if (node.id() >= kFirstWorker) static_cast<Worker&>(node).Continue();
  for (Message& message : node.TakeMessages()) {
    if (auto* welcome = std::get_if<Welcome>(&message.body)) welcome->config_yaml = yaml_;
    queue_.push_back(std::move(message));
  }
  node.TakeLogLines();
}

void LiveJob::Tick() {
  now_ += kTick;
  for (PeerId id = kCoordinator; id <= kLastPeer; ++id) {
    if (Node* node = Find(id)) {
      node->Tick(now_);
      Flush(*node);
    }
  }
}

void LiveJob::Deliver(const Message& message) {
  now_ += kMessageTime;
  // A probe goes by the address that a server claims, for which the coordinator makes up an id.
  if (Node* receiver = Find(std::min(message.to, ~message.to))) {
    receiver->Tick(now_);
    receiver->Receive(message);
    Flush(*receiver);
  } else if (Node* sender = Find(message.from); sender && !sender->routes().contains(message.to)) {
    sender->PeerLost(message.to);
    Flush(*sender);
  }
}

void LiveJob::Kill(PeerId member) {
  if (member != kCoordinator && Find(member)) killed_.push_back(std::move(nodes_[member - 1]));
}

void LiveJob::Interrupt(PeerId peer) {
  if (Node* node = Find(peer)) {
    node->Interrupt();
    Flush(*node);
  }
}

std::optional<Message> LiveJob::Intercept(std::optional<size_t> kind) {
  while (Find(kCoordinator) && messages_left_ > 0 && ticks_left_ > 0) {
    for (PeerId id = kFirstWorker; id <= kLastPeer && queue_.empty(); ++id) {
      for (int stage = 0; stage < Worker::kStages && Find(id); ++stage) Flush(*Find(id));
    }
    if (queue_.empty()) {
      --ticks_left_;
      Tick();
      continue;
    }
    --messages_left_;
    Message message = std::move(queue_.front());
    queue_.pop_front();
    if (!kind || message.body.index() == *kind) return message;
    Deliver(message);
  }
  return std::nullopt;
}

absl::Status LiveJob::Finish() {
  Intercept(std::variant_npos);
  return nodes_[0]->outcome().value_or(absl::DeadlineExceededError("the job has stalled"));
}

}  // namespace shoal::fuzz
