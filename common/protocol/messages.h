// Everything that processes say to each other. docs/architecture.md shows how it fits together.
//
// Any message may be lost, repeated or overtaken. So reports and orders carry the sender's whole
// state and are sent again with every heartbeat, and transfers are repeated until answered.
#ifndef COMMON_PROTOCOL_MESSAGES_H_
#define COMMON_PROTOCOL_MESSAGES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "common/base/exact_sum.h"
#include "common/config/cluster_config.h"
#include "common/config/purpose.h"
#include "common/protocol/payload.h"
#include "common/scoring/scores.h"
#include "common/scoring/tally.h"
#include "common/tensors/flat_range.h"
#include "common/tensors/parameters.h"
#include "common/tensors/precision.h"

namespace shoal {

// Drawn at random when a process starts, so a restarted process is a new peer.
using PeerId = uint64_t;
inline constexpr PeerId kCoordinator = 1;

// ---- Joining and leaving: between any member and the coordinator ----

enum class Role { kServer, kWorker };

struct Hello {
  Role role = Role::kWorker;
  std::string version;
  std::string host;
  int64_t pid = 0;
  // Where a server's shard listens. Empty asks only for the Welcome, which says how to listen. A
  // wildcard host stands for the one through which a peer has reached the coordinator.
  std::string address;
  bool unproven = false;    // No Probe has come through `address` yet.
  std::string name;         // The process's --name.
  std::string metrics;      // Where the process serves its metrics, if it does.
  bool supervised = false;  // `shoal train` has started this worker, and waits for it to end.
  // Names the worker in whose process, and on whose GPUs, this server keeps its copies. Else 0.
  PeerId hosted_by = 0;
  // The server joins for good: the job grows by a shard, where otherwise it would be a spare.
  bool adds_shard = false;
};

// What a member must know to reach the servers, or to be one.
struct Access {
  Security security = Security::kNone;
  std::string token;        // Admits to the servers under Security::kToken.
  std::string listen_host;  // The host on which the coordinator listens, as a number.
  std::string machine;      // The coordinator's Hello::host.
};

struct Welcome {
  std::string config_yaml;
  std::map<std::string, std::string, std::less<>> origins;  // See Config::origins.
  Purpose purpose = Purpose::kTrain;
  Access access;
};

// The coordinator sends this to a server's advertised address, to see that it leads there.
struct Probe {
  PeerId server = 0;
};

// The coordinator does not know the sender, who should say Hello again.
struct Rejoin {};

// The receiver's part in the job is over: it is done (OK), it failed, or the receiver is refused.
struct Stop {
  absl::Status outcome;
  bool elected = false;  // True for one of the workers that have collected the final weights.
  bool stuck = false;    // The worker's computing thread may never return, so its process must end.
  bool released = false;  // The job goes on with fewer shards, and so without this server.
};

// What a member's leaving means for the job.
enum class Departure {
  kOrdinary,
  // The job's own files are at fault, so any other worker would fail too.
  kBadJobFiles,
  // The script does something that cannot be trained correctly, so the job ends at once.
  kRefusedScript,
  // The script left its loop before the job's end. The job ends if no worker remains.
  kLeftLoop,
};

struct Goodbye {
  absl::Status reason;  // ResourceExhausted blames the size of a lease rather than its samples.
  Departure departure = Departure::kOrdinary;
};

// ---- Between workers and the coordinator ----

inline constexpr int64_t kMaxEvalLeaseRows = 1024;
inline constexpr std::string_view kDefaultWeightsFile = "model.safetensors";

// How a job's workers work, as far as servers must know. Servers ask these properties, never what
// kind of model, task or worker they serve. No file stores them: every worker states them anew.
struct WorkerTraits {
  // Set if the result depends on how a step is cut, so leases must begin at its multiples. Else 0.
  int64_t fixed_micro_batch_size = 0;
  // The samples are the worker's own rather than those of data.train, so messages name no such key.
  bool supplies_data = false;
  // Workers run kCheck leases and fill LeaseResult::first_batch, as cluster.check_data needs.
  bool answers_data_checks = false;
  // An evaluation is one call of unknown length, whose results are the sums of Scores::means.
  bool evaluates_by_callback = false;
  // After the export, every worker gets a kCollect lease, and the job waits for one to finish it.
  bool collects_final_weights = false;
  // Manifest::train_fingerprint stays the same when another seed holds out other samples.
  bool fingerprint_ignores_split = false;
  // The export's files say what the weights mean, and a resumed run must keep that. Of a file that
  // is named here only the given JSON field counts, or nothing if the field's name is empty.
  std::map<std::string, std::string> meaning_fields;
  // With evaluates_by_callback: the callback is given runs of the Manifest::eval_samples rows, so
  // all workers share an evaluation, and its results are the values of Scores::means.
  bool evaluates_by_rows = false;

