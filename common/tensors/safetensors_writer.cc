#include "common/tensors/safetensors_writer.h"

#include <bit>
#include <nlohmann/json.hpp>

namespace shoal {

static_assert(std::endian::native == std::endian::little, "files and messages are little-endian");

std::string SafetensorsHeader(const std::vector<SafetensorsEntry>& entries) {
  nlohmann::ordered_json index = {{"__metadata__", {{"format", "pt"}}}};
  for (const SafetensorsEntry& entry : entries) {
    index[entry.name] = {{"dtype", kExportTypeNames[static_cast<int>(entry.type)]},
                         {"shape", entry.shape},
                         {"data_offsets", {entry.begin, entry.end}}};
  }
  std::string text = index.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text;
}

std::string SafetensorsHeader(const ParameterList& parameters) {
  constexpr int64_t kBytes = sizeof(float);
  std::vector<SafetensorsEntry> entries;
  for (const Parameter& tensor : parameters.tensors()) {
    entries.push_back({tensor.name, ExportType::kF32, tensor.shape, tensor.offset * kBytes,
                       (tensor.offset + tensor.size) * kBytes});
  }
  return SafetensorsHeader(entries);
}

}  // namespace shoal
