#include "ps/checkpoint/checkpoint.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"
#include "common/protocol/limits.h"
#include "common/tables/row_forms.h"
#include "ps/table/bucket_changes.h"

namespace shoal::ps {

std::string CheckpointsFolder(const std::string& run_dir) { return run_dir + "/checkpoints"; }

std::string CheckpointPath(const std::string& run_dir, int64_t step) {
  return absl::StrCat(CheckpointsFolder(run_dir), "/step-", step);
}

std::string PartsFolder(const std::string& run_dir, uint64_t token) {
  return absl::StrCat(CheckpointsFolder(run_dir), "/.writing-parts-", Hex(token));
}

std::vector<int64_t> CheckpointSteps(const std::string& run_dir) {
  return ListSteps(CheckpointsFolder(run_dir)).value_or(std::vector<int64_t>());
}

absl::StatusOr<Index> ReadIndex(const std::string& folder) {
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, Checkpoint::OpenIndex(folder));
  return checkpoint.index();
}

absl::StatusOr<Checkpoint> Checkpoint::OpenIndex(const std::string& folder) {
  ASSIGN_OR_RETURN(const std::vector<FileDescriptor> files, OpenNeeded(folder, {kIndexFile}));
  Checkpoint checkpoint;
  checkpoint.folder_ = folder;
  ASSIGN_OR_RETURN(checkpoint.checksums_, ChecksumList::Read(folder));
  RETURN_IF_ERROR(checkpoint.checksums_.CheckFile(kIndexFile, files.front()));
  ASSIGN_OR_RETURN(const std::string json, ReadAll(files.front()));
  ASSIGN_OR_RETURN(checkpoint.index_, ParseIndex(json, absl::StrCat(folder, "/", kIndexFile)));
  const std::optional<PieceList>& pieces = checkpoint.index_.pieces;
  checkpoint.parts_ =
      PartLayout(checkpoint.index_.manifest.parameters, pieces ? pieces->shards : 1);
  if (pieces) checkpoint.fingerprint_ = ChecksumOf(json) | 1;
  return checkpoint;
}

absl::StatusOr<Checkpoint> Checkpoint::Open(const std::string& folder,
                                            const std::stop_token& stop) {
  ASSIGN_OR_RETURN(Checkpoint checkpoint, OpenIndex(folder));
  RETURN_IF_ERROR(checkpoint.CheckOutline());
  const bool has_pieces = checkpoint.index_.pieces.has_value();
  if (!has_pieces) {
    for (const auto& [name, input] : checkpoint.files_) {
      RETURN_IF_ERROR(checkpoint.checksums_.CheckFile(name, input.file.descriptor(), stop));
    }
  }
  const ChunkRange buckets = checkpoint.layout().buckets();
  for (int chunk = has_pieces ? 0 : buckets.begin; chunk < buckets.end; ++chunk) {
    if (stop.stop_requested()) return absl::CancelledError("the check was given up");
    RETURN_IF_ERROR(checkpoint.ReadState(chunk).status());
  }
  return checkpoint;
}

absl::Status Checkpoint::Damage(std::string_view file, std::string_view what) const {
  return absl::DataLossError(absl::StrCat(folder_, "/", file, ": ", what));
}

absl::StatusOr<Checkpoint::Input*> Checkpoint::File(const std::string& name) const {
  if (const auto found = files_.find(name); found != files_.end()) return &found->second;
  ASSIGN_OR_RETURN(std::vector<FileDescriptor> opened, OpenNeeded(folder_, {name}));
  ASSIGN_OR_RETURN(const int64_t bytes, opened.front().Size());
  return &files_.emplace(name, Input{DirectFile(std::move(opened.front())), bytes}).first->second;
}

