// The division of a run of units among workers with which the last of them is done soonest.
#ifndef PS_COORDINATOR_SOONEST_SHARES_H_
#define PS_COORDINATOR_SOONEST_SHARES_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

namespace shoal::ps {

struct Taker {
  double speed = 1;         // Work a second, above 0.
  double busy_seconds = 0;  // How long it will be before the worker can begin.
};

// Gives the work of the first so many units, which never falls.
using WorkBefore = absl::FunctionRef<double(int64_t units)>;

// When the last of `takers` is done, if they take consecutive `shares` of the units.
double SecondsUntilDone(absl::Span<const int64_t> shares, absl::Span<const Taker> takers,
                        WorkBefore work_before);

// The shares of `units` that make SecondsUntilDone least. Where several divisions do, the earlier
// takers get more. `takers` is not empty.
std::vector<int64_t> SoonestShares(int64_t units, absl::Span<const Taker> takers,
                                   WorkBefore work_before);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_SOONEST_SHARES_H_