  bool operator==(const WorkerTraits&) const = default;
};

// What the servers know of the model and the data. The first worker's stands for the job.
struct Manifest {
  ParameterList parameters;
  int64_t train_samples = 0;
  int64_t eval_samples = 0;  // Counts rows, such as questions, as evaluation leases do.
  uint64_t train_fingerprint = 0;
  uint64_t eval_fingerprint = 0;
  std::string revision;
  std::map<std::string, std::string> export_files;
  int64_t eval_lease_rows = kMaxEvalLeaseRows;  // The limit that keeps a result in one message.
  WorkerTraits traits;
  // The base is the frozen tensors that every worker loads for itself, and which are not among
  // `parameters`. Both of these are empty without one. Only messages use the name.
  std::string base_checksum;
  std::string base_name;
  std::string weights_file{kDefaultWeightsFile};  // The weights' name in an exported folder.
};

struct Offer {
  Manifest manifest;
  DeviceKind device = DeviceKind::kCpu;
  std::string hardware;
  std::vector<std::string> notes;
  Precision precision = Precision::kFp32;
  // Names, for people, whatever decides the last bits of the worker's arithmetic, such as its
  // instruction set. All workers of a deterministic job must have the same.
  std::string kernels;
};

// A kCheck lease is one micro-batch of step `step` + 1, computed only for its tally, which shows
// whether a script's new worker has the data that the others have. Nothing is pushed.
enum class LeaseKind { kInitialize, kTrain, kEvaluate, kCollect, kCheck };

// Samples [begin, end) of a round of `total`: a step, or the evaluation after a step. A lease is
// never cut again, so it is the same lease whoever runs it and however often. The initial weights
// are a round of one, and so are the final weights where workers collect them.
struct Lease {
  uint64_t term = 0;
  LeaseKind kind = LeaseKind::kTrain;
  int64_t step = 0;
  int64_t begin = 0;
  int64_t end = 0;
  int64_t total = 0;
  double loss_scale = 1;  // The factor on the loss that keeps fp16 gradients in range.

  int64_t size() const { return end - begin; }
  // The lease is over once the weights are newer than this. Version v is what step v leaves.
  int64_t newest_version() const { return kind == LeaseKind::kTrain ? step - 1 : step; }

  bool operator==(const Lease&) const = default;
};

// Says that every chunk has absorbed the lease, or that another worker's copy came first.
struct LeaseResult {
  Lease lease;
  bool abandoned = false;  // The round had closed, so the result counts only as a measurement.
  Tally tally;
  double compute_seconds = 0;  // 0 if the lease was abandoned before it was computed.
  Scores scores;  // A training lease has only means, which are those of a script's job.log.
  // The tokens of the samples from lease.begin on in the step that this one's commit opens, by
  // which its leases are cut. Empty where all samples cost the same.
  std::vector<uint16_t> coming_lengths;
  std::vector<int> unused_tensors;  // The tensors and tables that got no gradient, rising.
  Tally first_batch;                // See WorkerTraits::answers_data_checks.
  bool ends_job = false;            // The script called job.stop() during the lease.
};

struct WorkerReport {
  uint64_t placement_term = 0;             // The term whose servers the worker knows.
  std::optional<LeaseResult> last_result;  // Repeated while orders name its lease.
  bool transferring = false;  // If the worker dies now, its lease's samples are not the cause.
};

struct Endpoint {
  PeerId id = 0;  // 0 for a vacant slot.
  std::string address;
};

struct WorkerOrder {
  uint64_t sequence = 0;  // An order with a higher one replaces this, within a term.
  bool admitted = false;  // The worker's offer was accepted.
  std::optional<Lease> lease;
  int64_t min_version = 0;        // The last step committed: the lease reads nothing older.
  int64_t credit_bytes = 0;       // How much the worker may have under way with each server.
  std::vector<Endpoint> servers;  // Each shard's server. Empty if the worker knows them.
  bool from_export = false;       // The lease pulls the exported weights, from the coordinator.
};

// ---- Between servers and the coordinator ----

// What a job has come to so far.
struct Position {
  int64_t step = 0;              // The last step that was committed.
  int64_t updates = 0;           // Steps that were applied rather than skipped: Adam's count.
  int64_t skipped_in_a_row = 0;  // Leaves out skipped steps that lowered the loss scale.
  int64_t samples = 0;           // The samples of the applied steps.
  double seconds = 0;            // Training time, without start-up and evaluation.
  double loss_scale = 0;         // 0 until a step has been computed in fp16.
  int64_t steps_at_loss_scale = 0;
  int64_t non_finite_steps = 0;  // All that skipped_in_a_row has ever counted.
  bool last = false;             // A script has asked that the job end with this step.
};

// A tensor or table that some step's loss did not depend on. As in PyTorch, the update leaves it
// and its moments alone, and does not count towards its bias correction.
struct Idleness {
  int tensor = 0;
  int64_t missed_updates = 0;
  bool now = false;  // This commit is one of the missed updates.

