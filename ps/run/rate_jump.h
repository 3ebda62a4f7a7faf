#ifndef PS_RUN_RATE_JUMP_H_
#define PS_RUN_RATE_JUMP_H_

#include <cstdint>
#include <optional>
#include <string>

#include "common/config/optimizer_config.h"
#include "ps/checkpoint/index.h"

namespace shoal::ps {

// A schedule is a function of the job's length, so a run that goes on from `checkpoint` with
// another number of steps may leave its curve. Returns a line that says so, unless the learning
// rate stays about where it was.
std::optional<std::string> DescribeRateJump(const Index& checkpoint,
                                            const OptimizerConfig& optimizer, int64_t total_steps);

}  // namespace shoal::ps

#endif  // PS_RUN_RATE_JUMP_H_
