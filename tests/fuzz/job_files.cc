// What describes a job: its config, and the files in its folder.
#include <fcntl.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/monitor/trace.h"
#include "common/base/process/address.h"
#include "common/base/process/cpu_quota.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "common/config/file/script_settings.h"
#include "common/protocol/transport/cluster_file.h"
#include "common/protocol/transport/job_key.h"
#include "common/protocol/wire/codec.h"
#include "common/tensors/safetensors_reader.h"
#include "common/tensors/safetensors_writer.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/disk_archive.h"
#include "ps/checkpoint/testing/table_model.h"
#include "ps/resolved_config.h"
#include "ps/run/best_folder.h"
#include "ps/run/model_writer.h"
#include "ps/run/prediction_table.h"
#include "ps/run/summary.h"
#include "tests/fuzz/parsers.h"
#include "tools/cli/slurm/allocation.h"
#include "tools/cli/slurm/scontrol.h"
#include "worker/io/testing/fixtures.h"

namespace shoal::fuzz {
namespace {

constexpr std::string_view kLeastConfig = "output_dir: /run\ndata:\n  train: /train.tsv\n";

// The file, then an override in each further part.
absl::Status ConfigFile(std::string_view input) {
  const auto purpose = static_cast<Purpose>(TakeByte(input) % 3);
  const ScratchFolder folder;
  const std::string path = folder.Write("job.yaml", TakePart(input));
  std::vector<std::string> overrides;
  while (!input.empty()) overrides.emplace_back(TakePart(input));
  const absl::StatusOr<Config> config = LoadConfig(path, overrides, purpose);
  RETURN_IF_ERROR(BlamesInput(config.status()));
  // Members and checkpoints get the config in this form.
  const std::string yaml = ConfigYaml(*config);
  const absl::StatusOr<Config> again = ParseConfig(yaml, "again", {}, purpose);
  CHECK_OK(again);
  CHECK_EQ(ConfigYaml(*again), yaml);
  return absl::OkStatus();
}

std::vector<std::string> ConfigSeeds() {
  const std::string train(1, static_cast<char>(Purpose::kTrain));
  const std::string evaluate(1, static_cast<char>(Purpose::kEvaluate));
  return {
      train + ConfigYaml(ParseConfig(kLeastConfig, "seed").value()),
      train + Parts({kLeastConfig, "optimizer.lr=1e-3", "data.text=[a, b]", "data.id=#"}),
      evaluate + Parts({kLeastConfig, "data={eval_fraction: '0,1'}", "model.config.x=[1, {a: b}]"}),
      train + Parts({kLeastConfig, "train.class_weights=balanced"}),
      absl::StrCat(train, kLeastConfig, "train.class_weights: {a: 2.5, 0: 0, 'b, c': 1e-9}\n"),
      train + "output_dir: ~/r\r\ndata:\r\n\ttrain: &a t\r\n\teval: *a # note\r\n\tlabels: [x, y]",
      train + Utf16(u"\uFEFFoutput_dir: é\ndata.train: \"\\u00e9\"\n---\nseed: 65,536\n"),
      absl::StrCat(train, kLeastConfig, "model.config: {hidden_size: 8, a: [true, ~, 1e-3, 'x']}\n",
                   "optimizer:\n  betas: [0.9, 0.99]\n  groups:\n  - {match: '*', lr_scale: 2}\n"),
      absl::StrCat(train, kLeastConfig,
                   "optimizer: {schedule: warmup_stable_decay, decay_steps: 5, ",
                   "stable_steps: 2, warmup_type: 1-sqrt, cycles: 1, lr_end: 1e-6}\n"),
  };
}

// A script's settings, then an override in each further part.
absl::Status ScriptSettings(std::string_view input) {
  const std::string_view settings = TakePart(input);
  std::vector<std::string> overrides;
  while (!input.empty()) overrides.emplace_back(TakePart(input));
  const absl::StatusOr<Config> config = ParseScriptConfig(settings, overrides, "/run");
  RETURN_IF_ERROR(BlamesInput(config.status()));
  return BlamesInput(CheckScriptSettings(*config, settings));
}

// The lines of JSON that workers send as their predictions.
absl::Status Predictions(std::string_view input) {
  const std::vector<std::string_view> lines = absl::StrSplit(input, '\n', absl::SkipEmpty());
  ASSIGN_OR_RETURN(const std::string table,
                   ps::PredictionTable(',', ",").Format(input, std::ssize(lines)));
  CHECK_EQ(std::ranges::count(table, '"') % 2, 0);
  return absl::OkStatus();
}

absl::Status Cluster(std::string_view input) {
  const ScratchFolder folder;
  folder.Write("cluster.json", input);
  const std::optional<ClusterFile> cluster = ReadClusterFile(folder.path());
  if (!cluster) return absl::DataLossError("not one of ours");
  CHECK_OK(WriteClusterFile(folder.path(), *cluster));
  CHECK_EQ(ReadClusterFile(folder.path()).value().job, cluster->job);
  return absl::OkStatus();
}

std::string ClusterSeed() {
  const ScratchFolder folder;
  CHECK_OK(WriteClusterFile(folder.path(), {.address = "host:1",
                                            .job = 7,
                                            .servers = {{1, "host", "host:2"}},
                                            .workers = {{2, "host", "", "cpu", "host:3"}},
                                            .other_addresses = {"other:1"},
                                            .key_file = "key"}));
  return ReadFile(folder.path() + "/cluster.json", 1 << 20).value();
}

ParameterList SeedParameters() {
  ParameterList parameters;
  parameters.Add("weight", {2, 3}, /*decays=*/true);
  parameters.Add("bias", {2}, /*decays=*/false);
  parameters.Freeze(1);
  return parameters;
}

// Exports `source`, and checks that the result can be read back.
template <typename Source>
void CheckExport(const Source& source, const Manifest& manifest, const ScratchFolder& folder) {
  constexpr double kMostBytes = 1 << 20;
  const ParameterList& parameters = manifest.parameters;
  if (ps::ExportBytes(parameters, ps::ExportedRows(parameters)) > kMostBytes) return;
  ps::ModelWriter writer =
      ps::ModelWriter::Create(folder.path() + "/export", {.parameters = parameters}, 0).value();
  CHECK_OK(writer.CopyFrom(source));
  CHECK_OK(writer.Publish());
  const std::string path = folder.path() + "/export/model.safetensors";
  CHECK_OK(ps::ModelReader::Open(FileDescriptor::Open(path, O_RDONLY).value(), path, parameters));
}

// Writes the files that `index` describes, with the buckets that `input` has, and makes the
// checksums of its pieces right.
void WritePieces(ps::Index& index, ps::PieceList& pieces, std::string_view input,
                 const ScratchFolder& folder) {
  const ps::PartLayout layout(index.manifest.parameters, pieces.shards);
  const ChunkLayout& chunks = layout.chunks();
  for (int file = 0; const auto& [name, value_bytes] : layout.files()) {
    const std::string header = layout.has_safetensors() ? "header" : "";
    folder.Write(name, header + std::string(value_bytes, '\0'));
    if (layout.has_safetensors()) pieces.header_checksums[file++] = ps::ChecksumOf(header);
  }
  for (int chunk = 0; chunk < chunks.chunks(); ++chunk) {
    for (int array = 0; array < chunks.StateArrays(chunk); ++array) {
      pieces.array_checksums[layout.NumberOf(chunk, array)] =
          ps::ChecksumOf(std::string(layout.PlaceOf(chunk, array).bytes, '\0'));
    }
  }
  for (const bool changes : {false, true}) {
    std::vector<SavedPiece>& buckets = changes ? pieces.changes : pieces.buckets;
    for (int shard = 0; shard < pieces.shards && !buckets.empty(); ++shard) {
      const std::string_view content = TakePart(input);
      folder.Write(ps::BucketsFileOf(shard, changes), content);
      for (int chunk = chunks.buckets().begin; SavedPiece& piece : buckets) {
        if (chunk++ % pieces.shards != shard ||
            static_cast<size_t>(piece.offset) > content.size()) {
          continue;
        }
        piece.checksum = ps::ChecksumOf(content.substr(piece.offset, piece.bytes));
      }
    }
  }
}

// The parts are the index and the files of buckets. They get the right checksums, which would
// otherwise turn nearly every input away.
absl::Status CheckpointFiles(std::string_view input) {
  const ScratchFolder folder;
  std::string checksums;
  const auto add = [&](std::string_view name, std::string_view content) {
    folder.Write(name, content);
    checksums += ps::ChecksumLine(folder.path(), name).value();
  };
  const std::string_view json = TakePart(input);
  ASSIGN_OR_RETURN(ps::Index parsed, ps::ParseIndex(json, "index"));
  if (!parsed.pieces) {
    add(ps::kIndexFile, json);
    add(ps::kBucketsFile, input);
    for (const std::string_view name : ps::kArrayFiles) add(name, std::string(1024, '\0'));
  } else if (parsed.pieces->shards <= 4 && parsed.manifest.parameters.total_size() <= 1 << 12) {
    WritePieces(parsed, *parsed.pieces, input, folder);
    for (int array = 0; const uint64_t checksum : parsed.pieces->file_checksums) {
      checksums += ps::ChecksumLine(ps::kArrayFiles[array++], checksum);
    }
    add(ps::kIndexFile, ps::IndexJson(parsed));
  }
  folder.Write(ps::kChecksumFile, checksums);
  ASSIGN_OR_RETURN(const ps::Checkpoint checkpoint, ps::Checkpoint::Open(folder.path()));
  const ChunkLayout& layout = checkpoint.layout();
  for (int chunk = 0; chunk < layout.buckets().end; ++chunk) CHECK_OK(checkpoint.ReadState(chunk));
  if (layout.buckets().size() > 0) CheckExport(checkpoint, checkpoint.index().manifest, folder);
  // A resume sends both to the servers, which would drop what is out of range for ever.
  const ps::Index& index = checkpoint.index();
  CHECK_OK(Decode(
      Encode({.from = kCoordinator,
              .body = ShardSetup{.parameters = index.manifest.parameters, .start = index.commit}})
          .header,
      {}));
  return absl::OkStatus();
}

// Most edits of an index would otherwise fall into the config's defaults.
std::string WithShortConfig(std::string json, std::string_view yaml) {
  constexpr std::string_view kKey = R"("config": ")";
  const size_t begin = json.find(kKey) + kKey.size();
  return json.replace(begin, json.find('"', begin) - begin, absl::Base64Escape(yaml));
}

std::string IndexSeed() {
  return WithShortConfig(ps::IndexJson({ParseConfig(kLeastConfig, "seed").value(),
                                        {.parameters = SeedParameters(),
                                         .export_files = {{"a.txt", "a"}},
                                         .base_checksum = "0a",
                                         .base_name = "base",
                                         .weights_file = "adapter_model.safetensors"},
                                        {.position = {.step = 3}, .trust_ratios = {1, 2}},
                                        {7},
                                        ps::BestSoFar{2, 0.5, 1}}),
                         kLeastConfig);
}

ps::TableModel SeedTables() {
  ps::TableModel model{.index = {ParseConfig(kLeastConfig, "seed").value(),
                                 {.parameters = SeedParameters()},
                                 {.position = {.step = 3}}},
                       .flat = std::vector<float>(8),
                       .rows = {{{-5, {{1, 2}, 2}}, {70, {{3, 4}, 3}}}, {{1, {{5}}}}},
                       .candidates = {{{9, {1, 3}}}, {}}};
  model.index.manifest.parameters.SetTables(
      {{.name = "any.weight", .width = 2, .min_count = 2, .expire_after_steps = 2},
       {.name = "few.weight", .aliases = {"tied"}, .rows = 4, .width = 1, .init_std = 1}},
      /*buckets=*/2);
  return model;
}

std::string TableCheckpointSeed() {
  ps::TableModel model = SeedTables();
  const ChunkRange numbers = ChunkLayout(model.parameters()).buckets();
  std::string buckets;
  for (int chunk = numbers.begin; chunk < numbers.end; ++chunk) {
    const Payload state = model.State(chunk);
    model.index.bucket_ranges.push_back({std::ssize(buckets), std::ssize(state.bytes())});
    buckets += state.bytes();
  }
  return Parts({WithShortConfig(ps::IndexJson(model.index), kLeastConfig), buckets});
}

// The changes repeat all rows, which is allowed.
std::string PartsSeed(int shards) {
  ps::TableModel model = SeedTables();
  const ps::PartLayout layout(model.parameters(), shards);
  ps::PieceList pieces{shards, std::vector<uint64_t>(layout.arrays()), {0, 0, 0}, {0, 0, 0}};
  std::vector<std::string> files(shards);
  const ChunkRange numbers = layout.chunks().buckets();
  for (int chunk = numbers.begin; chunk < numbers.end; ++chunk) {
    const Payload state = model.State(chunk);
    pieces.buckets.push_back({std::ssize(files[chunk % shards]), std::ssize(state.bytes())});
    files[chunk % shards] += state.bytes();
  }
  pieces.base_step = model.index.commit.position.step;
  pieces.changes = pieces.buckets;
  model.index.pieces = pieces;
  const std::string json = WithShortConfig(ps::IndexJson(model.index), kLeastConfig);
  return shards == 1 ? Parts({json, files[0], files[0]})
                     : Parts({json, files[0], files[1], files[0], files[1]});
}

// The weights of a best model with the tables of SeedTables.
absl::Status BestWeights(std::string_view input) {
  static const auto* const manifest = new Manifest(SeedTables().index.manifest);
  const ScratchFolder folder;
  const std::string path = folder.Write("model.safetensors", input);
  ASSIGN_OR_RETURN(const ps::ModelReader reader,
                   ps::ModelReader::Open(FileDescriptor::Open(path, O_RDONLY).value(), path,
                                         manifest->parameters));
  std::vector<float> values(manifest->parameters.total_size());
  CHECK_OK(reader.Read(0, absl::MakeSpan(values)));
  CheckExport(reader, *manifest, folder);
  return absl::OkStatus();
}

std::string BestWeightsSeed() {
  const ps::ModelLayout layout(SeedTables().parameters(), {2, 4});
  std::string bytes = layout.header();
  bytes.resize(layout.file_bytes());
  return bytes;
}

absl::Status TermFile(std::string_view input) {
  const ScratchFolder folder;
  folder.Write(".term", input);
  const ps::DiskArchive archive({.locate = [&] { return folder.path(); }, .config_hash = 9});
  ASSIGN_OR_RETURN(const ps::Terms terms, archive.LoadTerms());
  return terms.job != 0 ? absl::OkStatus() : absl::DataLossError("not of this job");
}

absl::Status BestRecordFile(std::string_view input) {
  const std::optional<ps::BestRecord> record = ps::ParseBestRecord(input);
  if (!record) return absl::DataLossError("not a record");
  CHECK(std::isfinite(record->value()));
  return absl::OkStatus();
}

absl::Status SummaryFile(std::string_view input) {
  const std::optional<ps::FinishedRun> finished = ps::ParseSummary(input);
  if (!finished) return absl::DataLossError("not a summary");
  CHECK(finished->ending.step >= 0 && finished->best_step >= 0);
  CHECK(!ps::CauseName(finished->ending.cause).empty());
  return absl::OkStatus();
}

absl::Status TraceEvents(std::string_view input) {
  const ScratchFolder folder;
  folder.Write("trace/worker", input);
  return PublishTrace(folder.path(), {.first = 5, .count = 2});
}

absl::Status Safetensors(std::string_view input) {
  const ScratchFolder folder;
  // Seldom would an edit of the header and one of its length agree.
  const std::string_view header = TakePart(input);
  const uint64_t length = header.size();
  const std::string_view prefix(reinterpret_cast<const char*>(&length), sizeof(length));
  const absl::StatusOr<SafetensorsFile> file = SafetensorsFile::Open(folder.Write(
      "model.safetensors", absl::StrCat(header.starts_with('{') ? prefix : "", header, input)));
  RETURN_IF_ERROR(BlamesInput(file.status()));
  for (const auto& [name, tensor] : file->tensors()) {
    if (!tensor.IsFloat()) continue;
    size_t count = 1;
    for (const int64_t extent : tensor.shape) count *= extent;
    std::vector<float> values(count);
    tensor.ReadFloats(absl::MakeSpan(values));
  }
  return absl::OkStatus();
}

std::vector<std::string> SafetensorsSeeds() {
  return {SafetensorsHeader(SeedParameters()) + std::string(32, 'x'),
          Parts({R"({"a":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},)"
                 R"("b":{"dtype":"BF16","shape":[1,2],"data_offsets":[4,8]},)"
                 R"("c":{"dtype":"I64","shape":[],"data_offsets":[8,16]}})",
                 "0123456789abcdef"})};
}

// The text alone: no name is looked up.
absl::Status AddressText(std::string_view input) {
  const absl::StatusOr<Address> address = Address::Parse(input);
  RETURN_IF_ERROR(BlamesInput(address.status()));
  const absl::StatusOr<Address> again = Address::Parse(address->ToString());
  CHECK_OK(again);
  CHECK(again->host == address->host && again->port == address->port);
  return absl::OkStatus();
}

absl::Status KeyFile(std::string_view input) {
  return BlamesInput(JobKey::Parse(input, "key").status());
}

absl::Status ResolvedConfig(std::string_view input) {
  ASSIGN_OR_RETURN(const Config config, ps::UnpackResolvedConfig(input, Purpose::kTrain));
  const std::string packed = ps::PackResolvedConfig(config);
  CHECK_EQ(ps::PackResolvedConfig(ps::UnpackResolvedConfig(packed, Purpose::kTrain).value()),
           packed);
  return absl::OkStatus();
}

// The parts are the output of scontrol, and SLURM_JOB_CPUS_PER_NODE.
absl::Status SlurmNodes(std::string_view input) {
  for (const cli::NodeGroup& group : cli::ParseNodeGroups(TakePart(input))) {
    CHECK(0 <= group.gpus && group.gpus <= cli::kMaxGpusPerNode);
  }
  const absl::StatusOr<std::vector<int>> cores = cli::ParseCoresPerNode(input);
  RETURN_IF_ERROR(BlamesInput(cores.status()));
  CHECK(!cores->empty());
  for (const int count : *cores) CHECK_GE(count, 1);
  return absl::OkStatus();
}

// The parts are the list of groups, and the quota files of both versions for the group "job".
absl::Status ControlGroups(std::string_view input) {
  if (absl::StrContains(input, "..")) {
    return absl::InvalidArgumentError("leaves the scratch folder");
  }
  const ScratchFolder root;
  for (const char* name :
       {"proc/self/cgroup", "sys/fs/cgroup/job/cpu.max", "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us",
        "sys/fs/cgroup/cpu/job/cpu.cfs_period_us"}) {
    root.Write(name, TakePart(input));
  }
  const std::optional<int64_t> cores = CpuQuota(root.path());
  if (!cores) return absl::NotFoundError("no quota");
  CHECK_GE(*cores, 1);
  return absl::OkStatus();
}

}  // namespace

