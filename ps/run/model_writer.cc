#include "ps/run/model_writer.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/descriptor.h"
#include "common/status_macros.h"

namespace shoal {
namespace {

int64_t BytesOf(ExportType type) {
  constexpr std::array<int64_t, kExportTypeNames.size()> kBytes = {4, 8, 4, 2, 1, 1, 1};
  return kBytes[static_cast<int>(type)];
}

// The low bytes of the nearest whole numbers. Stale steps may take a flag below 0.
std::string AsWholeNumbers(absl::Span<const float> values, ExportType type) {
  std::string bytes(values.size() * BytesOf(type), '\0');
  for (size_t i = 0; i < values.size(); ++i) {
    int64_t number = std::llrint(values[i]);
    if (type == ExportType::kBool) number = number > 0 ? 1 : 0;
    std::memcpy(&bytes[i * BytesOf(type)], &number, BytesOf(type));
  }
  return bytes;
}

}  // namespace

absl::StatusOr<ModelWriter> ModelWriter::Create(const std::string& folder,
                                                const Manifest& manifest) {
  RETURN_IF_ERROR(CreateDirectories(folder));
  ModelWriter writer;
  auto add = [&](std::string_view name, std::string_view content) -> absl::Status {
    ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(absl::StrCat(folder, "/", name)));
    return writer.files_.emplace_back(std::move(file)).Append(content);
  };
  for (const auto& [name, content] : manifest.export_files) RETURN_IF_ERROR(add(name, content));
  writer.tensors_ = manifest.parameters.tensors();
  const std::string header = SafetensorsHeader(writer.Place());
  RETURN_IF_ERROR(add(kWeightsFile, header));
  writer.data_offset_ = std::ssize(header);
  return writer;
}

std::vector<SafetensorsEntry> ModelWriter::Place() {
  std::vector<SafetensorsEntry> entries;
  places_.resize(tensors_.size());
  // The widest first, so that every tensor is aligned.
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
  return entries;
}

absl::Status ModelWriter::CopyWeightsFrom(const std::string& folder) {
  constexpr int64_t kBlockBytes = 1 << 20;
  ASSIGN_OR_RETURN(const Descriptor source,
                   Descriptor::Open(absl::StrCat(folder, "/", kWeightsFile), O_RDONLY));
  const int64_t end = data_offset_ + data_bytes_;
  std::string block;
  for (int64_t offset = data_offset_; offset < end; offset += kBlockBytes) {
    block.resize(std::min(kBlockBytes, end - offset));
    RETURN_IF_ERROR(source.ReadAt(offset, absl::MakeSpan(block)));
    RETURN_IF_ERROR(files_.back().WriteAt(offset, block));
  }
  return absl::OkStatus();
}

absl::Status ModelWriter::Publish() {
  for (AtomicFile& file : files_) RETURN_IF_ERROR(file.Publish());
  return absl::OkStatus();
}

absl::Status ModelWriter::Write(int64_t offset, absl::Span<const float> values) {
  auto tensor = std::ranges::partition_point(
      tensors_, [offset](const Parameter& t) { return t.offset + t.size <= offset; });
  for (; !values.empty() && tensor != tensors_.end(); ++tensor) {
    const int64_t first = std::max<int64_t>(0, offset - tensor->offset);
    const absl::Span<const float> part = values.subspan(0, tensor->size - first);
    values.remove_prefix(part.size());
    std::string_view bytes(reinterpret_cast<const char*>(part.data()), part.size() * sizeof(float));
    std::string converted;
    if (tensor->export_type != ExportType::kF32) {
      bytes = converted = AsWholeNumbers(part, tensor->export_type);
    }
    for (const int64_t place : places_[tensor - tensors_.begin()]) {
      RETURN_IF_ERROR(files_.back().WriteAt(
          data_offset_ + place + first * BytesOf(tensor->export_type), bytes));
    }
  }
  return absl::OkStatus();
}

}  // namespace shoal
