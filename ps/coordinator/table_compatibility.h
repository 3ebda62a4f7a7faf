// Whether the tables of a worker, or of an earlier run, are those of a job.
#ifndef PS_COORDINATOR_TABLE_COMPATIBILITY_H_
#define PS_COORDINATOR_TABLE_COMPATIBILITY_H_

#include <optional>
#include <string>

#include "common/tensors/parameters.h"

namespace shoal::ps {

// Says how the tables of `found` first differ from those of `expected`: "table users.weight, which
// has 8 values a row rather than 4". A table that the other has as a tensor is such a difference.
std::optional<std::string> FirstTableDifference(const ParameterList& expected,
                                                const ParameterList& found);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_TABLE_COMPATIBILITY_H_
