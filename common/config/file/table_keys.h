// The keys of the section `tables`, each of which follows `optimizer` while it is unset.
#ifndef COMMON_CONFIG_FILE_TABLE_KEYS_H_
#define COMMON_CONFIG_FILE_TABLE_KEYS_H_

#include <array>
#include <string_view>

#include "common/config/config.h"

namespace shoal {

// The names of the TableOptimizers.
inline constexpr std::array kTableOptimizerNames = {"sparse_adam", "adagrad", "rowwise_adagrad",
                                                    "sgd"};

inline std::string_view NameOf(TableOptimizer optimizer) {
  return kTableOptimizerNames[static_cast<int>(optimizer)];
}

// The first key of the section that `config` sets, or empty if it sets none.
inline std::string_view FirstTableKey(const Config& config) {
  if (config.tables.optimizer) return "tables.optimizer";
  if (config.tables.lr) return "tables.lr";
  return config.tables.eps ? "tables.eps" : "";
}

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_TABLE_KEYS_H_
