#ifndef PS_COORDINATOR_STATUS_H_
#define PS_COORDINATOR_STATUS_H_

#include <string>

#include "ps/coordinator/membership.h"
#include "ps/coordinator/wait_watch.h"

namespace shoal::ps {

// The answer to `shoal status`. docs/running.md gives the fields.
std::string StatusJson(const Context& context, const Lifecycle& lifecycle,
                       const Membership& membership, const WaitWatch& waits);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_STATUS_H_