const std::vector<Parser>& Parsers() {
  static const auto* const parsers = new std::vector<Parser>{
      {"config", ConfigFile, ConfigSeeds()},
      {"script settings",
       ScriptSettings,
       {Parts({R"({"train": {"max_steps": 5}, "optimizer.lr": 0.001})", "optimizer.lr=0.1"})}},
      {"cluster", Cluster, {ClusterSeed()}},
      {"checkpoint",
       CheckpointFiles,
       {IndexSeed(), TableCheckpointSeed(), PartsSeed(1), PartsSeed(2)}},
      {"best weights", BestWeights, {BestWeightsSeed()}},
      {"term", TermFile, {"   7    3    2    9\n"}},
      {"best",
       BestRecordFile,
       {R"({"step": 2, "metric": "f1", "data": "0000000000000000", "eval": {"f1": 0.5}})",
        R"({"step": 2, "metric": "e", "best_is": "lower", "data": "a", "runs": ["b"], )"
        R"("evaluations_without_gain": 1, "eval": {"e": 1}})"}},
      {"summary",
       SummaryFile,
       {R"({"steps": 7, "skipped_steps": 1, "ended_by": "script", "best_step": 4})"}},
      {"predictions",
       Predictions,
       {R"({"id": [1], "labels": ["=a"], "scores": {"=a": 0.5, "b\"": null}})",
        R"({"words": ["a,"], "tags": ["O"]})"}},
      {"trace", TraceEvents, {"{\"ph\":\"M\"}\n{\"ph\":\"X\",\"args\":{\"step\":5}}\n{\"ph"}},
      {"safetensors", Safetensors, SafetensorsSeeds()},
      {"address", AddressText, {"node-1.example:7000", "[fe80::1%eth0]:0"}},
      {"key", KeyFile, {"\uFEFFshoal-key-1:" + std::string(64, 'a') + "\r\n"}},
      {"resolved",
       ResolvedConfig,
       {ps::PackResolvedConfig(ParseConfig(kLeastConfig, "seed").value())}},
      {"slurm",
       SlurmNodes,
       {Parts(
           {"JobId=7\n  Nodes=n[1-2] CPU_IDs=0-3 GRES=gpu:a100:2(IDX:0,3),nic:1\n", "16(x2),8"})}},
      {"cgroup",
       ControlGroups,
       {Parts({"0::/job\n3:cpu,cpuacct:/job\n", "150000 100000\n", "-1\n", "100000\n"})}},
  };
  return *parsers;
}

}  // namespace shoal::fuzz