  bool operator==(const Idleness&) const = default;
};

// The one decision about a step. Only this changes weights.
struct Commit {
  Position position;          // The job's position after the step.
  bool apply = false;         // False skips the step.
  double gradient_scale = 0;  // Turns the sum into the clipped mean.
  double lr = 0;
  std::vector<double> trust_ratios;  // Under LAMB, each tensor's factor on the rate.
  std::vector<Idleness> idle;        // The tensors that have missed updates, rising.
  double table_lr = 0;               // What `lr` is for the rows of tables.
};

// The server in slot k holds shard k, to which workers push. With two replicas it also holds the
// backup of shard k - 1, round the ring. These are its copies 0 and 1.
constexpr int ShardOfCopy(int slot, int copy, int slots) { return (slot - copy + slots) % slots; }

// Places a server for the rest of a term.
struct ShardSetup {
  ParameterList parameters;
  int slot = -1;                  // -1 for a spare, which holds nothing.
  std::vector<Endpoint> servers;  // The server in each slot.
  Commit start;                   // The commit that led to the version from which the term goes on.
  // Says who has that version of each copy: the server itself, another, or the coordinator, in a
  // checkpoint. 0 if a worker will push the initial weights, or if `givers` have that version.
  std::vector<PeerId> sources;
  // Identifies the content of the checkpoint that `sources` names. A server that finds this very
  // checkpoint in output_dir reads its copies from there. 0 if they must be fetched.
  uint64_t checkpoint_fingerprint = 0;

  // The rest is for a term that moves shards, because their number changes or a server leaves.
  //
  // The term goes on from the server's former copies rather than from its newer ones.
  bool from_former = false;
  // The copies that the term goes on from are not those of `slot`. The server keeps them as its
  // former copies until the term is live, and gives them to whoever asks.
  bool hands_over = false;
  // The server that has `start` of each shard of the earlier cut. Copies whose source is 0 are
  // filled from these.
  std::vector<Endpoint> givers;
};

// The squared norms that LAMB needs: of the part of a tensor that lies in a chunk, and of the
// direction in which a proposed commit would move it.
struct TensorNorms {
  int chunk = 0;
  int tensor = 0;
  double weights = 0;
  double direction = 0;
};

// The gradient of the step after a shard's version, once all its trained chunks have every lease.
struct ShardSum {
  std::vector<double> squared_norms;  // The squared norm of each trained chunk.
  int64_t oldest_read = 0;            // The oldest version that went into the sum.
  std::optional<std::vector<TensorNorms>> tensor_norms;  // Set once the step has a proposal.
  ExactSum row_norms;                                    // The squared norms of the rows of tables.
};

struct CopyState {
  int64_t version = -1;  // -1 until the copy has all its chunks.
  bool summed = false;   // The copy has the sum to which the next commit applies.
};

// The copies that a server got with one ShardSetup.
struct Holding {
  uint64_t placed_term = 0;
  int slot = -1;
  int shards = 0;  // The number of shards into which that term cut the model.
  std::vector<CopyState> copies;
};

// What one copy of a shard stores of a table, or of all tables.
struct TableUsage {
  int64_t rows = 0;
  int64_t candidates = 0;  // Ids that are counted, and have no row yet.
  int64_t bytes = 0;       // The memory that both take.

