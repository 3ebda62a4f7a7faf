#include <capnp/serialize.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/protocol/limits.h"
#include "common/protocol/wire/codec.h"
#include "common/protocol/wire/wire.capnp.h"
#include "common/scoring/logged_names.h"
#include "common/tensors/table_names.h"

namespace shoal {
namespace {

// Throws, as Cap'n Proto's own checks do; Decode catches both.
void Require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

std::string Read(capnp::Text::Reader text) { return {text.begin(), text.size()}; }

template <typename Enum>
Enum FromWire(wire::Enum value, Enum last) {
  const int index = static_cast<int>(value) - 1;
  Require(0 <= index && index <= static_cast<int>(last), "unknown enum value");
  return static_cast<Enum>(index);
}

template <typename Number>
std::vector<Number> Numbers(typename capnp::List<Number>::Reader list) {
  std::vector<Number> numbers;
  for (const Number number : list) numbers.push_back(number);
  return numbers;
}

absl::Status Read(wire::Status::Reader in) {
  Require(in.getCode() <= static_cast<int>(absl::StatusCode::kUnauthenticated), "unknown status");
  return {static_cast<absl::StatusCode>(in.getCode()), Read(in.getMessage())};
}

template <typename Map>
Map Entries(capnp::List<wire::Entry>::Reader in) {
  Map entries;
  for (const wire::Entry::Reader entry : in) {
    const auto value = entry.getValue().asChars();
    entries[Read(entry.getName())].assign(value.begin(), value.size());
  }
  return entries;
}

std::vector<std::string> Read(capnp::List<capnp::Text>::Reader in) {
  std::vector<std::string> texts;
  for (const capnp::Text::Reader text : in) texts.push_back(Read(text));
  return texts;
}

ParameterList Read(capnp::List<wire::Parameter>::Reader in) {
  ParameterList parameters;
  for (const wire::Parameter::Reader tensor : in) {
    std::vector<int64_t> shape = Numbers<int64_t>(tensor.getShape());
    Require(parameters.HasRoomFor(shape), "bad tensor shape");
    parameters.Add(Read(tensor.getName()), std::move(shape), tensor.getDecays());
    const size_t last = parameters.tensors().size() - 1;
    parameters.SetUpdateRule(last, FromWire(tensor.getUpdate(), UpdateRule::kAdd));
    if (tensor.getFrozen()) parameters.Freeze(last);
    parameters.ExportAs(last, FromWire(tensor.getExportType(), ExportType::kBool),
                        Read(tensor.getAliases()));
  }
  Require(parameters.total_size() <= kMaxModelParameters, "too many parameters");
  return parameters;
}

TableSpec Read(wire::Table::Reader in) {
  TableSpec table{.name = Read(in.getName()),
                  .aliases = Read(in.getAliases()),
                  .width = in.getWidth(),
                  .init_std = in.getInitStd(),
                  .min_count = in.getMinCount(),
                  .expire_after_steps = in.getExpireAfterSteps(),
                  .frozen = in.getFrozen()};
  if (in.getBounded()) table.rows = in.getRows();
  if (in.getPadded()) table.padding_id = in.getPaddingId();
  return table;
}

// `in` reads a Manifest or a ShardSetup.
template <typename Reader>
ParameterList ReadParameters(Reader in) {
  ParameterList parameters = Read(in.getParameters());
  const auto list = in.getTables();
  Require(list.size() <= kMaxTables, "too many tables");
  std::vector<TableSpec> tables;
  for (const wire::Table::Reader table : list) tables.push_back(Read(table));
  parameters.SetTables(std::move(tables), in.getBuckets());
  Require(parameters.total_size() > 0 || !parameters.tables().empty(), "no parameters");
  Require(HasPossibleTables(parameters), "bad table");
  Require(!RepeatedTableName(parameters), "a table's name is taken twice");
  return parameters;
}

Access Read(wire::Access::Reader in) {
  constexpr size_t kMaxTokenBytes = 255;  // ZeroMQ's limit on a password.
  Require(in.getToken().size() <= kMaxTokenBytes, "bad token");
  return {FromWire(in.getSecurity(), Security::kEncrypted), Read(in.getToken()),
          Read(in.getListenHost()), Read(in.getMachine())};
}

WorkerTraits Read(wire::WorkerTraits::Reader in) {
  Require(in.getFixedMicroBatchSize() >= 0, "bad micro-batch size");
  return {in.getFixedMicroBatchSize(),
          in.getSuppliesData(),
          in.getAnswersDataChecks(),
          in.getEvaluatesByCallback(),
          in.getCollectsFinalWeights(),
          in.getFingerprintIgnoresSplit(),
          Entries<decltype(WorkerTraits::meaning_fields)>(in.getMeaningFields()),
          in.getEvaluatesByRows()};
}

Manifest Read(wire::Manifest::Reader in) {
  Manifest manifest{ReadParameters(in),
                    in.getTrainSamples(),
                    in.getEvalSamples(),
                    in.getTrainFingerprint(),
                    in.getEvalFingerprint(),
                    Read(in.getRevision()),
                    Entries<decltype(Manifest::export_files)>(in.getExportFiles()),
                    in.getEvalLeaseRows(),
                    Read(in.getTraits()),
                    Read(in.getBaseChecksum()),
                    Read(in.getBaseName()),
                    Read(in.getWeightsFile())};
  Require(manifest.eval_lease_rows > 0, "bad lease size");
  Require(0 <= manifest.eval_samples && manifest.eval_samples <= INT32_MAX, "bad sample count");
  for (const auto& [name, content] : manifest.export_files) {
    Require(IsPlainFileName(name), "an export file's name is not a plain name");
  }
  Require(HasPossibleBaseAndWeightsFile(manifest), "bad base, or bad name of the weights' file");
  return manifest;
}

Lease Read(wire::Lease::Reader in) {
  const Lease lease{in.getTerm(),     FromWire(in.getKind(), LeaseKind::kCheck),
                    in.getStep(),     in.getBegin(),
                    in.getEnd(),      in.getTotal(),
                    in.getLossScale()};
  Require(lease.step >= (lease.kind == LeaseKind::kTrain ? 1 : 0) && lease.step <= INT32_MAX &&
              0 <= lease.begin && lease.begin < lease.end && lease.end <= lease.total &&
              lease.total <= INT32_MAX && lease.loss_scale > 0 && lease.loss_scale <= INT32_MAX,
          "bad lease");
  return lease;
}

Offer Read(wire::Offer::Reader in) {
  Offer offer{Read(in.getManifest()), FromWire(in.getDevice(), DeviceKind::kCuda),
              Read(in.getHardware())};
  offer.notes = Read(in.getNotes());
  offer.precision = FromWire(in.getPrecision(), Precision::kFp16);
  offer.kernels = Read(in.getKernels());
  return offer;
}

ConfusionMatrix ReadConfusion(wire::Scores::Reader in) {
  Require(in.getConfusionClasses().size() <= ConfusionMatrix::kMaxClasses, "too many classes");
  ConfusionMatrix matrix{.classes = Read(in.getConfusionClasses())};
  const auto is_class = [&](int32_t index) {
    return 0 <= index && index < std::ssize(matrix.classes);
  };
  for (const auto cell : in.getConfusionCells()) {
    Require(is_class(cell.getActual()) && is_class(cell.getPredicted()), "bad confusion matrix");
    matrix.counts[{cell.getActual(), cell.getPredicted()}] = cell.getCount();
  }
  return matrix;
}

Scores Read(wire::Scores::Reader in) {
  Scores scores{.class_count = in.getClassCount(),
                .positive_class = Read(in.getPositiveClass()),
                .predicted = Numbers<float>(in.getPredicted()),
                .actual = Numbers<float>(in.getActual()),
                .predictions = Read(in.getPredictions()),
                .confusion = ReadConfusion(in)};
  Require(scores.predicted.size() == scores.actual.size(), "bad scores");
  Require(in.getMeans().size() <= kMaxEvaluationNames, "too many means");
  for (const auto mean : in.getMeans()) {
    Require(mean.getName().size() <= kMaxMeanNameBytes &&
                mean.getRemainder().size() <= Mean::kMaxRemainderParts,
            "bad mean");
    scores.means[Read(mean.getName())] = {mean.getSum(), mean.getCount(),
                                          Numbers<double>(mean.getRemainder())};
  }
  for (const auto counts : in.getClasses()) {
    scores.classes[Read(counts.getName())] = {counts.getActual(), counts.getPredicted(),
                                              counts.getCorrect()};
  }
  return scores;
}

// The coordinator adds up a round's counts, and divides by the time.
void CheckMeasures(const LeaseResult& result) {
  constexpr int64_t kMostPerSample = 1 << 24;
  const int64_t most = result.lease.size() * kMostPerSample;
  auto require_count = [](int64_t count, int64_t limit) {
    Require(0 <= count && count <= limit, "bad count");
  };
  require_count(result.tally.count, most);
  require_count(result.first_batch.count, most);
  for (const auto& [name, mean] : result.scores.means) require_count(mean.count, most);
  for (int64_t left = most; const auto& [name, counts] : result.scores.classes) {
    for (const int64_t count : {counts.actual, counts.predicted, counts.correct}) {
      require_count(count, left);
      left -= count;
    }
  }
  for (int64_t left = most; const auto& [cell, count] : result.scores.confusion.counts) {
    require_count(count, left);
    left -= count;
  }
  const double seconds = result.compute_seconds;
  Require(seconds == 0 || (1e-10 <= seconds && seconds <= 1e10), "bad time");
}

void CheckLoggedNames(const Means& logged) {
  Require(std::ssize(logged) <= kMaxLoggedNames, "too many logged names");
  for (const auto& [name, mean] : logged) {
    Require(!name.empty() && !ReservedLogName(name), "bad logged name");
  }
}

WorkerReport Read(wire::WorkerReport::Reader in) {
  WorkerReport report{in.getPlacementTerm(), std::nullopt, in.getTransferring()};
  if (!in.hasLastResult()) return report;
  const wire::LeaseResult::Reader result = in.getLastResult();
  report.last_result = {Read(result.getLease()),
                        result.getAbandoned(),
                        {result.getLossSum(), result.getCount()},
                        result.getComputeSeconds(),
                        Read(result.getScores()),
                        Numbers<uint16_t>(result.getComingLengths()),
                        Numbers<int>(result.getUnusedTensors()),
                        {result.getFirstLossSum(), result.getFirstCount()},
                        result.getEndsJob()};
  const std::vector<int>& unused = report.last_result->unused_tensors;
  Require(std::ranges::adjacent_find(unused, std::greater_equal()) == unused.end() &&
              (unused.empty() || unused.front() >= 0),
          "bad tensor numbers");
  CheckMeasures(*report.last_result);
  if (report.last_result->lease.kind == LeaseKind::kTrain) {
    CheckLoggedNames(report.last_result->scores.means);
  }
  return report;
}

std::vector<Endpoint> Read(capnp::List<wire::Endpoint>::Reader in) {
  std::vector<Endpoint> servers;
  for (const auto server : in) servers.push_back({server.getId(), Read(server.getAddress())});
  return servers;
}

WorkerOrder Read(wire::WorkerOrder::Reader in) {
  WorkerOrder order{in.getSequence(),   in.getAdmitted(),    std::nullopt,
                    in.getMinVersion(), in.getCreditBytes(), Read(in.getServers()),
                    in.getFromExport()};
  if (in.hasLease()) order.lease = Read(in.getLease());
  return order;
}

Commit Read(wire::Commit::Reader in) {
  const Position position{
      in.getStep(),    in.getUpdates(),   in.getSkippedInARow(),    in.getSamples(),
      in.getSeconds(), in.getLossScale(), in.getStepsAtLossScale(), in.getNonFiniteSteps(),
      in.getLast()};
  Commit commit{position, in.getApply(), in.getGradientScale(), in.getLr(),
                Numbers<double>(in.getTrustRatios())};
  for (const auto idle : in.getIdle()) {
    commit.idle.push_back({idle.getTensor(), idle.getMissedUpdates(), idle.getNow()});
  }
  commit.table_lr = in.getTableLr();
  Require(IsPossible(commit), "bad position");
  return commit;
}

ShardSum Read(wire::ShardSum::Reader in) {
  Require(IsStepCount(in.getOldestRead()), "bad version");
  ShardSum sum{Numbers<double>(in.getSquaredNorms()), in.getOldestRead()};
  if (in.hasRowNorms()) {
    const std::vector<uint64_t> bins = Numbers<uint64_t>(in.getRowNorms());
    Require(bins.size() == sum.row_norms.bins.size(), "bad norms");
    std::ranges::copy(bins, sum.row_norms.bins.begin());
  }
  if (!in.hasTensorNorms()) return sum;
  std::vector<TensorNorms>& list = sum.tensor_norms.emplace();
  for (const auto norms : in.getTensorNorms()) {
    list.push_back({norms.getChunk(), norms.getTensor(), norms.getWeights(), norms.getDirection()});
  }
  return sum;
}

ShardSetup Read(wire::ShardSetup::Reader in) {
  ShardSetup setup{ReadParameters(in), in.getSlot(), Read(in.getServers()), Read(in.getStart()),
                   Numbers<uint64_t>(in.getSources())};
  Require(-1 <= setup.slot && setup.slot < std::ssize(setup.servers) &&
              setup.sources.empty() == (setup.slot < 0) &&
              setup.sources.size() <= std::min<size_t>(2, setup.servers.size()),
          "bad slot");
  setup.from_former = in.getFromFormer();
  setup.hands_over = in.getHandsOver();
  setup.givers = Read(in.getGivers());
  Require(std::ssize(setup.servers) <= kMaxServers && std::ssize(setup.givers) <= kMaxServers,
          "too many servers");
  setup.checkpoint_fingerprint = in.getCheckpointFingerprint();
  return setup;
}

// The coordinator adds up what all servers say of all tables.
void CheckUsage(const ShardReport& report) {
  constexpr int64_t kMost = int64_t{1} << 48;
  Require(std::ssize(report.tables) <= kMaxTables, "too many tables");
  for (int64_t left = kMost; const TableUsage& usage : report.tables) {
    for (const int64_t amount : {usage.rows, usage.candidates, usage.bytes}) {
      Require(0 <= amount && amount <= left, "bad usage");
      left -= amount;
    }
  }
  const MemoryShortage shortage = report.shortage.value_or(MemoryShortage());
  for (const int64_t bytes :
       {shortage.table_bytes, shortage.free_bytes, report.free_bytes.value_or(0)}) {
    Require(0 <= bytes && bytes <= kMost, "bad usage");
  }
}

PartReport Read(wire::PartReport::Reader in) {
  PartReport part{in.getToken(), in.getFirstChunk()};
  Require(part.first_chunk >= 0, "bad chunk");
  if (in.hasOutcome()) part.outcome = Read(in.getOutcome());
  for (const auto piece : in.getPieces()) {
    part.receipt.pieces.push_back({piece.getOffset(), piece.getBytes(), piece.getChecksum()});
  }
  part.receipt.file_checksums = Numbers<uint64_t>(in.getFileChecksums());
  return part;
}

// `in` reads a Holding or a ShardReport.
template <typename Reader>
Holding ReadHolding(Reader in) {
  Holding holding{in.getPlacedTerm(), in.getSlot(), in.getShards()};
  Require(0 <= holding.shards && holding.shards <= kMaxServers, "bad number of shards");
  for (const auto copy : in.getCopies()) {
    holding.copies.push_back({copy.getVersion(), copy.getSummed()});
  }
  return holding;
}

ShardReport Read(wire::ShardReport::Reader in) {
  Holding holding = ReadHolding(in);
  ShardReport report{.sequence = in.getSequence(),
                     .placed_term = holding.placed_term,
                     .slot = holding.slot,
                     .copies = std::move(holding.copies),
                     .last_commit = Read(in.getLastCommit()),
                     .leaving = in.getLeaving()};
  report.shards = holding.shards;
  if (in.hasFormer()) report.former = ReadHolding(in.getFormer());
  if (in.getFreeBytes() != -1) report.free_bytes = in.getFreeBytes();
  if (in.hasSum()) report.sum = Read(in.getSum());
  for (const auto usage : in.getTables()) {
    report.tables.push_back({usage.getRows(), usage.getCandidates(), usage.getBytes()});
  }
  if (in.hasShortage()) {
    report.shortage = {in.getShortage().getTableBytes(), in.getShortage().getFreeBytes()};
  }
  if (in.hasPart()) report.part = Read(in.getPart());
  report.changes_known_since = in.getChangesKnownSince();
  report.loaded_chunks = in.getLoadedChunks();
  CheckUsage(report);
  return report;
}

ShardOrder Read(wire::ShardOrder::Reader in) {
  ShardOrder order{in.getSequence()};
  if (in.hasLastCommit()) order.last_commit = Read(in.getLastCommit());
  if (in.hasHold()) {
    order.hold = {in.getHold().getVersion(), in.getHold().getChunk(), in.getHold().getBaseStep()};
  }
  order.save_token = in.getSaveToken();
  order.live = in.getLive();
  if (in.hasProposal()) order.proposal = Read(in.getProposal());
  return order;
}

Packing Read(wire::Packing::Reader in) {
  Packing packing{FromWire(in.getFormat(), WireFormat::kInt8)};
  if (!in.hasParts()) return packing;
  const auto bounds = in.getParts();
  Require(bounds.size() % 2 == 0, "bad parts");
  std::vector<FlatRange>& parts = packing.parts.emplace();
  for (unsigned i = 0; i < bounds.size(); i += 2) parts.push_back({bounds[i], bounds[i + 1]});
  return packing;
}

Sharing Read(wire::Sharing::Reader in) {
  Sharing sharing{in.getMapped()};
  if (in.getToken() == 0) return sharing;
  sharing.segment = {in.getPid(), in.getDescriptor(), in.getToken()};
  if (in.getSize() == 0) return sharing;
  sharing.reference = {in.getOffset(), in.getSize(), in.getStampOffset(), in.getStampValue()};
  return sharing;
}

Body ReadBody(wire::Header::Reader header, Payload payload) {
  switch (header.which()) {
    case wire::Header::HELLO: {
      const auto in = header.getHello();
      return Hello{FromWire(in.getRole(), Role::kWorker),
                   Read(in.getVersion()),
                   Read(in.getHost()),
                   in.getPid(),
                   Read(in.getAddress()),
                   in.getUnproven(),
                   Read(in.getName()),
                   Read(in.getMetrics()),
                   in.getSupervised(),
                   in.getHostedBy(),
                   in.getAddsShard()};
    }
    case wire::Header::WELCOME: {
      const auto in = header.getWelcome();
      return Welcome{Read(in.getConfigYaml()), Entries<decltype(Welcome::origins)>(in.getOrigins()),
                     FromWire(in.getPurpose(), Purpose::kPredict), Read(in.getAccess())};
    }
    case wire::Header::PROBE:
      return Probe{header.getProbe()};
    case wire::Header::REJOIN:
      return Rejoin{};
    case wire::Header::STOP:
      return Stop{Read(header.getStop().getOutcome()), header.getStop().getElected(),
                  header.getStop().getStuck(), header.getStop().getReleased()};
    case wire::Header::GOODBYE:
      return Goodbye{Read(header.getGoodbye().getReason()),
                     FromWire(header.getGoodbye().getDeparture(), Departure::kLeftLoop)};
    case wire::Header::OFFER:
      return Read(header.getOffer());
    case wire::Header::WORKER_REPORT:
      return Read(header.getWorkerReport());
    case wire::Header::WORKER_ORDER:
      return Read(header.getWorkerOrder());
    case wire::Header::SHARD_SETUP:
      return Read(header.getShardSetup());
    case wire::Header::SHARD_REPORT:
      return Read(header.getShardReport());
    case wire::Header::SHARD_ORDER:
      return Read(header.getShardOrder());
    case wire::Header::PULL: {
      const auto in = header.getPull();
      return Pull{in.getChunk(), in.getVersion(), Read(in.getPacking()), in.getBaseVersion()};
    }
    case wire::Header::WEIGHTS: {
      const auto in = header.getWeights();
      return Weights{in.getChunk(), in.getVersion(), std::move(payload), Read(in.getPacking()),
                     in.getBaseVersion()};
    }
    case wire::Header::PUSH: {
      const auto in = header.getPush();
      Require(IsStepCount(in.getVersion()), "bad version");
      return Push{Read(in.getLease()), in.getChunk(), in.getVersion(), std::move(payload),
                  Read(in.getPacking())};
    }
    case wire::Header::PULL_ROWS: {
      const auto in = header.getPullRows();
      Require(IsStepCount(in.getVersion()), "bad version");
      return PullRows{in.getChunk(), in.getSerial(), in.getVersion(), std::move(payload)};
    }
    case wire::Header::PULLED_ROWS: {
      const auto in = header.getPulledRows();
      Require(IsStepCount(in.getVersion()), "bad version");
      return PulledRows{in.getChunk(), in.getSerial(), in.getVersion(), std::move(payload)};
    }
    case wire::Header::PUSH_ROWS: {
      const auto in = header.getPushRows();
      Require(IsStepCount(in.getVersion()), "bad version");
      return PushRows{Read(in.getLease()), in.getChunk(), in.getVersion(), std::move(payload)};
    }
    case wire::Header::PUSH_ACK: {
      const auto in = header.getPushAck();
      return PushAck{Read(in.getLease()), in.getChunk(), in.getVersion()};
    }
    case wire::Header::FETCH_STATE: {
      const auto in = header.getFetchState();
      return FetchState{in.getChunk(), in.getVersion(), in.getBaseStep()};
    }
    case wire::Header::CHUNK_STATE: {
      const auto in = header.getChunkState();
      return ChunkState{in.getChunk(), in.getVersion(), std::move(payload), in.getBaseStep()};
    }
    case wire::Header::INQUIRY:
      return Inquiry{header.getInquiry().getChunk(), header.getInquiry().getSerial()};
    case wire::Header::INQUIRY_REPLY: {
      const auto in = header.getInquiryReply();
      return InquiryReply{in.getChunk(), in.getSerial(), in.getPullWaits()};
    }
    case wire::Header::STOP_REQUEST:
      return StopRequest{header.getStopRequest()};
    case wire::Header::SCALE_REQUEST:
      Require(1 <= header.getScaleRequest() && header.getScaleRequest() <= kMaxServers,
              "bad number of servers");
      return ScaleRequest{header.getScaleRequest()};
    case wire::Header::STATUS_REQUEST:
      return StatusRequest{};
    case wire::Header::STATUS_REPLY:
      return StatusReply{Read(header.getStatusReply())};
    case wire::Header::INVALID:
      break;
  }
  throw std::invalid_argument("unknown kind of message");
}

}  // namespace

absl::StatusOr<Message> Decode(std::string_view header, Payload payload, Sharing* sharing) {
  try {
    Require(!header.empty() && header.size() % sizeof(capnp::word) == 0, "bad header size");
    // Received frames are unaligned, which Cap'n Proto refuses.
    auto words = kj::heapArray<capnp::word>(header.size() / sizeof(capnp::word));
    std::memcpy(words.asBytes().begin(), header.data(), header.size());
    // Pointers may alias each other; this stops a small header from decoding to a huge message.
    capnp::FlatArrayMessageReader reader(words, {.traversalLimitInWords = 8 * words.size()});
    const auto root = reader.getRoot<wire::Header>();
    Require(root.getFrom() != 0, "no sender");
    if (sharing != nullptr) *sharing = Read(root.getSharing());
    return Message{root.getFrom(), 0, root.getJob(), root.getTerm(),
                   ReadBody(root, std::move(payload))};
  } catch (const kj::Exception& error) {
    return absl::DataLossError(absl::StrCat("bad message: ", error.getDescription().cStr()));
  } catch (const std::invalid_argument& error) {
    return absl::DataLossError(absl::StrCat("bad message: ", error.what()));
  }
}

}  // namespace shoal
