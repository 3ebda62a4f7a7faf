#ifndef COMMON_CONFIG_FILE_KEY_CHANGES_H_
#define COMMON_CONFIG_FILE_KEY_CHANGES_H_

#include <string>

#include "absl/types/span.h"

namespace shoal {

// What it may alter when a run is resumed with other values of some keys.
struct ChangeScope {
  bool samples = false;     // The training samples, as the model sees them.
  bool meaning = false;     // What the model's inputs and outputs stand for.
  bool evaluation = false;  // The scores by which the best model is chosen.
  bool split = false;       // Which samples data.eval_fraction holds out of unchanged data.
  bool length = false;      // Whether a run that has ended early is to go on.
};

ChangeScope ScopeOfChanges(absl::Span<const std::string> keys);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_KEY_CHANGES_H_
