#ifndef COMMON_CONFIG_TRACE_CONFIG_H_
#define COMMON_CONFIG_TRACE_CONFIG_H_

#include <cstdint>

namespace shoal {

struct TraceConfig {
  int64_t first_step = 5;
  int64_t steps = 0;
};

}  // namespace shoal

#endif  // COMMON_CONFIG_TRACE_CONFIG_H_
