#ifndef PS_TABLE_SHORTAGE_FORECAST_H_
#define PS_TABLE_SHORTAGE_FORECAST_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/protocol/messages.h"
#include "ps/table/table_memory.h"

namespace shoal::ps {

// Returns the bytes that the process could still get, if that is known.
using MemoryProbe = std::function<std::optional<int64_t>()>;

// Sees that a server's tables will outgrow its memory, while the job can still take a checkpoint.
// Tables that are small or do not grow are never the cause, however little is free.
class ShortageForecast {
 public:
  // What a term's placement means for the memory that a server must keep free.
  struct Demands {
    int servers_on_machine = 1;  // Each of them is taken to grow as fast as this one.
    int64_t open_steps = 1;      // The steps that may still commit once the job is told to end.
    int checkpoint_buckets = 0;  // The buckets that a checkpoint may have on their way at once.
    int64_t dense_checkpoint_bytes = 0;
  };

  // Without a probe, nothing is ever short.
  ShortageForecast() = default;
  ShortageForecast(MemoryProbe probe, const Demands& demands)
      : probe_(std::move(probe)), demands_(demands) {}

  // Call with the memory of all copies after each commit and after each bucket that is filled. It
  // asks the probe at most four times a second. Fails if the copies cannot be filled.
  absl::Status Observe(const TableMemory& memory, absl::Duration now);

  // Stays set once it is.
  const std::optional<MemoryShortage>& shortage() const { return shortage_; }

  // Says how much memory the tables took when they were last observed, or need if they were being
  // filled. Empty if they took next to none.
  std::string DescribeNeed() const;

 private:
  // What `free_bytes` was at a time when the tables took `used_bytes`.
  struct Reading {
    absl::Duration at;
    int64_t used_bytes;
    std::optional<int64_t> free_bytes;
  };

  bool filling() const { return memory_.filled_buckets < memory_.buckets; }
  int64_t used_bytes() const { return peak_stored_bytes_ + memory_.held_bytes; }
  int64_t GrowthSinceReading() const;
  // Extrapolates from the buckets that are filled, since ids hash evenly.
  int64_t BytesOnceFilled() const;
  void ReadIfDue(absl::Duration now);
  absl::Status CheckFilling(int64_t free_bytes) const;
  void CheckGrowth(int64_t free_bytes);

  MemoryProbe probe_;
  Demands demands_;
  TableMemory memory_;
  // The memory of expired rows is used again, so the tables grow only beyond their peak.
  int64_t peak_stored_bytes_ = 0;
  int64_t stored_bytes_when_ample_ = 0;  // The peak when enough was last free.
  std::optional<Reading> reading_;
  int64_t recent_growth_ = 0;  // The most growth between two readings, which fades with each.
  std::optional<MemoryShortage> shortage_;
};

}  // namespace shoal::ps

#endif  // PS_TABLE_SHORTAGE_FORECAST_H_
