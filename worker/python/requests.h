#ifndef WORKER_PYTHON_REQUESTS_H_
#define WORKER_PYTHON_REQUESTS_H_

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"

namespace shoal::python {

// Whatever reads a request throws if that lacks a field.
using Json = nlohmann::json;
using Answer = absl::StatusOr<Json>;

// Python passes an array as the address of its first element, and none as 0.
template <typename T>
T* ArrayAt(const Json& address) {
  return reinterpret_cast<T*>(address.get<uintptr_t>());  // NOLINT(performance-no-int-to-ptr)
}

// Paths and the contents of files need not be UTF-8, so they come in hexadecimal.
inline std::string BytesIn(const Json& text) {
  std::string bytes;
  return absl::HexStringToBytes(text.get<std::string>(), &bytes) ? bytes : "";
}

}  // namespace shoal::python

#endif  // WORKER_PYTHON_REQUESTS_H_
