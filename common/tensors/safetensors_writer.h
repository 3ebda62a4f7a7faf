#ifndef COMMON_TENSORS_SAFETENSORS_WRITER_H_
#define COMMON_TENSORS_SAFETENSORS_WRITER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "common/tensors/parameters.h"

namespace shoal {

struct SafetensorsEntry {
  std::string name;
  ExportType type;
  std::vector<int64_t> shape;
  int64_t begin;  // The tensor's range of bytes, from the start of the data.
  int64_t end;
};

// The bytes that start a safetensors file. Their number is a multiple of 8.
std::string SafetensorsHeader(const std::vector<SafetensorsEntry>& entries);

// The header of a file whose data is the flat space of `parameters`, in fp32.
std::string SafetensorsHeader(const ParameterList& parameters);

}  // namespace shoal

#endif  // COMMON_TENSORS_SAFETENSORS_WRITER_H_
