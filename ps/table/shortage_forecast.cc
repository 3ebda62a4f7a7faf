#include "ps/table/shortage_forecast.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace shoal::ps {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr absl::Duration kReadingInterval = absl::Milliseconds(250);

// Tables that take less than this on a machine are small.
constexpr int64_t kLeastLargeBytes = 64 * kMebibyte;
// Tables are growing once they have added this much on a machine that is short of memory.
constexpr int64_t kLeastGrowthBytes = 8 * kMebibyte;
// This much stays free for the heaps' next regions, threads, and the buffers of a checkpoint.
constexpr int64_t kBaseHeadroomBytes = 128 * kMebibyte;
// The readings that may pass before a job has stopped, apart from one for each open step.
constexpr int64_t kReadingsToStop = 3;

// Buckets with less than this say too little of the others.
constexpr int64_t kLeastSampleBytes = 16 * kMebibyte;
constexpr int64_t kFillingHeadroomBytes = 32 * kMebibyte;

std::string InMebibytes(int64_t bytes) { return absl::StrCat(bytes / kMebibyte, " MiB"); }

}  // namespace

absl::Status ShortageForecast::Observe(const TableMemory& memory, absl::Duration now) {
  const bool was_filled = memory.filled_buckets != memory_.filled_buckets;
  const int64_t peak_before = peak_stored_bytes_;
  memory_ = memory;
  peak_stored_bytes_ = std::max(peak_stored_bytes_, memory.stored_bytes);
  if (was_filled) {
    // Filling takes memory, but says nothing of how fast steps will.
    stored_bytes_when_ample_ = peak_stored_bytes_;
    if (reading_) {
      const int64_t added = peak_stored_bytes_ - peak_before;
      reading_->used_bytes += added;
      if (reading_->free_bytes) *reading_->free_bytes -= added;
    }
  }
  if (!probe_ || shortage_ || memory.filled_buckets == 0) return absl::OkStatus();
  ReadIfDue(now);
  if (!reading_->free_bytes) return absl::OkStatus();
  const int64_t free_bytes = std::max<int64_t>(
      0, *reading_->free_bytes - demands_.servers_on_machine * GrowthSinceReading());
  if (filling()) return CheckFilling(free_bytes);
  CheckGrowth(free_bytes);
  return absl::OkStatus();
}

int64_t ShortageForecast::GrowthSinceReading() const {
  return reading_ ? std::max<int64_t>(0, used_bytes() - reading_->used_bytes) : 0;
}

void ShortageForecast::ReadIfDue(absl::Duration now) {
  if (reading_ && now - reading_->at < kReadingInterval) return;
  recent_growth_ = std::max(GrowthSinceReading(), recent_growth_ / 4 * 3);
  reading_ = {now, used_bytes(), probe_()};
}

int64_t ShortageForecast::BytesOnceFilled() const {
  return memory_.stored_bytes / memory_.filled_buckets * memory_.buckets;
}

absl::Status ShortageForecast::CheckFilling(int64_t free_bytes) const {
  const int64_t needed = BytesOnceFilled();
  if (memory_.stored_bytes < kLeastSampleBytes || needed < kLeastLargeBytes ||
      needed + kFillingHeadroomBytes <= memory_.stored_bytes + free_bytes) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "not enough memory to load the tables: this server's share needs about ", InMebibytes(needed),
      " and room to grow, and it can get ", InMebibytes(memory_.stored_bytes + free_bytes),
      "; give it more memory, or use more servers on more machines"));
}

void ShortageForecast::CheckGrowth(int64_t free_bytes) {
  const int64_t servers = demands_.servers_on_machine;
  const int64_t growth_until_stop = servers * (kReadingsToStop + demands_.open_steps) *
                                    std::max(recent_growth_, GrowthSinceReading());
  // A step's pulls and pushes are each about as large as its sum.
  const int64_t for_step = servers * 2 * memory_.sum_bytes;
  const int64_t for_checkpoint =
      servers * demands_.dense_checkpoint_bytes +
      demands_.checkpoint_buckets * (memory_.stored_bytes / memory_.buckets);
  if (free_bytes >= kBaseHeadroomBytes + growth_until_stop + for_step + for_checkpoint) {
    stored_bytes_when_ample_ = peak_stored_bytes_;
    return;
  }
  if (servers * used_bytes() < kLeastLargeBytes) return;
  const bool rows_grow =
      servers * (peak_stored_bytes_ - stored_bytes_when_ample_) >= kLeastGrowthBytes;
  // A hold grows for a while even if the rows do not, so it counts only if it is about to fail.
  const bool hold_will_fail = memory_.held_bytes > 0 && free_bytes < growth_until_stop;
  if (rows_grow || hold_will_fail) {
    shortage_ = {memory_.stored_bytes + memory_.held_bytes, free_bytes};
  }
}

std::string ShortageForecast::DescribeNeed() const {
  if (memory_.stored_bytes + memory_.sum_bytes < kMebibyte) return "";
  if (filling() && memory_.filled_buckets > 0) {
    return absl::StrCat("this server's share of the tables needs about ",
                        InMebibytes(BytesOnceFilled()));
  }
  return absl::StrCat("this server's share of the tables took ",
                      InMebibytes(memory_.stored_bytes + memory_.held_bytes),
                      ", and the sums of its steps ", InMebibytes(memory_.sum_bytes));
}

}  // namespace shoal::ps
