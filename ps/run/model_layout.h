#ifndef PS_RUN_MODEL_LAYOUT_H_
#define PS_RUN_MODEL_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "common/tensors/parameters.h"

namespace shoal::ps {

// The number of rows that each table has in an export: all of a table with `rows`, and of any other
// its entry in `stored_rows`, or none if that is empty.
std::vector<int64_t> ExportedRows(const ParameterList& parameters,
                                  const std::vector<int64_t>& stored_rows = {});

// The bytes that `rows` rows of `table` take in an export, under all its names and with any ids.
// They are not counted in int64, which they may overflow.
double ExportBytes(const TableSpec& table, int64_t rows);
// The bytes of an export's weights file, without the header.
double ExportBytes(const ParameterList& parameters, const std::vector<int64_t>& exported_rows);

// Where a model's tensors and tables lie in the safetensors file of its export.
class ModelLayout {
 public:
  // What one name of the file holds.
  struct Entry {
    enum class Kind { kTensor, kTableIds, kTableRows };

    Kind kind;
    size_t index;  // Among the model's tensors, or among its tables.
  };

  // The values of one tensor within a range of the flat space.
  struct Part {
    int64_t first;  // Counted from the start of the range.
    int64_t count;
    ExportType type;
    std::vector<int64_t> places;  // Offsets in the file, one for each of the tensor's names.
  };

  // The ExportBytes of the arguments must be a size that a file can have.
  ModelLayout(const ParameterList& parameters, std::vector<int64_t> exported_rows);

  static int64_t BytesOf(ExportType type);

  const std::string& header() const { return header_; }
  int64_t file_bytes() const { return std::ssize(header_) + data_bytes_; }
  // In the order of the file, in which they follow the header with no gaps.
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<int64_t>& exported_rows() const { return exported_rows_; }

  // Cuts the `count` values from `offset` at the borders of tensors.
  std::vector<Part> Parts(int64_t offset, int64_t count) const;

 private:
  std::vector<Parameter> tensors_;
  std::vector<int64_t> exported_rows_;
  std::vector<Entry> entries_;
  std::vector<std::vector<int64_t>> places_;  // Each name's offset after the header, by tensor.
  std::string header_;
  int64_t data_bytes_ = 0;
};

}  // namespace shoal::ps

#endif  // PS_RUN_MODEL_LAYOUT_H_