  bool operator==(const TableUsage&) const = default;
};

// A server's tables are about to outgrow its memory, so the job should save and end.
struct MemoryShortage {
  int64_t table_bytes = 0;  // What the tables of all its copies take.
  int64_t free_bytes = 0;   // What the process could still get.
};

// One array of a chunk's state, or one bucket, as it lies in a file of a checkpoint.
struct SavedPiece {
  int64_t offset = 0;
  int64_t bytes = 0;
  uint64_t checksum = 0;
};

// What has been written and synced of a shard's part of a checkpoint.
struct PartReceipt {
  std::vector<SavedPiece> pieces;        // In the order of the shard's chunks, arrays and buckets.
  std::vector<uint64_t> file_checksums;  // The checksums of the part's safetensors files, if any.
};

// How far a server has come with writing its own part of a checkpoint.
struct PartReport {
  uint64_t token = 0;   // See ShardOrder::save_token.
  int first_chunk = 0;  // The server needs no hold on the chunks and buckets below this any more.
  // Set once the writing has ended. NotFound says that the server does not see output_dir.
  std::optional<absl::Status> outcome;
  PartReceipt receipt;  // Empty unless the outcome is OK.
};

struct ShardReport {
  uint64_t sequence = 0;  // A report with a higher one replaces this.
  uint64_t placed_term = 0;
  int slot = -1;
  std::vector<CopyState> copies;
  Commit last_commit;              // What a new coordinator goes on from.
  std::optional<ShardSum> sum;     // The sum of copy 0, once any backup has it too.
  bool leaving = false;            // The server was asked to end, and waits to be let go.
  std::vector<TableUsage> tables;  // The usage of copy 0, by table.
  // During a move, any shortage says that the new copies do not fit.
  std::optional<MemoryShortage> shortage;
  std::optional<PartReport> part;
  // Copy 0 knows which rows have changed since this version, and they are few. Otherwise it is 0.
  int64_t changes_known_since = 0;
  // The chunks and buckets that copy 0 has read from output_dir, or that a move has brought in.
  int loaded_chunks = 0;
  int shards = 0;                     // See Holding::shards.
  std::optional<Holding> former;      // See ShardSetup::hands_over.
  std::optional<int64_t> free_bytes;  // The memory that the process could lately still get.
};

// Keeps one version of the chunks and buckets from `first_chunk` on, for a checkpoint, while
// training goes on.
struct Hold {
  int64_t version = 0;
  int first_chunk = 0;
  // The step of the full checkpoint whose rows this one shares, or 0 if this is a full one. Shards
  // note which rows change after a full one.
  int64_t base_step = 0;
};

// A term's first ShardOrder fences the server, which takes nothing of an older term any more.
struct ShardOrder {
  uint64_t sequence = 0;  // See WorkerOrder::sequence.
  std::optional<Commit> last_commit;
  std::optional<Hold> hold;
  // LAMB's next commit, but for its trust ratios. It asks for norms and changes nothing.
  std::optional<Commit> proposal;
  // If not 0, the server is to write the held version of copy 0 into output_dir itself. The number
  // is random and names a folder there, so a server that finds the folder has proof that it may.
  uint64_t save_token = 0;
  bool live = false;  // Steps may be committed in this term, so former copies are of no more use.
};

// ---- Transfers: to and from shards, one chunk a message ----
//
// The `chunk` of these messages may also be a bucket's number: see ChunkLayout::buckets. Its values
// are then a row block (common/tables/row_forms.h), in StateForm for a ChunkState, and in
// WeightsForm for an export's Weights and a Push of initial weights. A step's rows travel in the
// three messages of their own, whose `chunk` is ChunkLayout::RowsNumber.

// Which of a chunk's values a payload carries, back to back, and in what form.
struct Packing {
  // Rising ranges, counted from the chunk's start. Unset stands for the whole chunk.
  using Parts = std::optional<std::vector<FlatRange>>;

  WireFormat format = WireFormat::kFp32;  // kFp32 also stands for fixed point.
  Parts parts;
  // Makes the message about all chunks at once, with 0 as its `chunk`. The payload then lies on the
  // devices of this process, and only their backend can read it. No such message is ever encoded:
  // it passes between a worker and the job's only shard, which that worker hosts.
  bool on_devices = false;

