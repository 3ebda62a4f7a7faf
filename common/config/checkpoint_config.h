#ifndef COMMON_CONFIG_CHECKPOINT_CONFIG_H_
#define COMMON_CONFIG_CHECKPOINT_CONFIG_H_

#include <cstdint>
#include <optional>

namespace shoal {

struct CheckpointConfig {
  std::optional<int64_t> every_steps;
  double every_seconds = 300;  // Ignored if `every_steps` is set.
  int64_t keep = 3;
};

}  // namespace shoal

#endif  // COMMON_CONFIG_CHECKPOINT_CONFIG_H_
