#include "ps/run/model_layout.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/tensors/safetensors_writer.h"

namespace shoal::ps {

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

}  // namespace shoal::ps
