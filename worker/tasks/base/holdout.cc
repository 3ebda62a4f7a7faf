#include "worker/tasks/base/holdout.h"

#include <algorithm>
#include <cmath>

#include "worker/io/files/input_error.h"

namespace shoal {

absl::StatusOr<Holdout> Holdout::Create(const Config& config, int64_t units,
                                        std::string_view noun) {
  if (units < 2 || units > INT32_MAX) {
    return InputError(config.Place("data.eval_fraction"), "cannot split ", Counted(units, noun),
                      "; it takes 2 to ", INT32_MAX);
  }
  const int64_t wanted = std::llround(*config.data.eval_fraction * static_cast<double>(units));
  return Holdout(Permutation(KeyFor(config.seed, RandomPurpose::kHoldout), 0, units), units,
                 std::clamp<int64_t>(wanted, 1, units - 1));
}

SpillArray<bool> Holdout::Flags() const {
  SpillArray<bool> flags(units_);
  for (int64_t index = 0; index < held_out_; ++index) flags[EvalUnit(index)] = true;
  return flags;
}

}  // namespace shoal
