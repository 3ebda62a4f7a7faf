// The JSON that describes a job and a checkpoint. ps/checkpoint/README.md gives the format.
#ifndef PS_CHECKPOINT_INDEX_H_
#define PS_CHECKPOINT_INDEX_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "ps/checkpoint/piece_list.h"

namespace shoal::ps {

// A job of one shard without tables writes the oldest format, which earlier releases can read.
inline constexpr int kFormatWithoutTables = 1;
// Only a run's record of its job is still written in this one.
inline constexpr int kFormatWithTables = 2;
inline constexpr int kFormatInParts = 3;

// Random numbers that tell the files of a run from those of others. A new run draws one, and a run
// that goes on with others has theirs. The files of release 0.2.0 state none, and count as run 0.
using RunIds = std::set<uint64_t>;

bool AreOfOneRun(const RunIds& a, const RunIds& b);

// Fingerprints and ids are stored as text, because many JSON readers round 64-bit numbers.
std::string Hex(uint64_t value);
uint64_t FromHex(const std::string& text);  // Throws, as the JSON reader around it does.

// Where the choice by train.best_metric stood when a checkpoint was begun.
struct BestSoFar {
  int64_t step =
      0;  // The best model's step, or 0 if no evaluation had given the metric as a number.
  double value = 0;
  // The evaluations that came after that step and before the checkpoint's.
  int64_t evaluations_since = 0;
};

// All that is needed to go on with a job, or to export it, but for the values of tensors and rows.
struct Index {
  Config config;
  Manifest manifest;
  Commit commit;  // The commit that led to the tensors' values.
  RunIds runs = {0};
  std::optional<BestSoFar> best;  // Unset if the job has no best_metric, or if it was not known.
  // Where each bucket lies in a checkpoint of format 2, which gives no checksums of pieces.
  std::vector<SavedPiece> bucket_ranges;
  std::optional<PieceList> pieces;  // Unset in older checkpoints, and in a run's record of its job.

  TableOptimizer table_optimizer() const { return config.tables.OptimizerBeside(config.optimizer); }
};

std::string IndexJson(const Index& index);

// A newer format is Unimplemented; any other fault is DataLoss. `path` is for messages.
absl::StatusOr<Index> ParseIndex(std::string_view json, const std::string& path);

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_INDEX_H_