absl::Status Checkpoint::ReadPiece(const std::string& name, const SavedPiece& piece,
                                   char* destination) const {
  ASSIGN_OR_RETURN(Input* const input, File(name));
  if (piece.offset < 0 || piece.bytes > input->bytes - piece.offset) {
    return Damage(name, "is too short");
  }
  RETURN_IF_ERROR(input->file.ReadAt(piece.offset, absl::MakeSpan(destination, piece.bytes)));
  if (index_.pieces && ChecksumOf(std::string_view(destination, piece.bytes)) != piece.checksum) {
    return Damage(name, "its checksum does not match");
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Checkpoint::HeaderBytes(int file) const {
  constexpr int64_t kMostHeaderBytes = 100'000'000;  // This is the limit of safetensors.
  const auto& [name, value_bytes] = parts_.files()[file];
  ASSIGN_OR_RETURN(const Input* const input, File(name));
  const int64_t bytes = input->bytes - value_bytes;
  if (bytes < (parts_.has_safetensors() ? 1 : 0)) return Damage(name, "is too short");
  if (bytes > (parts_.has_safetensors() ? kMostHeaderBytes : 0)) return Damage(name, "is too long");
  return bytes;
}

absl::Status Checkpoint::CheckOutline() const {
  const std::optional<PieceList>& pieces = index_.pieces;
  for (int file = 0; file < std::ssize(parts_.files()); ++file) {
    ASSIGN_OR_RETURN(const int64_t header_bytes, HeaderBytes(file));
    if (!pieces || !parts_.has_safetensors()) continue;
    const std::string& name = parts_.files()[file].name;
    std::string header(header_bytes, '\0');
    RETURN_IF_ERROR(
        ReadPiece(name, {0, header_bytes, pieces->header_checksums[file]}, header.data()));
    RETURN_IF_ERROR(checksums_.CheckLine(name, ChecksumLine(name, pieces->file_checksums[file])));
  }
  if (layout().buckets().size() == 0) return absl::OkStatus();
  if (std::ssize(BucketPieces(/*changes=*/false)) != layout().buckets().size()) {
    return Damage(kBucketsFile, "its index does not place every bucket");
  }
  for (int shard = 0; shard < parts_.shards(); ++shard) {
    RETURN_IF_ERROR(CheckBucketsFillFile(shard, /*changes=*/false));
    if (base_step() != 0) RETURN_IF_ERROR(CheckBucketsFillFile(shard, /*changes=*/true));
  }
  return absl::OkStatus();
}

const std::vector<SavedPiece>& Checkpoint::BucketPieces(bool changes) const {
  if (!index_.pieces) return index_.bucket_ranges;
  return changes ? index_.pieces->changes : index_.pieces->buckets;
}

std::string Checkpoint::BucketsFileName(int shard, bool changes) const {
  return index_.pieces ? BucketsFileOf(shard, changes) : std::string(kBucketsFile);
}

absl::Status Checkpoint::CheckBucketsFillFile(int shard, bool changes) const {
  const ChunkRange buckets = layout().buckets();
  const int shards = parts_.shards();
  std::vector<SavedPiece> pieces;
  for (int chunk = buckets.FirstOf(shard, shards); chunk < buckets.end; chunk += shards) {
    pieces.push_back(BucketPieces(changes)[chunk - buckets.begin]);
  }
  std::ranges::sort(pieces, {}, &SavedPiece::offset);
  const std::string name = BucketsFileName(shard, changes);
  ASSIGN_OR_RETURN(const Input* const input, File(name));
  int64_t end = 0;
  for (const SavedPiece& piece : pieces) {
    if (piece.offset != end || piece.bytes <= 0 || piece.bytes > kMaxRowsBytes) {
      return Damage(name, "its index misplaces a bucket");
    }
    end += piece.bytes;
  }
  if (end == input->bytes) return absl::OkStatus();
  return Damage(name, end > input->bytes ? "is too short" : "is too long");
}

absl::StatusOr<RowBlock> Checkpoint::ReadBucket(int bucket, bool changes, int64_t step) const {
  const ChunkRange buckets = layout().buckets();
  const std::string name =
      BucketsFileName(ChunkLayout::ShardOf(buckets.begin + bucket, parts_.shards()), changes);
  const SavedPiece& piece = BucketPieces(changes)[bucket];
  if (piece.offset < 0 || piece.offset % sizeof(int64_t) != 0 || piece.bytes <= 0 ||
      piece.bytes > kMaxRowsBytes) {
    return Damage(name, "its index misplaces a bucket");
  }
  // The bucket lies within its pages as it does in the file, so they are read in place.
  const int64_t lead = piece.offset % kDirectPageBytes;
  const std::shared_ptr<char[]> pages = AllocatePages(lead + piece.bytes);
  RETURN_IF_ERROR(ReadPiece(name, piece, pages.get() + lead));
  const std::vector<TableSpec>& tables = index_.manifest.parameters.tables();
  std::optional<RowBlock> block =
      ParseBucket(Payload(pages, absl::MakeConstSpan(pages.get() + lead, piece.bytes)),
                  StateForm(tables, index_.table_optimizer()), tables, bucket, buckets.size());
  if (!block || !HasPossibleRecords(*block, tables, step)) {
    return Damage(name, absl::StrCat("bucket ", bucket, " is not sound"));
  }
  return *std::move(block);
}

absl::StatusOr<Payload> Checkpoint::ReadState(int chunk) const {
  if (const ChunkRange buckets = layout().buckets(); buckets.Contains(chunk)) {
    const int bucket = chunk - buckets.begin;
    const int64_t step = index_.commit.position.step;
    ASSIGN_OR_RETURN(const RowBlock rows,
                     ReadBucket(bucket, /*changes=*/false, base_step() != 0 ? base_step() : step));
    if (base_step() == 0) return rows.payload();
    ASSIGN_OR_RETURN(const RowBlock changes, ReadBucket(bucket, /*changes=*/true, step));
    return WithChanges(rows, changes, index_.manifest.parameters.tables(), step);
  }
  if (!layout().Contains(chunk)) return absl::InternalError("the checkpoint has no such chunk");
  const int64_t state_bytes = layout().StateArrays(chunk) * parts_.PlaceOf(chunk, 0).bytes;
  const std::shared_ptr<char[]> state = AllocatePages(state_bytes);
  for (int array = 0; array < layout().StateArrays(chunk); ++array) {
    const auto [file, offset, bytes] = parts_.PlaceOf(chunk, array);
    ASSIGN_OR_RETURN(const int64_t header_bytes, HeaderBytes(file));
    const uint64_t checksum =
        index_.pieces ? index_.pieces->array_checksums[parts_.NumberOf(chunk, array)] : 0;
    RETURN_IF_ERROR(ReadPiece(parts_.files()[file].name, {header_bytes + offset, bytes, checksum},
                              state.get() + array * bytes));
  }
  return Payload(state, absl::MakeConstSpan(state.get(), state_bytes));
}

absl::Status Checkpoint::ReadWeights(int64_t offset, absl::Span<float> values) const {
  if (chunk_by_offset_.empty()) {
    for (int chunk = 0; chunk < layout().chunks(); ++chunk) {
      chunk_by_offset_[layout().Offset(chunk)] = chunk;
    }
  }
  while (!values.empty()) {
    const auto [begin, chunk] = *std::prev(chunk_by_offset_.upper_bound(offset));
    const absl::Span<float> range = values.subspan(0, begin + layout().Size(chunk) - offset);
    const PartLayout::Place& place = parts_.PlaceOf(chunk, 0);
    ASSIGN_OR_RETURN(const int64_t header_bytes, HeaderBytes(place.file));
    ASSIGN_OR_RETURN(Input* const input, File(parts_.files()[place.file].name));
    RETURN_IF_ERROR(
        input->file.ReadAt(header_bytes + place.offset + (offset - begin) * int64_t{sizeof(float)},
                           {reinterpret_cast<char*>(range.data()), range.size() * sizeof(float)}));
    values.remove_prefix(range.size());
    offset += std::ssize(range);
  }
  return absl::OkStatus();
}

}  // namespace shoal::ps
