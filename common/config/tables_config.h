#ifndef COMMON_CONFIG_TABLES_CONFIG_H_
#define COMMON_CONFIG_TABLES_CONFIG_H_

#include <optional>

#include "common/config/optimizer_config.h"

namespace shoal {

enum class TableOptimizer { kSparseAdam, kAdagrad, kRowwiseAdagrad, kSgd };

// How the rows of embedding tables are updated. What is unset follows from `optimizer`.
struct TablesConfig {
  std::optional<TableOptimizer> optimizer;
  std::optional<double> lr;
  std::optional<double> eps;

  TableOptimizer OptimizerBeside(const OptimizerConfig& dense) const {
    return optimizer.value_or(dense.type == OptimizerType::kSgd ? TableOptimizer::kSgd
                                                                : TableOptimizer::kSparseAdam);
  }
};

}  // namespace shoal

#endif  // COMMON_CONFIG_TABLES_CONFIG_H_
