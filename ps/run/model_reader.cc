#include "ps/run/model_reader.h"

#include <cstring>

#include "common/base/status_macros.h"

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

}  // namespace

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

}  // namespace shoal::ps
