#include "ps/checkpoint/checkpoint_writer.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <random>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

uint64_t NewToken() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

// Keeps the newest `keep` checkpoints up to that of `step`. If all of those may share their rows
// with it, one damaged file would spoil them all, so the newest that does not is kept too.
void RemoveOlder(const std::string& run_dir, int64_t step, int64_t base_step, int64_t keep,
                 const FolderLocator& locate) {
  bool lacks_independent = keep > 1 && base_step != 0;
  for (int64_t kept = 0; const int64_t other : CheckpointSteps(run_dir)) {
    if (other > step) continue;
    const bool is_first_independent = other < base_step && std::exchange(lacks_independent, false);
    if (++kept <= keep || is_first_independent || !locate().ok()) continue;
    RetireFolder(CheckpointPath(run_dir, other));
  }
}

}  // namespace

CheckpointWriter::CheckpointWriter(Index index, FolderLocator locate, int shards,
                                   std::optional<RowBase> base)
    : index_(std::move(index)),
      locate_(std::move(locate)),
      layout_(index_.manifest.parameters, shards),
      base_(std::move(base)),
      pieces_{shards, std::vector<uint64_t>(layout_.arrays())},
      adopted_(shards) {
  if (const absl::Status status = MakeFolders(); !status.ok()) {
    outcome_ = CleanUp(status);
    token_ = 0;
    queue_.Close();
    return;
  }
  if (base_ && (base_->shards() != shards || !base_->LinkInto(run_dir_, staging_))) base_.reset();
  pieces_.base_step = base_step();
  if (base_) pieces_.buckets = base_->buckets();
  (base_ ? pieces_.changes : pieces_.buckets).resize(layout_.chunks().buckets().size());
  thread_ = std::jthread([this] {
    absl::Status status = CleanUp(WriteAndPublish());
    queue_.Close();
    queue_.Take();
    const MutexLock lock(mutex_);
    outcome_ = std::move(status);
  });
}

absl::Status CheckpointWriter::MakeFolders() {
  ASSIGN_OR_RETURN(run_dir_, locate_());
  token_ = NewToken();
  staging_ = absl::StrCat(CheckpointsFolder(run_dir_), "/.writing-", Hex(token_));
  RETURN_IF_ERROR(CreateDirectories(staging_));
  return CreateDirectories(PartsFolder(run_dir_, token_));
}

void CheckpointWriter::RemoveLeftovers() const {
  const std::string parent = CheckpointsFolder(run_dir_);
  for (const std::string& name : ListFolder(parent).value_or(std::vector<std::string>())) {
    if (!name.starts_with(".writing") || name.ends_with(Hex(token_)) || !locate_().ok()) continue;
    std::error_code ignored;
    std::filesystem::remove_all(absl::StrCat(parent, "/", name), ignored);
  }
}

std::vector<std::string> CheckpointWriter::FilesOf(int shard) const {
  std::vector<std::string> names;
  for (const int file : layout_.FilesOf(shard)) names.push_back(layout_.files()[file].name);
  if (!index_.manifest.parameters.tables().empty()) {
    names.push_back(BucketsFileOf(shard, base_.has_value()));
  }
  return names;
}

std::string CheckpointWriter::ServersPath(const std::string& name) const {
  return absl::StrCat(PartsFolder(run_dir_, token_), "/", name);
}

absl::Status CheckpointWriter::CleanUp(absl::Status status) const {
  std::error_code ignored;
  if (token_ != 0) std::filesystem::remove_all(PartsFolder(run_dir_, token_), ignored);
  if (status.ok() || run_dir_.empty()) return status;
  if (!staging_.empty()) std::filesystem::remove_all(staging_, ignored);
  ASSIGN_OR_RETURN(const std::string place_now, locate_());
  // A checkpoint that is cancelled is taken again, and then goes to the folder's new place.
  return place_now == run_dir_ ? status : absl::CancelledError("the run's folder has moved");
}

void CheckpointWriter::End(bool whole) {
  if (ended_.exchange(true)) return;
  whole_ = whole;
  queue_.Close();
  if (!whole) queue_.Take();
}

std::optional<absl::Status> CheckpointWriter::outcome() {
  const MutexLock lock(mutex_);
  return outcome_;
}

std::optional<RowBase> CheckpointWriter::PublishedBase() {
  const MutexLock lock(mutex_);
  return published_base_;
}

absl::Status CheckpointWriter::Adopt(int shard, const PartReceipt& receipt) {
  const ParameterList& parameters = index_.manifest.parameters;
  std::map<std::string, int64_t> sizes;
  for (const int file : layout_.FilesOf(shard)) {
    const auto& [name, value_bytes] = layout_.files()[file];
    sizes[name] = value_bytes +
                  (layout_.has_safetensors() ? std::ssize(ArrayFileHeader(parameters, file)) : 0);
  }
  if (!parameters.tables().empty()) {
    const auto buckets = std::min<size_t>(
        receipt.pieces.size(), layout_.chunks().buckets().CountOf(shard, layout_.shards()));
    uint64_t bytes = 0;
    for (const SavedPiece& piece : absl::MakeConstSpan(receipt.pieces).last(buckets)) {
      bytes += piece.bytes;
    }
    sizes[BucketsFileOf(shard, base_.has_value())] = static_cast<int64_t>(bytes);
  }
  for (const auto& [name, bytes] : sizes) {
    const std::string path = ServersPath(name);
    // The server may have written into a mirror of the folder rather than into the folder itself.
    if (std::error_code error; std::cmp_not_equal(std::filesystem::file_size(path, error), bytes)) {
      return absl::UnavailableError(path + " is not there as it was written");
    }
  }
  RETURN_IF_ERROR(Note(shard, receipt));
  const MutexLock lock(mutex_);
  adopted_[shard] = true;
  return absl::OkStatus();
}

