#include "ps/checkpoint/checkpoint.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"
#include "common/tables/row_forms.h"

namespace shoal::ps {

ParameterList TensorsOfArray(const ParameterList& parameters, int array) {
  return array == 0 ? parameters : parameters.Trained();
}

std::string CheckpointsFolder(const std::string& run_dir) { return run_dir + "/checkpoints"; }

std::string CheckpointPath(const std::string& run_dir, int64_t step) {
  return absl::StrCat(CheckpointsFolder(run_dir), "/step-", step);
}

std::vector<int64_t> CheckpointSteps(const std::string& run_dir) {
  return ListSteps(CheckpointsFolder(run_dir)).value_or(std::vector<int64_t>());
}

absl::StatusOr<Index> ReadIndex(const std::string& folder) {
  ASSIGN_OR_RETURN(const std::vector<FileDescriptor> files, OpenNeeded(folder, {kIndexFile}));
  ASSIGN_OR_RETURN(const ChecksumList checksums, ChecksumList::Read(folder));
  RETURN_IF_ERROR(checksums.CheckFile(kIndexFile, files.front()));
  ASSIGN_OR_RETURN(const std::string json, ReadAll(files.front()));
  return ParseIndex(json, absl::StrCat(folder, "/", kIndexFile));
}

absl::StatusOr<Checkpoint> Checkpoint::Open(const std::string& folder,
                                            const std::stop_token& stop) {
  Checkpoint checkpoint;
  // The index comes first, because a newer format may have other files.
  ASSIGN_OR_RETURN(checkpoint.index_, ReadIndex(folder));
  const Index& index = checkpoint.index_;
  const ParameterList& parameters = index.manifest.parameters;
  std::vector<std::string_view> names(kArrayFiles.begin(), kArrayFiles.end());
  if (!parameters.tables().empty()) names.push_back(kBucketsFile);
  ASSIGN_OR_RETURN(std::vector<FileDescriptor> files, OpenNeeded(folder, names));
  ASSIGN_OR_RETURN(const ChecksumList checksums, ChecksumList::Read(folder));
  checkpoint.layout_ = ChunkLayout(parameters);
  for (int array = 0; const std::string_view name : kArrayFiles) {
    FileDescriptor file = std::move(files[array]);
    RETURN_IF_ERROR(checksums.CheckFile(name, file, stop));
    const int64_t data_bytes =
        TensorsOfArray(parameters, array++).total_size() * int64_t{sizeof(float)};
    ASSIGN_OR_RETURN(const int64_t size, file.Size());
    const int64_t data_offset = size - data_bytes;
    if (data_offset <= 0) {
      return absl::DataLossError(absl::StrCat(folder, "/", name, ": is too short"));
    }
    checkpoint.arrays_.push_back({std::move(file), data_offset});
  }
  if (parameters.tables().empty()) return checkpoint;
  BucketFile& buckets =
      checkpoint.buckets_.emplace(BulkFile(std::move(files.back())), parameters,
                                  StateForm(parameters.tables(), index.table_optimizer()));
  Checksum checksum;
  const auto visit = [&](const RowBlock& state) {
    checksum.Add(state.payload().bytes());
    return HasPossibleRecords(state, parameters.tables(), index.commit.position.step);
  };
  RETURN_IF_ERROR(
      buckets.Scan(index.bucket_ranges, absl::StrCat(folder, "/", kBucketsFile), visit, stop));
  RETURN_IF_ERROR(checksums.CheckLine(kBucketsFile, checksum.Line(kBucketsFile)));
  return checkpoint;
}

absl::Status Checkpoint::ArrayFile::Read(int64_t offset, absl::Span<float> values) const {
  return file.ReadAt(data_offset + offset * int64_t{sizeof(float)},
                     {reinterpret_cast<char*>(values.data()), values.size() * sizeof(float)});
}

absl::Status Checkpoint::Read(int chunk, int array, absl::Span<float> values) const {
  return arrays_[array].Read(layout_.StateOffset(chunk, array), values);
}

absl::Status Checkpoint::ReadWeights(int64_t offset, absl::Span<float> values) const {
  return arrays_.front().Read(offset, values);
}

}  // namespace shoal::ps
