#include "ps/checkpoint/part_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/process/parallel_for.h"
#include "common/base/status_macros.h"
#include "common/protocol/limits.h"
#include "common/tables/row_forms.h"

namespace shoal::ps {
namespace {

// A block of this size is still in the processor's cache when its second checksum is taken.
constexpr size_t kSummedBlockBytes = 16 << 10;
constexpr int64_t kRereadBytes = 1 << 20;
constexpr size_t kLeastBytesForThreads = 1 << 20;

absl::StatusOr<DirectFile> CreateFile(const std::string& folder, std::string_view name) {
  const std::string path = absl::StrCat(folder, "/", name);
  unlink(path.c_str());
  ASSIGN_OR_RETURN(FileDescriptor file, FileDescriptor::Open(path, O_RDWR | O_CREAT | O_EXCL));
  return DirectFile(std::move(file));
}

}  // namespace

absl::StatusOr<SavedPiece> PartFiles::Output::Write(int64_t at, std::string_view bytes) {
  const int64_t offset = header_bytes + at;
  const bool is_next = checksum && offset == summed_bytes;
  Checksum of_piece;
  for (size_t done = 0; done < bytes.size(); done += kSummedBlockBytes) {
    const std::string_view block = bytes.substr(done, kSummedBlockBytes);
    of_piece.Add(block);
    if (is_next) checksum->Add(block);
  }
  if (is_next) summed_bytes += std::ssize(bytes);
  RETURN_IF_ERROR(file.WriteAt(offset, bytes));
  return SavedPiece{at, std::ssize(bytes), of_piece.value()};
}

// What was written out of order has to be read again.
absl::StatusOr<uint64_t> PartFiles::Output::FinishChecksum() {
  ASSIGN_OR_RETURN(const int64_t size, file.descriptor().Size());
  const std::shared_ptr<char[]> buffer = AllocatePages(std::min(kRereadBytes, size - summed_bytes));
  while (summed_bytes < size) {
    const absl::Span<char> block(buffer.get(), std::min(kRereadBytes, size - summed_bytes));
    RETURN_IF_ERROR(file.ReadAt(summed_bytes, block));
    checksum->Add({block.data(), block.size()});
    summed_bytes += std::ssize(block);
  }
  return checksum->value();
}

PartFiles::PartFiles(PartSpec part)
    : part_(std::move(part)), layout_(part_.parameters, part_.shards) {
  for (int chunk = part_.shard; chunk < layout_.chunks().buckets().end; chunk += part_.shards) {
    pieces_[chunk] = {};
    ++missing_;
  }
}

absl::StatusOr<PartFiles> PartFiles::Create(const std::string& folder, PartSpec part) {
  PartFiles files(std::move(part));
  const PartSpec& spec = files.part_;
  for (const int number : files.layout_.FilesOf(spec.shard)) {
    ASSIGN_OR_RETURN(DirectFile file, CreateFile(folder, files.layout_.files()[number].name));
    Output& output = files.array_files_.emplace(number, Output{std::move(file)}).first->second;
    if (!files.layout_.has_safetensors()) continue;
    output.checksum.emplace();
    ASSIGN_OR_RETURN(const SavedPiece header,
                     output.Write(0, ArrayFileHeader(spec.parameters, number)));
    output.header_bytes = header.bytes;
  }
  if (!spec.parameters.tables().empty()) {
    ASSIGN_OR_RETURN(DirectFile file,
                     CreateFile(folder, BucketsFileOf(spec.shard, spec.changes_only)));
    files.buckets_file_.emplace(Output{std::move(file)});
  }
  return files;
}

absl::Status PartFiles::Write(absl::Span<const ChunkState> states) {
  const ChunkLayout& chunks = layout_.chunks();
  size_t array_bytes = 0;
  for (const ChunkState& state : states) {
    const auto entry = pieces_.find(state.chunk);
    const bool is_bucket = !chunks.Contains(state.chunk);
    if (entry == pieces_.end() || !entry->second.empty() ||
        !(is_bucket || chunks.FitsState(state.chunk, state.values.size()))) {
      return absl::InternalError(absl::StrCat("chunk ", state.chunk, " does not fit its part"));
    }
    --missing_;
    entry->second.resize(is_bucket ? 1 : chunks.StateArrays(state.chunk));
    if (is_bucket) {
      RETURN_IF_ERROR(WriteBucket(state));
    } else {
      array_bytes += state.values.size();
    }
  }

  // Each file has a thread, so the disk has work while checksums are being taken.
  const std::vector<int> files = layout_.FilesOf(part_.shard);
  const auto count = static_cast<int>(files.size());
  std::array<absl::Status, ChunkLayout::kTrainedArrays> outcomes;
  ParallelFor(count, array_bytes < kLeastBytesForThreads ? 1 : count, [&](int index) {
    for (const ChunkState& state : states) {
      if (!chunks.Contains(state.chunk)) continue;
      for (int array = 0; array < chunks.StateArrays(state.chunk); ++array) {
        if (outcomes[index].ok() && layout_.PlaceOf(state.chunk, array).file == files[index]) {
          outcomes[index] = WriteArray(state, array);
        }
      }
    }
  });
  for (const absl::Status& outcome : outcomes) RETURN_IF_ERROR(outcome);
  return absl::OkStatus();
}

absl::Status PartFiles::WriteArray(const ChunkState& state, int array) {
  const auto [file, offset, bytes] = layout_.PlaceOf(state.chunk, array);
  ASSIGN_OR_RETURN(
      pieces_.at(state.chunk)[array],
      array_files_.at(file).Write(offset, state.values.bytes().substr(array * bytes, bytes)));
  return absl::OkStatus();
}

absl::Status PartFiles::WriteBucket(const ChunkState& state) {
  const std::vector<TableSpec>& tables = part_.parameters.tables();
  const ChunkRange buckets = layout_.chunks().buckets();
  const int bucket = state.chunk - buckets.begin;
  if (std::cmp_greater(state.values.size(), kMaxRowsBytes)) {
    return absl::OutOfRangeError(absl::StrCat("bucket ", bucket, " has more than 1 GiB"));
  }
  if (!ParseBucket(state.values, StateForm(tables, part_.table_optimizer), tables, bucket,
                   buckets.size())) {
    return absl::InternalError(
        absl::StrCat("what a server gave as bucket ", bucket, " is not that bucket's rows"));
  }
  ASSIGN_OR_RETURN(pieces_.at(state.chunk).front(),
                   buckets_file_->Write(bucket_bytes_, state.values.bytes()));
  bucket_bytes_ += std::ssize(state.values.bytes());
  return absl::OkStatus();
}

absl::StatusOr<PartReceipt> PartFiles::Finish() {
  PartReceipt receipt;
  for (const auto& [chunk, pieces] : pieces_) {
    if (pieces.empty()) {
      const int bucket = chunk - layout_.chunks().buckets().begin;
      return absl::InternalError(bucket < 0 ? absl::StrCat("chunk ", chunk, " has not come")
                                            : absl::StrCat("bucket ", bucket, " has not come"));
    }
    receipt.pieces.insert(receipt.pieces.end(), pieces.begin(), pieces.end());
  }
  for (auto& [number, output] : array_files_) {
    RETURN_IF_ERROR(output.file.descriptor().Sync());
    if (!output.checksum) continue;
    ASSIGN_OR_RETURN(receipt.file_checksums.emplace_back(), output.FinishChecksum());
  }
  if (buckets_file_) RETURN_IF_ERROR(buckets_file_->file.descriptor().Sync());
  return receipt;
}

}  // namespace shoal::ps