absl::Status CheckpointWriter::Note(int shard, const PartReceipt& receipt) {
  const ChunkLayout& chunks = layout_.chunks();
  const int shards = layout_.shards();
  const int pieces = ChunkRange{0, chunks.buckets().end}.CountOf(shard, shards) +
                     (ChunkLayout::kTrainedArrays - 1) * chunks.trained().CountOf(shard, shards);
  if (std::ssize(receipt.pieces) != pieces ||
      receipt.file_checksums.size() != (layout_.has_safetensors() ? kArrayFiles.size() : 0)) {
    return absl::InternalError("a server's list of what it wrote does not fit its part");
  }
  const MutexLock lock(mutex_);
  auto piece = receipt.pieces.begin();
  for (int chunk = shard; chunk < chunks.buckets().end; chunk += shards) {
    if (!chunks.Contains(chunk)) {
      (base_ ? pieces_.changes : pieces_.buckets)[chunk - chunks.buckets().begin] = *piece++;
      continue;
    }
    for (int array = 0; array < chunks.StateArrays(chunk); ++array) {
      pieces_.array_checksums[layout_.NumberOf(chunk, array)] = piece++->checksum;
    }
  }
  pieces_.file_checksums = receipt.file_checksums;
  return absl::OkStatus();
}

absl::StatusOr<PartFiles> CheckpointWriter::CreatePart(int shard) const {
  // What a server has left of the part may take up the room for it.
  for (const std::string& name : FilesOf(shard)) unlink(ServersPath(name).c_str());
  return PartFiles::Create(staging_, {index_.manifest.parameters, index_.table_optimizer(), shard,
                                      layout_.shards(), base_.has_value()});
}

absl::Status CheckpointWriter::GatherParts() {
  std::map<int, PartFiles> parts;
  const auto part_of = [&](int shard) -> absl::StatusOr<PartFiles*> {
    if (!parts.contains(shard)) {
      ASSIGN_OR_RETURN(PartFiles files, CreatePart(shard));
      parts.emplace(shard, std::move(files));
    }
    return &parts.at(shard);
  };
  while (queue_.AwaitChunks()) {
    std::map<int, std::vector<ChunkState>> by_shard;
    for (ChunkState& state : queue_.Take()) {
      by_shard[ChunkLayout::ShardOf(state.chunk, layout_.shards())].push_back(std::move(state));
    }
    for (auto& [shard, states] : by_shard) {
      std::ranges::sort(states, {}, &ChunkState::chunk);
      ASSIGN_OR_RETURN(PartFiles* const files, part_of(shard));
      RETURN_IF_ERROR(files->Write(states));
    }
  }
  if (!whole_) return absl::CancelledError("abandoned");
  for (int shard = 0; shard < layout_.shards(); ++shard) {
    if (IsAdopted(shard)) {
      for (const std::string& name : FilesOf(shard)) {
        RETURN_IF_ERROR(Rename(ServersPath(name), absl::StrCat(staging_, "/", name)));
      }
      continue;
    }
    ASSIGN_OR_RETURN(PartFiles* const files, part_of(shard));
    ASSIGN_OR_RETURN(const PartReceipt receipt, files->Finish());
    RETURN_IF_ERROR(Note(shard, receipt));
  }
  return absl::OkStatus();
}

bool CheckpointWriter::IsAdopted(int shard) {
  const MutexLock lock(mutex_);
  return adopted_[shard];
}

absl::Status CheckpointWriter::WriteAndPublish() {
  RemoveLeftovers();
  RETURN_IF_ERROR(GatherParts());
  RETURN_IF_ERROR(WriteIndex());
  return Publish();
}

absl::Status CheckpointWriter::WriteIndex() {
  {
    const MutexLock lock(mutex_);
    index_.pieces = pieces_;
  }
  PieceList& pieces = *index_.pieces;
  std::string lines;
  for (int array = 0; const uint64_t checksum : pieces.file_checksums) {
    lines += ChecksumLine(kArrayFiles[array], checksum);
    pieces.header_checksums.push_back(
        ChecksumOf(ArrayFileHeader(index_.manifest.parameters, array++)));
  }
  const std::string json = IndexJson(index_);
  RETURN_IF_ERROR(WriteFileAtomically(absl::StrCat(staging_, "/", kIndexFile), json));
  return WriteFileAtomically(absl::StrCat(staging_, "/", kChecksumFile),
                             ChecksumLine(kIndexFile, ChecksumOf(json)) + lines);
}

absl::Status CheckpointWriter::Publish() {
  ASSIGN_OR_RETURN(const std::string run_dir, locate_());
  const int64_t step = index_.commit.position.step;
  // A resume does not write the lines of earlier steps again, so they must be as safe as this is.
  SyncPath(run_dir + "/metrics.jsonl").IgnoreError();
  SyncPath(run_dir + "/evaluations.jsonl").IgnoreError();
  // The syncs may have taken long enough for another job to get the folder.
  RETURN_IF_ERROR(locate_().status());
  RETURN_IF_ERROR(PublishFolder(staging_, CheckpointPath(run_dir, step)));
  if (!index_.manifest.parameters.tables().empty()) {
    RowBase base(run_dir, step, *index_.pieces);
    const MutexLock lock(mutex_);
    published_base_ = std::move(base);
  }
  RemoveOlder(run_dir, step, base_step(), index_.config.checkpoint.keep, locate_);
  return absl::OkStatus();
}

}  // namespace shoal::ps
