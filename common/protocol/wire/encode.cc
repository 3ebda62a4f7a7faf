#include <capnp/message.h>
#include <capnp/serialize.h>

#include "common/protocol/wire/codec.h"
#include "common/protocol/wire/wire.capnp.h"

namespace shoal {
namespace {

capnp::Text::Reader Text(const std::string& text) { return {text.c_str(), text.size()}; }

template <typename Enum>
wire::Enum ToWire(Enum value) {
  return static_cast<wire::Enum>(static_cast<int>(value) + 1);
}

template <typename Number>
kj::ArrayPtr<const Number> Numbers(const std::vector<Number>& numbers) {
  return {numbers.data(), numbers.size()};
}

void Fill(wire::Status::Builder out, const absl::Status& status) {
  out.setCode(static_cast<uint8_t>(status.code()));
  out.setMessage(Text(std::string(status.message())));
}

void Fill(wire::PartReport::Builder out, const PartReport& part) {
  out.setToken(part.token);
  out.setFirstChunk(part.first_chunk);
  if (part.outcome) Fill(out.initOutcome(), *part.outcome);
  auto pieces = out.initPieces(part.receipt.pieces.size());
  for (unsigned i = 0; const SavedPiece& piece : part.receipt.pieces) {
    pieces[i].setOffset(piece.offset);
    pieces[i].setBytes(piece.bytes);
    pieces[i++].setChecksum(piece.checksum);
  }
  out.setFileChecksums(Numbers(part.receipt.file_checksums));
}

template <typename Map>
void Fill(capnp::List<wire::Entry>::Builder out, const Map& entries) {
  for (unsigned i = 0; const auto& [name, value] : entries) {
    out[i].setName(Text(name));
    out[i++].setValue(Text(value).asBytes());
  }
}

void Fill(capnp::List<capnp::Text>::Builder out, const std::vector<std::string>& texts) {
  for (unsigned i = 0; const std::string& text : texts) out.set(i++, Text(text));
}

void Fill(capnp::List<wire::Parameter>::Builder out, const ParameterList& parameters) {
  for (unsigned i = 0; const Parameter& tensor : parameters.tensors()) {
    out[i].setName(Text(tensor.name));
    out[i].setShape(Numbers(tensor.shape));
    out[i].setFrozen(tensor.frozen);
    out[i].setUpdate(ToWire(tensor.update));
    out[i].setExportType(ToWire(tensor.export_type));
    Fill(out[i].initAliases(tensor.aliases.size()), tensor.aliases);
    out[i++].setDecays(tensor.decays);
  }
}

void Fill(wire::Table::Builder out, const TableSpec& table) {
  out.setName(Text(table.name));
  Fill(out.initAliases(table.aliases.size()), table.aliases);
  out.setBounded(table.rows.has_value());
  out.setRows(table.rows.value_or(0));
  out.setWidth(table.width);
  out.setInitStd(table.init_std);
  out.setPadded(table.padding_id.has_value());
  out.setPaddingId(table.padding_id.value_or(0));
  out.setMinCount(table.min_count);
  out.setExpireAfterSteps(table.expire_after_steps);
  out.setFrozen(table.frozen);
}

// `out` builds a Manifest or a ShardSetup.
template <typename Builder>
void FillParameters(Builder out, const ParameterList& parameters) {
  Fill(out.initParameters(parameters.tensors().size()), parameters);
  auto tables = out.initTables(parameters.tables().size());
  for (unsigned i = 0; const TableSpec& table : parameters.tables()) Fill(tables[i++], table);
  out.setBuckets(parameters.buckets());
}

// `holding` is a Holding or a ShardReport, and `out` builds the same.
template <typename Builder, typename AnyHolding>
void FillHolding(Builder out, const AnyHolding& holding) {
  out.setPlacedTerm(holding.placed_term);
  out.setSlot(holding.slot);
  out.setShards(holding.shards);
  auto copies = out.initCopies(holding.copies.size());
  for (unsigned i = 0; const CopyState& copy : holding.copies) {
    copies[i].setVersion(copy.version);
    copies[i++].setSummed(copy.summed);
  }
}

void Fill(wire::WorkerTraits::Builder out, const WorkerTraits& traits) {
  out.setFixedMicroBatchSize(static_cast<int32_t>(traits.fixed_micro_batch_size));
  out.setSuppliesData(traits.supplies_data);
  out.setAnswersDataChecks(traits.answers_data_checks);
  out.setEvaluatesByCallback(traits.evaluates_by_callback);
  out.setCollectsFinalWeights(traits.collects_final_weights);
  out.setFingerprintIgnoresSplit(traits.fingerprint_ignores_split);
  Fill(out.initMeaningFields(traits.meaning_fields.size()), traits.meaning_fields);
  out.setEvaluatesByRows(traits.evaluates_by_rows);
}

void Fill(wire::Manifest::Builder out, const Manifest& manifest) {
  FillParameters(out, manifest.parameters);
  out.setTrainSamples(manifest.train_samples);
  out.setEvalSamples(manifest.eval_samples);
  out.setTrainFingerprint(manifest.train_fingerprint);
  out.setEvalFingerprint(manifest.eval_fingerprint);
  out.setEvalLeaseRows(manifest.eval_lease_rows);
  out.setRevision(Text(manifest.revision));
  Fill(out.initExportFiles(manifest.export_files.size()), manifest.export_files);
  Fill(out.initTraits(), manifest.traits);
  out.setBaseChecksum(Text(manifest.base_checksum));
  out.setBaseName(Text(manifest.base_name));
  out.setWeightsFile(Text(manifest.weights_file));
}

void Fill(wire::Lease::Builder out, const Lease& lease) {
  out.setTerm(lease.term);
  out.setKind(ToWire(lease.kind));
  out.setStep(lease.step);
  out.setBegin(lease.begin);
  out.setEnd(lease.end);
  out.setTotal(lease.total);
  out.setLossScale(lease.loss_scale);
}

void Fill(wire::Scores::Builder out, const Scores& scores) {
  auto means = out.initMeans(scores.means.size());
  for (unsigned i = 0; const auto& [name, mean] : scores.means) {
    means[i].setName(Text(name));
    means[i].setSum(mean.sum);
    means[i].setRemainder(Numbers(mean.remainder));
    means[i++].setCount(mean.count);
  }
  out.setClassCount(scores.class_count);
  auto classes = out.initClasses(scores.classes.size());
  for (unsigned i = 0; const auto& [name, counts] : scores.classes) {
    classes[i].setName(Text(name));
    classes[i].setActual(counts.actual);
    classes[i].setPredicted(counts.predicted);
    classes[i++].setCorrect(counts.correct);
  }
  out.setPositiveClass(Text(scores.positive_class));
  out.setPredicted(Numbers(scores.predicted));
  out.setActual(Numbers(scores.actual));
  out.setPredictions(Text(scores.predictions));
  Fill(out.initConfusionClasses(scores.confusion.classes.size()), scores.confusion.classes);
  auto cells = out.initConfusionCells(scores.confusion.counts.size());
  for (unsigned i = 0; const auto& [cell, count] : scores.confusion.counts) {
    cells[i].setActual(cell.first);
    cells[i].setPredicted(cell.second);
    cells[i++].setCount(count);
  }
}

void Fill(wire::LeaseResult::Builder out, const LeaseResult& result) {
  Fill(out.initLease(), result.lease);
  out.setLossSum(result.tally.loss_sum);
  out.setCount(result.tally.count);
  if (result.lease.kind == LeaseKind::kEvaluate || !result.scores.means.empty()) {
    Fill(out.initScores(), result.scores);
  }
  out.setComputeSeconds(result.compute_seconds);
  out.setAbandoned(result.abandoned);
  out.setComingLengths(Numbers(result.coming_lengths));
  out.setUnusedTensors(Numbers(result.unused_tensors));
  out.setFirstLossSum(result.first_batch.loss_sum);
  out.setFirstCount(result.first_batch.count);
  out.setEndsJob(result.ends_job);
}

void Fill(wire::Commit::Builder out, const Commit& commit) {
  out.setStep(commit.position.step);
  out.setUpdates(commit.position.updates);
  out.setSkippedInARow(commit.position.skipped_in_a_row);
  out.setSamples(commit.position.samples);
  out.setSeconds(commit.position.seconds);
  out.setLossScale(commit.position.loss_scale);
  out.setStepsAtLossScale(commit.position.steps_at_loss_scale);
  out.setNonFiniteSteps(commit.position.non_finite_steps);
  out.setLast(commit.position.last);
  out.setApply(commit.apply);
  out.setGradientScale(commit.gradient_scale);
  out.setLr(commit.lr);
  out.setTableLr(commit.table_lr);
  out.setTrustRatios(Numbers(commit.trust_ratios));
  auto list = out.initIdle(commit.idle.size());
  for (unsigned i = 0; const Idleness& idle : commit.idle) {
    list[i].setTensor(idle.tensor);
    list[i].setMissedUpdates(idle.missed_updates);
    list[i++].setNow(idle.now);
  }
}

void Fill(wire::ShardSum::Builder out, const ShardSum& sum) {
  out.setSquaredNorms(Numbers(sum.squared_norms));
  out.setOldestRead(sum.oldest_read);
  if (sum.row_norms != ExactSum()) {
    out.setRowNorms(kj::arrayPtr(sum.row_norms.bins.data(), sum.row_norms.bins.size()));
  }
  if (!sum.tensor_norms) return;
  auto list = out.initTensorNorms(sum.tensor_norms->size());
  for (unsigned i = 0; const TensorNorms& norms : *sum.tensor_norms) {
    list[i].setChunk(norms.chunk);
    list[i].setTensor(norms.tensor);
    list[i].setWeights(norms.weights);
    list[i++].setDirection(norms.direction);
  }
}

void Fill(capnp::List<wire::Endpoint>::Builder out, const std::vector<Endpoint>& servers) {
  for (unsigned i = 0; const Endpoint& server : servers) {
    out[i].setId(server.id);
    out[i++].setAddress(Text(server.address));
  }
}

void Fill(wire::Packing::Builder out, const Packing& packing) {
  out.setFormat(ToWire(packing.format));
  if (!packing.parts) return;
  auto bounds = out.initParts(2 * packing.parts->size());
  for (unsigned i = 0; const FlatRange& part : *packing.parts) {
    bounds.set(i++, static_cast<int32_t>(part.begin));
    bounds.set(i++, static_cast<int32_t>(part.end));
  }
}

void Fill(wire::ChunkVersion::Builder out, int chunk, int64_t version, const Packing& packing = {},
          int64_t base_version = -1) {
  out.setChunk(chunk);
  out.setVersion(version);
  out.setBaseVersion(base_version);
  if (packing != Packing()) Fill(out.initPacking(), packing);
}

void Fill(wire::RowsPull::Builder out, int chunk, uint64_t serial, int64_t version) {
  out.setChunk(chunk);
  out.setSerial(serial);
  out.setVersion(version);
}

void Fill(wire::LeaseChunk::Builder out, const Lease& lease, int chunk, int64_t version,
          const Packing& packing = {}) {
  Fill(out.initLease(), lease);
  out.setChunk(chunk);
  out.setVersion(version);
  if (packing != Packing()) Fill(out.initPacking(), packing);
}

void Fill(wire::Sharing::Builder out, const Sharing& sharing) {
  const SegmentName segment = sharing.segment.value_or(SegmentName());
  const Sharing::Reference reference = sharing.reference.value_or(Sharing::Reference());
  out.setMapped(sharing.mapped);
  out.setPid(segment.pid);
  out.setDescriptor(segment.descriptor);
  out.setToken(segment.token);
  out.setOffset(reference.offset);
  out.setSize(reference.size);
  out.setStampOffset(reference.stamp_offset);
  out.setStampValue(reference.stamp_value);
}

// Visits a message's body.
struct BodyWriter {
  wire::Header::Builder header;

