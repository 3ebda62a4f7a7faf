#include "ps/run/model_writer.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/tables/row_forms.h"
#include "ps/run/export_room.h"
#include "ps/run/row_merge.h"

namespace shoal::ps {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
constexpr int64_t kBlockBytes = 1 << 20;

std::string_view BytesIn(absl::Span<const float> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

// The low bytes of the nearest whole numbers. Stale steps may take a flag below 0.
std::string AsWholeNumbers(absl::Span<const float> values, ExportType type) {
  const int64_t width = ModelLayout::BytesOf(type);
  std::string bytes(values.size() * width, '\0');
  for (size_t i = 0; i < values.size(); ++i) {
    int64_t number = std::llrint(values[i]);
    if (type == ExportType::kBool) number = number > 0 ? 1 : 0;
    std::memcpy(&bytes[i * width], &number, width);
  }
  return bytes;
}

// The bytes of `values` as `type`. They lie in `converted` unless they need no conversion.
std::string_view BytesAs(ExportType type, absl::Span<const float> values, std::string& converted) {
  if (type == ExportType::kF32) return BytesIn(values);
  converted = AsWholeNumbers(values, type);
  return converted;
}

// Turns a sound bucket in StateForm into WeightsForm.
Payload WeightsOfBucket(const Payload& state, const Index& index) {
  const std::vector<TableSpec>& tables = index.manifest.parameters.tables();
  const RowBlock block = RowBlock::Parse(state, StateForm(tables, index.table_optimizer())).value();
  std::vector<int64_t> counts(tables.size());
  for (size_t table = 0; table < tables.size(); ++table) {
    counts[table] = block.sections()[table].size();
  }
  const RowBlockWriter writer(WeightsForm(tables), counts);
  for (size_t table = 0; const WritableRowSection& weights : writer.sections()) {
    const RowSection& rows = block.sections()[table++];
    for (int64_t i = 0; i < rows.size(); ++i) {
      weights.ids[i] = rows.ids[i];
      std::memcpy(weights.record(i), rows.record(i), weights.record_bytes);
    }
  }
  return writer.Finish();
}

}  // namespace

ModelWriter::ModelWriter(std::string folder, const Manifest& manifest, int64_t seed,
                         BulkFile weights)
    : folder_(std::move(folder)),
      weights_file_(manifest.weights_file),
      parameters_(manifest.parameters),
      seed_(seed),
      weights_(std::move(weights)) {
  if (parameters_.tables().empty()) layout_.emplace(parameters_, std::vector<int64_t>());
}

absl::StatusOr<ModelWriter> ModelWriter::Create(const std::string& folder, const Manifest& manifest,
                                                int64_t seed) {
  RETURN_IF_ERROR(CreateDirectories(folder));
  RETURN_IF_ERROR(CheckExportCanFit(folder, manifest.parameters));
  ASSIGN_OR_RETURN(BulkFile weights,
                   BulkFile::Create(absl::StrCat(folder, "/", manifest.weights_file)));
  ModelWriter writer(folder, manifest, seed, std::move(weights));
  for (const auto& [name, content] : manifest.export_files) {
    ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(absl::StrCat(folder, "/", name)));
    RETURN_IF_ERROR(writer.other_files_.emplace_back(std::move(file)).Append(content));
  }
  return writer;
}

absl::StatusOr<BulkFile> ModelWriter::CreateSpool() const {
  return BulkFile::CreateSpool(absl::StrCat(folder_, "/", weights_file_));
}

absl::Status ModelWriter::Write(int64_t offset, absl::Span<const float> values) {
  if (!parameters_.tables().empty()) {
    if (!flat_spool_) {
      ASSIGN_OR_RETURN(flat_spool_, CreateSpool());
    }
    return flat_spool_->WriteAt(offset * kFloatBytes, BytesIn(values));
  }
  std::string converted;
  for (const ModelLayout::Part& part : layout_->Parts(offset, std::ssize(values))) {
    const std::string_view bytes =
        BytesAs(part.type, values.subspan(part.first, part.count), converted);
    for (const int64_t place : part.places) RETURN_IF_ERROR(weights_.WriteAt(place, bytes));
  }
  return absl::OkStatus();
}

absl::Status ModelWriter::WriteBucket(int bucket, const Payload& rows) {
  if (!bucket_spool_) {
    ASSIGN_OR_RETURN(BulkFile spool, CreateSpool());
    bucket_spool_.emplace(std::move(spool), parameters_, WeightsForm(parameters_.tables()));
  }
  return bucket_spool_->Append(bucket, rows);
}

