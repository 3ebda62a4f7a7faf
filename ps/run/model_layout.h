#ifndef PS_RUN_MODEL_LAYOUT_H_
#define PS_RUN_MODEL_LAYOUT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "common/tensors/parameters.h"

namespace shoal::ps {

// Where the values of a model's flat space lie in the safetensors file of its export.
class ModelLayout {
 public:
  // The values of one tensor within a range of the flat space.
  struct Part {
    int64_t first;  // Counted from the start of the range.
    int64_t count;
    ExportType type;
    std::vector<int64_t> places;  // Offsets in the file, one for each of the tensor's names.
  };

  explicit ModelLayout(const ParameterList& parameters);

  static int64_t BytesOf(ExportType type);

  const std::string& header() const { return header_; }
  int64_t file_bytes() const { return std::ssize(header_) + data_bytes_; }

  // Cuts the `count` values from `offset` at the borders of tensors.
  std::vector<Part> Parts(int64_t offset, int64_t count) const;

 private:
  std::vector<Parameter> tensors_;
  std::vector<std::vector<int64_t>> places_;  // Each name's offset after the header, by tensor.
  std::string header_;
  int64_t data_bytes_ = 0;
};

}  // namespace shoal::ps

#endif  // PS_RUN_MODEL_LAYOUT_H_
