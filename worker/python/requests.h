#ifndef WORKER_PYTHON_REQUESTS_H_
#define WORKER_PYTHON_REQUESTS_H_

#include <cstdint>
#include <nlohmann/json.hpp>

#include "absl/status/statusor.h"

namespace shoal::python {

// Whatever reads a request throws if that lacks a field.
using Json = nlohmann::json;
using Answer = absl::StatusOr<Json>;

// Python passes an array as the address of its first element, and none as 0.
template <typename T>
T* ArrayAt(const Json& address) {
  return reinterpret_cast<T*>(address.get<uintptr_t>());  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace shoal::python

#endif  // WORKER_PYTHON_REQUESTS_H_
