#ifndef PS_COORDINATOR_MODEL_DIFFERENCE_H_
#define PS_COORDINATOR_MODEL_DIFFERENCE_H_

#include <optional>
#include <string>

#include "common/tensors/parameters.h"

namespace shoal::ps {

// For people, how `found` first differs from `expected`: "tensor head.bias, which is missing".
// Whether a tensor decays by default is no difference: a run keeps what it began with.
std::optional<std::string> FirstDifference(const ParameterList& expected,
                                           const ParameterList& found);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_MODEL_DIFFERENCE_H_
