// A KEY is a hash of what a model reads of a sample: its tokens or its image, but not its label or
// its place in the data. A corpus is cut anew whenever it changes, so its keys are those of
// PASSAGES, short runs of tokens.
#ifndef WORKER_TASKS_HOLDOUT_SAMPLE_KEYS_H_
#define WORKER_TASKS_HOLDOUT_SAMPLE_KEYS_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/config/config.h"
#include "worker/tasks/base/task.h"

namespace shoal::holdout {

using KeyTest = absl::FunctionRef<bool(uint64_t)>;

// `task` was loaded for `config`. The keys of a side that it lacks may be missing.
absl::StatusOr<SampleKeys> ReadSampleKeys(const Config& config, const Task& task);

// Tells for each row of `scorer`, whether the keys of all its samples pass `is_known`.
std::vector<bool> MatchRows(const Scorer& scorer, absl::Span<const uint64_t> keys,
                            KeyTest is_known);

// Tells for each sample of `corpus`, whether about a quarter of its text or more is in passages
// that pass `is_known`, or it is too short to tell. Those were read with `known_max_length`.
std::vector<bool> MatchPassages(const Dataset& corpus, int64_t known_max_length, KeyTest is_known);

}  // namespace shoal::holdout

#endif  // WORKER_TASKS_HOLDOUT_SAMPLE_KEYS_H_