absl::Status ModelWriter::Finish(const std::stop_token& stop) {
  if (parameters_.tables().empty()) return weights_.WriteAt(0, layout_->header());
  if (!bucket_spool_ || (parameters_.total_size() > 0 && !flat_spool_)) {
    return absl::InternalError("not all weights have come");
  }
  RETURN_IF_ERROR(bucket_spool_->CheckWhole());
  RETURN_IF_ERROR(
      CheckRoomWithSpools(folder_, parameters_, bucket_spool_->CountRows(), /*are_spooled=*/true));
  const auto read_flat = [this](int64_t offset, absl::Span<float> values) {
    return flat_spool_->descriptor().ReadAt(
        offset * kFloatBytes,
        {reinterpret_cast<char*>(values.data()), values.size() * sizeof(float)});
  };
  RETURN_IF_ERROR(WriteInOrder(read_flat, &*bucket_spool_, stop));
  flat_spool_.reset();
  bucket_spool_.reset();
  return absl::OkStatus();
}

absl::Status ModelWriter::CopyFrom(const Checkpoint& source, const std::stop_token& stop) {
  // The merge reads each bucket's rows in place, which a checkpoint has in two files.
  const ChunkRange buckets = source.layout().buckets();
  for (int chunk = buckets.begin; chunk < buckets.end; ++chunk) {
    if (stop.stop_requested()) return absl::CancelledError("the export was given up");
    ASSIGN_OR_RETURN(const Payload state, source.ReadState(chunk));
    RETURN_IF_ERROR(WriteBucket(chunk - buckets.begin, WeightsOfBucket(state, source.index())));
  }
  RETURN_IF_ERROR(WriteInOrder(std::bind_front(&Checkpoint::ReadWeights, &source),
                               bucket_spool_ ? &*bucket_spool_ : nullptr, stop));
  bucket_spool_.reset();
  return absl::OkStatus();
}

absl::Status ModelWriter::CopyFrom(const ModelReader& source, const std::stop_token& stop) {
  layout_ = source.layout();
  RETURN_IF_ERROR(CheckRoomForExport(folder_, parameters_, exported_rows()));
  std::string block;
  while (appended_bytes_ < layout_->file_bytes()) {
    block.resize(std::min(kBlockBytes, layout_->file_bytes() - appended_bytes_));
    RETURN_IF_ERROR(source.file().ReadAt(appended_bytes_, absl::MakeSpan(block)));
    RETURN_IF_ERROR(Append(block, stop));
    DropFromCache(source.file(), 0, appended_bytes_);
  }
  return absl::OkStatus();
}

absl::Status ModelWriter::WriteInOrder(const FlatReader& read_flat, const BucketFile* buckets,
                                       const std::stop_token& stop) {
  if (buckets != nullptr) {
    layout_.emplace(parameters_, ExportedRows(parameters_, buckets->CountRows()));
    RETURN_IF_ERROR(CheckRoomForExport(folder_, parameters_, exported_rows()));
  }
  const auto append = [&](std::string_view bytes) { return Append(bytes, stop); };
  RETURN_IF_ERROR(append(layout_->header()));
  for (const auto [kind, index] : layout_->entries()) {
    switch (kind) {
      case ModelLayout::Entry::Kind::kTensor:
        RETURN_IF_ERROR(AppendTensor(parameters_.tensors()[index], read_flat, stop));
        break;
      case ModelLayout::Entry::Kind::kTableIds:
        RETURN_IF_ERROR(MergeIds(*buckets, static_cast<int>(index), append));
        break;
      case ModelLayout::Entry::Kind::kTableRows:
        RETURN_IF_ERROR(MergeRows(*buckets, static_cast<int>(index), seed_, append));
        break;
    }
  }
  return absl::OkStatus();
}

absl::Status ModelWriter::AppendTensor(const Parameter& tensor, const FlatReader& read_flat,
                                       const std::stop_token& stop) {
  std::vector<float> values;
  std::string converted;
  for (int64_t done = 0; done < tensor.size; done += std::ssize(values)) {
    values.resize(std::min(kBlockBytes / kFloatBytes, tensor.size - done));
    RETURN_IF_ERROR(read_flat(tensor.offset + done, absl::MakeSpan(values)));
    RETURN_IF_ERROR(Append(BytesAs(tensor.export_type, values, converted), stop));
  }
  return absl::OkStatus();
}

absl::Status ModelWriter::Append(std::string_view bytes, const std::stop_token& stop) {
  if (stop.stop_requested()) return absl::CancelledError("the export was given up");
  RETURN_IF_ERROR(weights_.WriteAt(appended_bytes_, bytes));
  appended_bytes_ += std::ssize(bytes);
  appended_checksum_.Add(bytes);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ModelWriter::WeightsChecksumLine(const std::stop_token& stop) {
  if (appended_bytes_ > 0) return appended_checksum_.Line(weights_file_);
  Checksum checksum;
  RETURN_IF_ERROR(checksum.AddFile(weights_.descriptor(), stop));
  return checksum.Line(weights_file_);
}

absl::Status ModelWriter::Publish() {
  for (AtomicFile& file : other_files_) RETURN_IF_ERROR(file.Publish());
  return weights_.Publish();
}

}  // namespace shoal::ps
