// What a message or a checkpoint may claim. No real job comes near these, and within them no sum
// overflows and no table is huge.
#ifndef COMMON_PROTOCOL_LIMITS_H_
#define COMMON_PROTOCOL_LIMITS_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "common/base/files.h"
#include "common/protocol/messages.h"

namespace shoal {

// Whoever receives a model's manifest builds its table of chunks, which at this size takes 6 MiB.
inline constexpr int64_t kMaxModelParameters = int64_t{1} << 36;

inline constexpr int kMaxServers = 512;  // As for cluster.servers.

inline constexpr int kMaxTables = 4096;
inline constexpr int kMaxTableWidth = 1 << 16;
inline constexpr int64_t kMaxTableRows = int64_t{1} << 40;
inline constexpr int64_t kMaxMinCount = 1 << 24;  // Counts travel as floats, exact up to here.
inline constexpr int kMaxBuckets = 4096;
// The largest payload with rows: a bucket, or what one pull or push has for one shard.
inline constexpr int64_t kMaxRowsBytes = int64_t{1} << 30;

inline bool IsPossible(const TableSpec& table) {
  const bool admits_all = table.min_count == 1 && table.expire_after_steps == 0;
  return (!table.rows || (1 <= *table.rows && *table.rows <= kMaxTableRows && admits_all)) &&
         1 <= table.width && table.width <= kMaxTableWidth && 0 <= table.init_std &&
         table.init_std <= 1e9 && (!table.padding_id || table.Has(*table.padding_id)) &&
         1 <= table.min_count && table.min_count <= kMaxMinCount && 0 <= table.expire_after_steps &&
         table.expire_after_steps <= INT32_MAX;
}

inline bool HasPossibleTables(const ParameterList& parameters) {
  const std::vector<TableSpec>& tables = parameters.tables();
  if (tables.empty()) return parameters.buckets() == 0;
  return std::ssize(tables) <= kMaxTables && 1 <= parameters.buckets() &&
         parameters.buckets() <= kMaxBuckets &&
         std::ranges::all_of(tables, [](const TableSpec& table) { return IsPossible(table); });
}

inline constexpr int kMaxBaseTextBytes = 4096;  // For a base's checksum, and for its name.

// Whether the manifest's base is possible, and its weights have a file of their own.
inline bool HasPossibleBaseAndWeightsFile(const Manifest& manifest) {
  constexpr int kMaxFileNameBytes = 200;
  const std::string& file = manifest.weights_file;
  return std::ssize(manifest.base_checksum) <= kMaxBaseTextBytes &&
         std::ranges::all_of(manifest.base_checksum, absl::ascii_isprint) &&
         std::ssize(manifest.base_name) <= kMaxBaseTextBytes && IsPlainFileName(file) &&
         std::ssize(file) <= kMaxFileNameBytes && file.ends_with(".safetensors") &&
         std::ranges::all_of(file, absl::ascii_isgraph) && !manifest.export_files.contains(file);
}

// Whether `steps` can be a step, a version or a number of steps.
inline bool IsStepCount(int64_t steps) { return 0 <= steps && steps <= INT32_MAX; }

inline bool IsPossible(const Position& position) {
  return IsStepCount(position.step) && IsStepCount(position.updates) &&
         IsStepCount(position.skipped_in_a_row) && IsStepCount(position.steps_at_loss_scale) &&
         IsStepCount(position.non_finite_steps) && 0 <= position.samples &&
         position.samples <= int64_t{1} << 62 && 0 <= position.loss_scale &&
         position.loss_scale <= INT32_MAX;
}

inline bool IsPossible(const Commit& commit) {
  for (int before = -1; const Idleness& idle : commit.idle) {
    if (idle.tensor <= before || idle.missed_updates < 1 ||
        idle.missed_updates > commit.position.updates) {
      return false;
    }
    before = idle.tensor;
  }
  return IsPossible(commit.position);
}

}  // namespace shoal

#endif  // COMMON_PROTOCOL_LIMITS_H_
