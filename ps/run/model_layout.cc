#include "ps/run/model_layout.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/tensors/safetensors_writer.h"
#include "common/tensors/table_names.h"

namespace shoal::ps {
namespace {

template <typename TensorOrTable>
std::vector<std::string> NamesOf(const TensorOrTable& named) {
  std::vector<std::string> names = {named.name};
  names.insert(names.end(), named.aliases.begin(), named.aliases.end());
  return names;
}

}  // namespace

std::vector<int64_t> ExportedRows(const ParameterList& parameters,
                                  const std::vector<int64_t>& stored_rows) {
  std::vector<int64_t> rows;
  for (const TableSpec& table : parameters.tables()) {
    rows.push_back(table.rows.value_or(stored_rows.empty() ? 0 : stored_rows[rows.size()]));
  }
  return rows;
}

double ExportBytes(const TableSpec& table, int64_t rows) {
  const size_t row_bytes = table.width * sizeof(float) + (table.rows ? 0 : sizeof(int64_t));
  return static_cast<double>(rows) * static_cast<double>(row_bytes * (1 + table.aliases.size()));
}

double ExportBytes(const ParameterList& parameters, const std::vector<int64_t>& exported_rows) {
  double bytes = 0;
  for (const Parameter& tensor : parameters.tensors()) {
    bytes += static_cast<double>(tensor.size * ModelLayout::BytesOf(tensor.export_type)) *
             static_cast<double>(1 + tensor.aliases.size());
  }
  for (size_t index = 0; const TableSpec& table : parameters.tables()) {
    bytes += ExportBytes(table, exported_rows[index++]);
  }
  return bytes;
}

ModelLayout::ModelLayout(const ParameterList& parameters, std::vector<int64_t> exported_rows)
    : tensors_(parameters.tensors()),
      exported_rows_(std::move(exported_rows)),
      places_(tensors_.size()) {
  std::vector<SafetensorsEntry> described;
  const auto add = [&](Entry entry, std::string name, ExportType type, std::vector<int64_t> shape) {
    int64_t bytes = BytesOf(type);
    for (const int64_t extent : shape) bytes *= extent;
    entries_.push_back(entry);
    described.push_back(
        {std::move(name), type, std::move(shape), data_bytes_, data_bytes_ + bytes});
    data_bytes_ += bytes;
  };
  // The widest types come first, so that every tensor is aligned.
  for (const int64_t type_bytes : {8, 4, 2, 1}) {
    for (size_t index = 0; index < tensors_.size(); ++index) {
      const Parameter& tensor = tensors_[index];
      if (BytesOf(tensor.export_type) != type_bytes) continue;
      for (const std::string& name : NamesOf(tensor)) {
        places_[index].push_back(data_bytes_);
        add({Entry::Kind::kTensor, index}, name, tensor.export_type, tensor.shape);
      }
    }
    for (size_t index = 0; index < exported_rows_.size(); ++index) {
      const TableSpec& table = parameters.tables()[index];
      const int64_t rows = exported_rows_[index];
      for (const std::string& name : NamesOf(table)) {
        if (type_bytes == BytesOf(ExportType::kI64) && !table.rows) {
          add({Entry::Kind::kTableIds, index}, NameOfIds(name), ExportType::kI64, {rows});
        } else if (type_bytes == BytesOf(ExportType::kF32)) {
          add({Entry::Kind::kTableRows, index}, name, ExportType::kF32, {rows, table.width});
        }
      }
    }
  }
  header_ = SafetensorsHeader(described);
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