  void operator()(const Hello& hello) {
    auto out = header.initHello();
    out.setRole(ToWire(hello.role));
    out.setVersion(Text(hello.version));
    out.setHost(Text(hello.host));
    out.setPid(hello.pid);
    out.setAddress(Text(hello.address));
    out.setUnproven(hello.unproven);
    out.setName(Text(hello.name));
    out.setMetrics(Text(hello.metrics));
    out.setSupervised(hello.supervised);
    out.setHostedBy(hello.hosted_by);
    out.setAddsShard(hello.adds_shard);
  }
  void operator()(const Welcome& welcome) {
    auto out = header.initWelcome();
    out.setConfigYaml(Text(welcome.config_yaml));
    Fill(out.initOrigins(welcome.origins.size()), welcome.origins);
    out.setPurpose(ToWire(welcome.purpose));
    auto access = out.initAccess();
    access.setSecurity(ToWire(welcome.access.security));
    access.setToken(Text(welcome.access.token));
    access.setListenHost(Text(welcome.access.listen_host));
    access.setMachine(Text(welcome.access.machine));
  }
  void operator()(const Probe& probe) { header.setProbe(probe.server); }
  void operator()(const Rejoin& /*rejoin*/) { header.setRejoin(); }
  void operator()(const Stop& stop) {
    auto out = header.initStop();
    Fill(out.initOutcome(), stop.outcome);
    out.setElected(stop.elected);
    out.setReleased(stop.released);
    out.setStuck(stop.stuck);
  }
  void operator()(const Goodbye& goodbye) {
    auto out = header.initGoodbye();
    Fill(out.initReason(), goodbye.reason);
    out.setDeparture(ToWire(goodbye.departure));
  }
  void operator()(const Offer& offer) {
    auto out = header.initOffer();
    Fill(out.initManifest(), offer.manifest);
    out.setDevice(ToWire(offer.device));
    out.setPrecision(ToWire(offer.precision));
    out.setHardware(Text(offer.hardware));
    out.setKernels(Text(offer.kernels));
    Fill(out.initNotes(offer.notes.size()), offer.notes);
  }
  void operator()(const WorkerReport& report) {
    auto out = header.initWorkerReport();
    out.setPlacementTerm(report.placement_term);
    out.setTransferring(report.transferring);
    if (report.last_result) Fill(out.initLastResult(), *report.last_result);
  }
  void operator()(const WorkerOrder& order) {
    auto out = header.initWorkerOrder();
    out.setSequence(order.sequence);
    out.setAdmitted(order.admitted);
    if (order.lease) Fill(out.initLease(), *order.lease);
    out.setMinVersion(order.min_version);
    out.setCreditBytes(order.credit_bytes);
    out.setFromExport(order.from_export);
    Fill(out.initServers(order.servers.size()), order.servers);
  }
  void operator()(const ShardSetup& setup) {
    auto out = header.initShardSetup();
    FillParameters(out, setup.parameters);
    out.setSlot(setup.slot);
    Fill(out.initServers(setup.servers.size()), setup.servers);
    Fill(out.initStart(), setup.start);
    out.setSources(Numbers(setup.sources));
    out.setFromFormer(setup.from_former);
    out.setHandsOver(setup.hands_over);
    Fill(out.initGivers(setup.givers.size()), setup.givers);
    out.setCheckpointFingerprint(setup.checkpoint_fingerprint);
  }
  void operator()(const ShardReport& report) {
    auto out = header.initShardReport();
    out.setSequence(report.sequence);
    FillHolding(out, report);
    if (report.former) FillHolding(out.initFormer(), *report.former);
    out.setFreeBytes(report.free_bytes.value_or(-1));
    Fill(out.initLastCommit(), report.last_commit);
    out.setLeaving(report.leaving);
    if (report.part) Fill(out.initPart(), *report.part);
    out.setChangesKnownSince(report.changes_known_since);
    out.setLoadedChunks(report.loaded_chunks);
    if (report.sum) Fill(out.initSum(), *report.sum);
    auto tables = out.initTables(report.tables.size());
    for (unsigned i = 0; const TableUsage& usage : report.tables) {
      tables[i].setRows(usage.rows);
      tables[i].setCandidates(usage.candidates);
      tables[i++].setBytes(usage.bytes);
    }
    if (report.shortage) {
      auto shortage = out.initShortage();
      shortage.setTableBytes(report.shortage->table_bytes);
      shortage.setFreeBytes(report.shortage->free_bytes);
    }
  }
  void operator()(const ShardOrder& order) {
    auto out = header.initShardOrder();
    out.setSequence(order.sequence);
    out.setLive(order.live);
    if (order.last_commit) Fill(out.initLastCommit(), *order.last_commit);
    if (order.hold) {
      Fill(out.initHold(), order.hold->first_chunk, order.hold->version);
      out.getHold().setBaseStep(order.hold->base_step);
    }
    out.setSaveToken(order.save_token);
    if (order.proposal) Fill(out.initProposal(), *order.proposal);
  }
  void operator()(const Pull& pull) {
    Fill(header.initPull(), pull.chunk, pull.min_version, pull.packing, pull.base_version);
  }
  void operator()(const Weights& weights) {
    Fill(header.initWeights(), weights.chunk, weights.version, weights.packing,
         weights.base_version);
  }
  void operator()(const Push& push) {
    Fill(header.initPush(), push.lease, push.chunk, push.read_version, push.packing);
  }
  void operator()(const PullRows& pull) {
    Fill(header.initPullRows(), pull.chunk, pull.serial, pull.min_version);
  }
  void operator()(const PulledRows& pulled) {
    Fill(header.initPulledRows(), pulled.chunk, pulled.serial, pulled.version);
  }
  void operator()(const PushRows& push) {
    Fill(header.initPushRows(), push.lease, push.chunk, push.read_version);
  }
  void operator()(const PushAck& ack) {
    Fill(header.initPushAck(), ack.lease, ack.chunk, ack.version);
  }
  void operator()(const FetchState& fetch) {
    Fill(header.initFetchState(), fetch.chunk, fetch.version);
    header.getFetchState().setBaseStep(fetch.base_step);
  }
  void operator()(const ChunkState& state) {
    Fill(header.initChunkState(), state.chunk, state.version);
    header.getChunkState().setBaseStep(state.base_step);
  }
  void operator()(const Inquiry& inquiry) {
    auto out = header.initInquiry();
    out.setChunk(inquiry.chunk);
    out.setSerial(inquiry.serial);
  }
  void operator()(const InquiryReply& reply) {
    auto out = header.initInquiryReply();
    out.setChunk(reply.chunk);
    out.setSerial(reply.serial);
    out.setPullWaits(reply.pull_waits);
  }
  void operator()(const StopRequest& request) { header.setStopRequest(request.finish); }
  void operator()(const ScaleRequest& request) { header.setScaleRequest(request.servers); }
  void operator()(const StatusRequest& /*request*/) { header.setStatusRequest(); }
  void operator()(const StatusReply& reply) { header.setStatusReply(Text(reply.json)); }
};

}  // namespace

Frames Encode(const Message& message, const Sharing& sharing) {
  constexpr unsigned kFirstSegmentWords = 48;  // Holds the messages of a step.
  capnp::MallocMessageBuilder builder(kFirstSegmentWords);
  BodyWriter writer{builder.initRoot<wire::Header>()};
  writer.header.setFrom(message.from);
  writer.header.setJob(message.job);
  writer.header.setTerm(message.term);
  std::visit(writer, message.body);
  if (sharing.mapped != 0 || sharing.segment) Fill(writer.header.initSharing(), sharing);
  const Payload* payload = sharing.reference ? nullptr : PayloadOf(message.body);
  const kj::Array<capnp::word> words = capnp::messageToFlatArray(builder);
  return {std::string(words.asChars().begin(), words.asChars().size()),
          payload != nullptr ? *payload : Payload()};
}

}  // namespace shoal
