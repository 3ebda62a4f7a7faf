#include "ps/run/model_reader.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <vector>

#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

// The limit of the safetensors format.
constexpr int64_t kMaxHeaderBytes = 100'000'000;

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

// The rows of each table as the header states them, or 0 where it does not. The caller compares the
// whole header with the one that follows from them.
absl::StatusOr<std::vector<int64_t>> StatedRows(const FileDescriptor& file, int64_t file_bytes,
                                                const std::vector<TableSpec>& tables) {
  std::vector<int64_t> rows(tables.size());
  int64_t length = 0;
  constexpr int64_t kLengthBytes = sizeof(length);
  if (tables.empty() || file_bytes < kLengthBytes) return rows;
  RETURN_IF_ERROR(file.ReadAt(0, {reinterpret_cast<char*>(&length), sizeof(length)}));
  if (length < 0 || length > std::min(file_bytes - kLengthBytes, kMaxHeaderBytes)) return rows;
  std::string text(length, '\0');
  RETURN_IF_ERROR(file.ReadAt(kLengthBytes, absl::MakeSpan(text)));
  const auto header = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  for (size_t table = 0; table < tables.size(); ++table) {
    const auto entry = header.find(tables[table].name);
    if (entry == header.end()) continue;
    const auto shape = entry->find("shape");
    if (shape == entry->end() || shape->empty() || !shape->front().is_number_unsigned()) continue;
    rows[table] =
        static_cast<int64_t>(std::min<uint64_t>(shape->front().get<uint64_t>(), file_bytes));
  }
  return rows;
}

}  // namespace

absl::StatusOr<ModelReader> ModelReader::Open(FileDescriptor weights, const std::string& path,
                                              const ParameterList& parameters) {
  const auto mismatch = [&path] {
    return absl::DataLossError(path + " does not hold the job's tensors");
  };
  ASSIGN_OR_RETURN(const int64_t size, weights.Size());
  ASSIGN_OR_RETURN(const std::vector<int64_t> stated,
                   StatedRows(weights, size, parameters.tables()));
  std::vector<int64_t> rows = ExportedRows(parameters, stated);
  if (ExportBytes(parameters, rows) > static_cast<double>(size)) return mismatch();
  ModelLayout layout(parameters, std::move(rows));
  if (size != layout.file_bytes()) return mismatch();
  std::string header(layout.header().size(), '\0');
  RETURN_IF_ERROR(weights.ReadAt(0, absl::MakeSpan(header)));
  if (header != layout.header()) return mismatch();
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
