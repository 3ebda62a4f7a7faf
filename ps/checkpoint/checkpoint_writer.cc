#include "ps/checkpoint/checkpoint_writer.h"

#include <filesystem>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"
#include "common/tables/row_forms.h"
#include "common/tensors/safetensors_writer.h"

namespace shoal::ps {

CheckpointWriter::CheckpointWriter(Index index, FolderLocator locate)
    : index_(std::move(index)), locate_(std::move(locate)) {
  thread_ = std::jthread([this] {
    absl::Status status = WriteAndPublish();
    const MutexLock lock(mutex_);
    queue_.clear();
    outcome_ = std::move(status);
  });
}

void CheckpointWriter::Add(int chunk, Payload state) {
  const MutexLock lock(mutex_);
  if (outcome_) return;
  queued_bytes_ += static_cast<int64_t>(state.size());
  queue_.emplace_back(chunk, std::move(state));
  changed_.notify_all();
}

void CheckpointWriter::End(bool whole) {
  const MutexLock lock(mutex_);
  if (!whole_) whole_ = whole;
  changed_.notify_all();
}

int64_t CheckpointWriter::queued_bytes() {
  const MutexLock lock(mutex_);
  return queued_bytes_;
}

std::optional<absl::Status> CheckpointWriter::outcome() {
  const MutexLock lock(mutex_);
  return outcome_;
}

std::optional<std::pair<int, Payload>> CheckpointWriter::Next() {
  const MutexLock lock(mutex_);
  while (!whole_.has_value() && queue_.empty()) changed_.wait(mutex_);
  if (queue_.empty() || whole_ == false) return std::nullopt;
  std::pair<int, Payload> next = std::move(queue_.front());
  queue_.pop_front();
  queued_bytes_ -= static_cast<int64_t>(next.second.size());
  return next;
}

absl::Status CheckpointWriter::WriteAndPublish() {
  ASSIGN_OR_RETURN(const std::string run_dir, locate_());
  const absl::StatusOr<std::string> folder = MakeStagingFolder(CheckpointsFolder(run_dir));
  absl::Status status = folder.ok() ? Write(*folder) : folder.status();
  if (status.ok()) status = Publish(*folder);
  if (status.ok()) return status;
  if (std::error_code ignored; folder.ok()) std::filesystem::remove_all(*folder, ignored);
  ASSIGN_OR_RETURN(const std::string place_now, locate_());
  // A checkpoint that is cancelled is taken again, and then goes to the folder's new place.
  return place_now == run_dir ? status : absl::CancelledError("the run's folder has moved");
}

absl::Status CheckpointWriter::Write(const std::string& folder) {
  const ParameterList& parameters = index_.manifest.parameters;
  std::vector<AtomicFile> files;
  std::vector<int64_t> data_offsets;
  for (int array = 0; const std::string_view name : kArrayFiles) {
    const std::string header = SafetensorsHeader(TensorsOfArray(parameters, array++));
    data_offsets.push_back(std::ssize(header));
    ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(absl::StrCat(folder, "/", name)));
    RETURN_IF_ERROR(files.emplace_back(std::move(file)).Append(header));
  }
  std::optional<BucketFile> buckets;
  Checksum buckets_checksum;
  if (!parameters.tables().empty()) {
    ASSIGN_OR_RETURN(BulkFile file, BulkFile::Create(absl::StrCat(folder, "/", kBucketsFile)));
    buckets.emplace(std::move(file), parameters,
                    StateForm(parameters.tables(), index_.table_optimizer()));
  }
  const ChunkLayout layout(parameters);
  while (const auto next = Next()) {
    const auto& [chunk, state] = *next;
    if (layout.buckets().Contains(chunk)) {
      RETURN_IF_ERROR(buckets->Append(chunk - layout.buckets().begin, state));
      buckets_checksum.Add(state.bytes());
      continue;
    }
    const size_t size = layout.Size(chunk) * sizeof(float);
    for (int array = 0; array < layout.StateArrays(chunk); ++array) {
      RETURN_IF_ERROR(files[array].WriteAt(
          data_offsets[array] + layout.StateOffset(chunk, array) * int64_t{sizeof(float)},
          state.bytes().substr(array * size, size)));
    }
  }
  if (const MutexLock lock(mutex_); !*whole_) return absl::CancelledError("abandoned");

  Index index = index_;
  if (buckets) {
    RETURN_IF_ERROR(buckets->CheckWhole());
    RETURN_IF_ERROR(buckets->file().Publish());
    index.bucket_ranges = buckets->ranges();
  }
  RETURN_IF_ERROR(WriteFileAtomically(absl::StrCat(folder, "/", kIndexFile), IndexJson(index)));
  for (AtomicFile& file : files) RETURN_IF_ERROR(file.Publish());
  return WriteChecksums(folder, {{kBucketsFile, buckets_checksum.Line(kBucketsFile)}});
}

absl::Status CheckpointWriter::Publish(const std::string& folder) const {
  ASSIGN_OR_RETURN(const std::string run_dir, locate_());
  const int64_t step = index_.commit.position.step;
  // A resume does not write the lines of earlier steps again, so they must be as safe as this is.
  SyncPath(run_dir + "/metrics.jsonl").IgnoreError();
  SyncPath(run_dir + "/evaluations.jsonl").IgnoreError();
  // The syncs may have taken long enough for another job to get the folder.
  RETURN_IF_ERROR(locate_().status());
  RETURN_IF_ERROR(PublishFolder(folder, CheckpointPath(run_dir, step)));
  for (int64_t kept = 0; const int64_t other : CheckpointSteps(run_dir)) {
    if (other > step || ++kept <= index_.config.checkpoint.keep || !locate_().ok()) continue;
    RetireFolder(CheckpointPath(run_dir, other));
  }
  return absl::OkStatus();
}

}  // namespace shoal::ps