  bool operator==(const Packing&) const = default;
};

// Asks for a chunk's weights. The shard answers once it has reached `min_version`.
struct Pull {
  int chunk = 0;
  int64_t min_version = 0;
  Packing packing;
  // In int8, the version of this term at which the sender holds the whole chunk, or else -1.
  int64_t base_version = -1;
};

// In int8 the values are the weights as the shard has rounded them for all workers. They are floats
// if `base_version` is -1, and otherwise the change from the pull's base: see weight_changes.h.
struct Weights {
  int chunk = 0;
  int64_t version = 0;
  Payload values;
  Packing packing;
  int64_t base_version = -1;
};

// A lease's summed gradient, in fp32 or fixed point, or the initial weights. A shard forwards a
// step's finished sum to its backup as one lease.
struct Push {
  Lease lease;
  int chunk = 0;
  int64_t read_version = 0;  // The oldest weights that the gradient was computed from.
  Payload values;
  Packing packing;  // The values that the packing leaves out are zero.
};

// Asks a shard for rows, which changes nothing there. It answers once it has reached `min_version`.
struct PullRows {
  int chunk = 0;
  uint64_t serial = 0;  // Rises with each of a worker's pulls, and is the same in a repeat.
  int64_t min_version = 0;
  Payload ids;  // A row block in IdsForm.
};

struct PulledRows {
  int chunk = 0;
  uint64_t serial = 0;
  int64_t version = 0;
  Payload values;  // The floats of the rows, back to back in the order of the request.
};

// A lease's summed gradient for the rows that one shard holds. Each shard needs one from every
// lease, if only an empty one, and answers with a PushAck. A shard forwards a step's finished sum
// to its backup as one lease, in floats.
struct PushRows {
  Lease lease;
  int chunk = 0;
  int64_t read_version = 0;  // See Push::read_version.
  Payload rows;              // A row block in GradientsForm.
};

// The chunk has the lease, or no longer needs it.
struct PushAck {
  Lease lease;
  int chunk = 0;
  int64_t version = 0;
};

// Asks whoever has exactly this version for a chunk's state, for a checkpoint or a new copy.
struct FetchState {
  int chunk = 0;
  int64_t version = 0;
  int64_t base_step = 0;  // If not 0, a bucket may leave out what has not changed since this step.
};

// The arrays of a chunk's state, as ChunkLayout gives them.
struct ChunkState {
  int chunk = 0;
  int64_t version = 0;
  Payload values;
  int64_t base_step = 0;  // See FetchState::base_step.
};

// Follows an unanswered request for `chunk` along the same connection, so the reply comes after any
// answer that was on its way. Only a reply that comes first shows that something was lost.
struct Inquiry {
  int chunk = 0;
  uint64_t serial = 0;
};

struct InquiryReply {
  int chunk = 0;
  uint64_t serial = 0;
  bool pull_waits = false;  // The shard has the sender's Pull, and will answer it when it can.
};

// ---- Between anyone and the coordinator ----

struct StatusRequest {};

// `shoal stop` repeats this until a StatusReply says that the job is ending.
struct StopRequest {
  bool finish = false;  // Evaluate and export as if the last step were done.
};

// Asks for another number of shards. `shoal scale` repeats this until a StatusReply shows that the
// number is wanted or refused.
struct ScaleRequest {
  int servers = 0;
};

struct StatusReply {
  std::string json;  // The text that `shoal status --json` prints.
};

using Body = std::variant<Hello, Welcome, Rejoin, Stop, Goodbye, Offer, WorkerReport, WorkerOrder,
                          ShardSetup, ShardReport, ShardOrder, Pull, Weights, Push, PushAck,
                          FetchState, ChunkState, StatusRequest, StatusReply, Probe, StopRequest,
                          Inquiry, InquiryReply, PullRows, PulledRows, PushRows, ScaleRequest>;

// Returns the message's payload, or null if it has none.
template <typename AnyBody>
auto* PayloadOf(AnyBody& body) {
  if (auto* weights = std::get_if<Weights>(&body)) return &weights->values;
  if (auto* push = std::get_if<Push>(&body)) return &push->values;
  if (auto* pull = std::get_if<PullRows>(&body)) return &pull->ids;
  if (auto* pulled = std::get_if<PulledRows>(&body)) return &pulled->values;
  if (auto* push = std::get_if<PushRows>(&body)) return &push->rows;
  auto* state = std::get_if<ChunkState>(&body);
  return state != nullptr ? &state->values : nullptr;
}

struct Message {
  PeerId from = 0;
  PeerId to = 0;
  uint64_t job = 0;  // 0 until the sender has been welcomed.
  // One placement of shards on servers. What was said in an older term is void.
  uint64_t term = 0;
  Body body;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_MESSAGES_H_
