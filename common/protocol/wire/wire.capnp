# The header frame of every message. common/protocol/messages.h says what each field means.
@0xb3c1f0a59e27d846;
using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("shoal::wire");

# Holds 1 more than a value of the field's C++ enum, so that the zeros of a truncated header are
# invalid. The decoder checks the upper bound.
enum Enum {
  invalid @0;
  first @1;
}

struct Header {
  from @0 :UInt64;
  job @1 :UInt64;
  term @2 :UInt64;
  union {
    invalid @3 :Void;
    # Every version must be able to read these two, so that it can refuse another version.
    hello @4 :Hello;
    stop @5 :Stop;
    welcome @6 :Welcome;
    rejoin @7 :Void;
    goodbye @8 :Goodbye;
    offer @9 :Offer;
    workerReport @10 :WorkerReport;
    workerOrder @11 :WorkerOrder;
    shardSetup @12 :ShardSetup;
    shardReport @13 :ShardReport;
    shardOrder @14 :ShardOrder;
    pull @15 :ChunkVersion;
    weights @16 :ChunkVersion;  # Followed by a payload frame.
    push @17 :LeaseChunk;       # Followed by a payload frame.
    pushAck @18 :LeaseChunk;
    fetchState @19 :ChunkVersion;
    chunkState @20 :ChunkVersion;  # Followed by a payload frame.
    statusRequest @21 :Void;
    statusReply @22 :Text;
    probe @24 :UInt64;
    stopRequest @25 :Bool;
    inquiry @26 :Inquiry;
    inquiryReply @27 :Inquiry;
    pullRows @28 :RowsPull;    # Followed by a payload frame.
    pulledRows @29 :RowsPull;  # Followed by a payload frame.
    pushRows @30 :LeaseChunk;  # Followed by a payload frame.
    scaleRequest @31 :Int32;
  }
  sharing @23 :Sharing;
}

# As in codec.h. A token or size of 0 means that there is no segment or no reference.
struct Sharing {
  mapped @0 :UInt64;
  pid @1 :Int32;
  descriptor @2 :Int32;
  token @3 :UInt64;
  offset @4 :UInt64;
  size @5 :UInt64;
  stampOffset @6 :UInt64;
  stampValue @7 :UInt64;
}

struct Packing {
  format @0 :Enum = first;
  parts @1 :List(Int32);  # The begin and end of each.
}

struct Status {
  code @0 :UInt8;  # absl::StatusCode
  message @1 :Text;
}

struct Entry {
  name @0 :Text;
  value @1 :Data;
}

struct Parameter {
  name @0 :Text;
  shape @1 :List(Int64);
  decays @2 :Bool;
  frozen @3 :Bool;
  update @4 :Enum = first;
  exportType @5 :Enum = first;
  aliases @6 :List(Text);
}

struct Table {
  name @0 :Text;
  aliases @1 :List(Text);
  bounded @2 :Bool;  # Whether `rows` counts.
  rows @3 :Int64;
  width @4 :Int32;
  initStd @5 :Float64;
  padded @6 :Bool;  # Whether `paddingId` counts.
  paddingId @7 :Int64;
  minCount @8 :Int64;
  expireAfterSteps @9 :Int64;
  frozen @10 :Bool;
}

struct Hello {
  role @0 :Enum;
  version @1 :Text;
  host @2 :Text;
  pid @3 :Int64;
  address @4 :Text;
  unproven @5 :Bool;
  name @6 :Text;
  metrics @7 :Text;
  supervised @8 :Bool;
  hostedBy @9 :UInt64;
  addsShard @10 :Bool;
}

struct Access {
  security @0 :Enum;
  token @1 :Text;
  listenHost @2 :Text;
  machine @3 :Text;
}

struct Welcome {
  configYaml @0 :Text;
  origins @1 :List(Entry);
  purpose @2 :Enum;
  access @3 :Access;
}

struct Stop {
  outcome @0 :Status;
  elected @1 :Bool;
  stuck @2 :Bool;
  released @3 :Bool;
}

struct Goodbye {
  reason @0 :Status;
  departure @1 :Enum = first;
}

struct WorkerTraits {
  fixedMicroBatchSize @0 :Int32;
  suppliesData @1 :Bool;
  answersDataChecks @2 :Bool;
  evaluatesByCallback @3 :Bool;
  collectsFinalWeights @4 :Bool;
  fingerprintIgnoresSplit @5 :Bool;
  meaningFields @6 :List(Entry);
  evaluatesByRows @7 :Bool;
}

struct Manifest {
  parameters @0 :List(Parameter);
  trainSamples @1 :Int64;
  evalSamples @2 :Int64;
  trainFingerprint @3 :UInt64;
  evalFingerprint @4 :UInt64;
  revision @5 :Text;
  exportFiles @6 :List(Entry);
  evalLeaseRows @7 :Int64;
  traits @8 :WorkerTraits;
  tables @9 :List(Table);
  buckets @10 :Int32;
  baseChecksum @11 :Text;
  baseName @12 :Text;
  weightsFile @13 :Text = "model.safetensors";
}

struct Offer {
  manifest @0 :Manifest;
  device @1 :Enum;
  hardware @2 :Text;
  notes @3 :List(Text);
  precision @4 :Enum;
  kernels @5 :Text;
}

struct Lease {
  term @0 :UInt64;
  kind @1 :Enum;
  step @2 :Int64;
  begin @3 :Int64;
  end @4 :Int64;
  total @5 :Int64;
  lossScale @6 :Float64;
}

