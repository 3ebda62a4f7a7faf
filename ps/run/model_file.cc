#include "ps/run/model_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/tensors/safetensors_writer.h"

namespace shoal::ps {
namespace {

template <typename Stored>
void ToFloats(const std::string& bytes, absl::Span<float> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, &bytes[i * sizeof(stored)], sizeof(stored));
    values[i] = static_cast<float>(stored);
  }
}

void ToFloats(ExportType type, const std::string& bytes, absl::Span<float> values) {
  switch (type) {
    case ExportType::kF32:
      return ToFloats<float>(bytes, values);
    case ExportType::kI64:
      return ToFloats<int64_t>(bytes, values);
    case ExportType::kI32:
      return ToFloats<int32_t>(bytes, values);
    case ExportType::kI16:
      return ToFloats<int16_t>(bytes, values);
    case ExportType::kI8:
      return ToFloats<int8_t>(bytes, values);
    case ExportType::kU8:
    case ExportType::kBool:
      return ToFloats<uint8_t>(bytes, values);
  }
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

}  // namespace

ModelLayout::ModelLayout(const ParameterList& parameters)
    : tensors_(parameters.tensors()), places_(tensors_.size()) {
  std::vector<SafetensorsEntry> entries;
  // The widest types come first, so that every tensor is aligned.
  for (const int64_t width : {8, 4, 2, 1}) {
    for (size_t index = 0; index < tensors_.size(); ++index) {
      const Parameter& tensor = tensors_[index];
      for (size_t i = 0; BytesOf(tensor.export_type) == width && i <= tensor.aliases.size(); ++i) {
        places_[index].push_back(std::exchange(data_bytes_, data_bytes_ + tensor.size * width));
        entries.push_back({i == 0 ? tensor.name : tensor.aliases[i - 1], tensor.export_type,
                           tensor.shape, places_[index].back(), data_bytes_});
      }
    }
  }
  header_ = SafetensorsHeader(entries);
}

int64_t ModelLayout::BytesOf(ExportType type) {
  constexpr std::array<int64_t, kExportTypeNames.size()> kBytes = {4, 8, 4, 2, 1, 1, 1};
  return kBytes[static_cast<int>(type)];
}

std::vector<ModelLayout::Part> ModelLayout::Parts(int64_t offset, int64_t count) const {
  std::vector<Part> parts;
  auto tensor = std::ranges::partition_point(
      tensors_, [offset](const Parameter& t) { return t.offset + t.size <= offset; });
  for (int64_t done = 0; done < count && tensor != tensors_.end(); ++tensor) {
    const int64_t skipped = offset + done - tensor->offset;
    Part part{done, std::min(count - done, tensor->size - skipped), tensor->export_type,
              places_[tensor - tensors_.begin()]};
    for (int64_t& place : part.places) place += std::ssize(header_) + skipped * BytesOf(part.type);
    done += part.count;
    parts.push_back(std::move(part));
  }
  return parts;
}

absl::StatusOr<ModelReader> ModelReader::Open(FileDescriptor weights, const std::string& path,
                                              const ParameterList& parameters) {
  ModelLayout layout(parameters);
  ASSIGN_OR_RETURN(const int64_t size, weights.Size());
  std::string header(layout.header().size(), '\0');
  if (size == layout.file_bytes()) RETURN_IF_ERROR(weights.ReadAt(0, absl::MakeSpan(header)));
  if (header != layout.header()) {
    return absl::DataLossError(path + " does not hold the job's tensors");
  }
  return ModelReader(std::move(weights), std::move(layout));
}

absl::Status ModelReader::Read(int64_t offset, absl::Span<float> values) const {
  std::string bytes;
  for (const ModelLayout::Part& part : layout_.Parts(offset, std::ssize(values))) {
    bytes.resize(part.count * ModelLayout::BytesOf(part.type));
    RETURN_IF_ERROR(file_.ReadAt(part.places.front(), absl::MakeSpan(bytes)));
    ToFloats(part.type, bytes, values.subspan(part.first, part.count));
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelWriter> ModelWriter::Create(const std::string& folder,
                                                const Manifest& manifest) {
  RETURN_IF_ERROR(CreateDirectories(folder));
  ModelWriter writer(manifest.parameters);
  auto add = [&](std::string_view name, std::string_view content) -> absl::Status {
    ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(absl::StrCat(folder, "/", name)));
    return writer.files_.emplace_back(std::move(file)).Append(content);
  };
  for (const auto& [name, content] : manifest.export_files) RETURN_IF_ERROR(add(name, content));
  RETURN_IF_ERROR(add(kWeightsFile, writer.layout_.header()));
  return writer;
}

absl::Status ModelWriter::CopyWeightsFrom(const ModelReader& source) {
  constexpr int64_t kBlockBytes = 1 << 20;
  const int64_t end = layout_.file_bytes();
  std::string block;
  for (int64_t offset = std::ssize(layout_.header()); offset < end; offset += kBlockBytes) {
    block.resize(std::min(kBlockBytes, end - offset));
    RETURN_IF_ERROR(source.file().ReadAt(offset, absl::MakeSpan(block)));
    RETURN_IF_ERROR(files_.back().WriteAt(offset, block));
  }
  return absl::OkStatus();
}

absl::Status ModelWriter::Publish() {
  for (AtomicFile& file : files_) RETURN_IF_ERROR(file.Publish());
  return absl::OkStatus();
}

absl::Status ModelWriter::Write(int64_t offset, absl::Span<const float> values) {
  for (const ModelLayout::Part& part : layout_.Parts(offset, std::ssize(values))) {
    const absl::Span<const float> own = values.subspan(part.first, part.count);
    std::string_view bytes(reinterpret_cast<const char*>(own.data()), own.size() * sizeof(float));
    std::string converted;
    if (part.type != ExportType::kF32) bytes = converted = AsWholeNumbers(own, part.type);
    for (const int64_t place : part.places) RETURN_IF_ERROR(files_.back().WriteAt(place, bytes));
  }
  return absl::OkStatus();
}

}  // namespace shoal::ps
