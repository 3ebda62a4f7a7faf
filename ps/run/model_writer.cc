#include "ps/run/model_writer.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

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