struct Mean {
  name @0 :Text;
  sum @1 :Float64;
  count @2 :Int64;
  remainder @3 :List(Float64);
}

struct ClassCounts {
  name @0 :Text;
  actual @1 :Int64;
  predicted @2 :Int64;
  correct @3 :Int64;
}

struct ConfusionCell {
  actual @0 :Int32;
  predicted @1 :Int32;
  count @2 :Int64;
}

struct Scores {
  means @0 :List(Mean);
  classCount @1 :Int32;
  classes @2 :List(ClassCounts);
  positiveClass @3 :Text;
  predicted @4 :List(Float32);
  actual @5 :List(Float32);
  predictions @6 :Text;
  confusionClasses @7 :List(Text);
  confusionCells @8 :List(ConfusionCell);
}

struct LeaseResult {
  lease @0 :Lease;
  lossSum @1 :Float64;
  count @2 :Int64;
  scores @3 :Scores;
  computeSeconds @4 :Float64;
  abandoned @5 :Bool;
  comingLengths @6 :List(UInt16);
  unusedTensors @7 :List(Int32);
  firstLossSum @8 :Float64;
  firstCount @9 :Int64;
  endsJob @10 :Bool;
}

struct WorkerReport {
  placementTerm @0 :UInt64;
  lastResult @1 :LeaseResult;
  transferring @2 :Bool;
}

struct Endpoint {
  id @0 :UInt64;
  address @1 :Text;
}

struct WorkerOrder {
  sequence @0 :UInt64;
  admitted @1 :Bool;
  lease @2 :Lease;
  minVersion @3 :Int64;
  creditBytes @4 :Int64;
  servers @5 :List(Endpoint);
  fromExport @6 :Bool;
}

struct Idleness {
  tensor @0 :Int32;
  missedUpdates @1 :Int64;
  now @2 :Bool;
}

struct Commit {
  step @0 :Int64;
  updates @1 :Int64;
  skippedInARow @2 :Int64;
  samples @3 :Int64;
  seconds @4 :Float64;
  apply @5 :Bool;
  gradientScale @6 :Float64;
  lr @7 :Float64;
  trustRatios @8 :List(Float64);
  lossScale @9 :Float64;
  stepsAtLossScale @10 :Int64;
  idle @11 :List(Idleness);
  nonFiniteSteps @12 :Int64;
  last @13 :Bool;
  tableLr @14 :Float64;
}

struct ShardSetup {
  parameters @0 :List(Parameter);
  slot @1 :Int32;
  servers @2 :List(Endpoint);
  start @3 :Commit;
  sources @4 :List(UInt64);
  tables @5 :List(Table);
  buckets @6 :Int32;
  checkpointFingerprint @7 :UInt64;
  fromFormer @8 :Bool;
  handsOver @9 :Bool;
  givers @10 :List(Endpoint);
}

struct TensorNorms {
  chunk @0 :Int32;
  tensor @1 :Int32;
  weights @2 :Float64;
  direction @3 :Float64;
}

struct ShardSum {
  squaredNorms @0 :List(Float64);
  oldestRead @1 :Int64;
  tensorNorms @2 :List(TensorNorms);
  rowNorms @3 :List(UInt64);  # The bins of an ExactSum. Left out if all are 0.
}

struct CopyState {
  version @0 :Int64;
  summed @1 :Bool;
}

struct Holding {
  placedTerm @0 :UInt64;
  slot @1 :Int32;
  shards @2 :Int32;
  copies @3 :List(CopyState);
}

struct TableUsage {
  rows @0 :Int64;
  candidates @1 :Int64;
  bytes @2 :Int64;
}

struct MemoryShortage {
  tableBytes @0 :Int64;
  freeBytes @1 :Int64;
}

struct SavedPiece {
  offset @0 :Int64;
  bytes @1 :Int64;
  checksum @2 :UInt64;
}

struct PartReport {
  token @0 :UInt64;
  firstChunk @1 :Int32;
  outcome @2 :Status;
  pieces @3 :List(SavedPiece);
  fileChecksums @4 :List(UInt64);
}

struct ShardReport {
  sequence @0 :UInt64;
  placedTerm @1 :UInt64;
  slot @2 :Int32;
  copies @3 :List(CopyState);
  lastCommit @4 :Commit;
  sum @5 :ShardSum;
  leaving @6 :Bool;
  tables @7 :List(TableUsage);
  shortage @8 :MemoryShortage;
  part @9 :PartReport;
  changesKnownSince @10 :Int64;
  loadedChunks @11 :Int32;
  shards @12 :Int32;
  former @13 :Holding;
  freeBytes @14 :Int64 = -1;  # -1 if it is not known.
}

struct ShardOrder {
  sequence @0 :UInt64;
  lastCommit @1 :Commit;
  hold @2 :ChunkVersion;
  proposal @3 :Commit;
  saveToken @4 :UInt64;
  live @5 :Bool;
}

struct ChunkVersion {
  chunk @0 :Int32;
  version @1 :Int64;
  packing @2 :Packing;
  baseVersion @3 :Int64 = -1;
  baseStep @4 :Int64;
}

struct RowsPull {
  chunk @0 :Int32;
  serial @1 :UInt64;
  version @2 :Int64;
}

struct Inquiry {
  chunk @0 :Int32;
  serial @1 :UInt64;
  pullWaits @2 :Bool;
}

struct LeaseChunk {
  lease @0 :Lease;
  chunk @1 :Int32;
  version @2 :Int64;
  packing @3 :Packing;
}
