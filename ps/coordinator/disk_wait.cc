#include "ps/coordinator/disk_wait.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal::ps {
namespace {

// A try may move the whole model, so tries come less often as the wait goes on.
constexpr absl::Duration kShortestPause = absl::Seconds(1);
constexpr absl::Duration kLongestPause = absl::Seconds(10);
constexpr absl::Duration kNoteInterval = absl::Minutes(1);

}  // namespace

bool DiskWait::Repeats(const absl::Status& outcome, absl::Duration now, absl::Duration limit) {
  const absl::Duration waited = now - since_.value_or(now);
  if (!absl::IsResourceExhausted(outcome) || waited >= limit) {
    *this = {};
    return false;
  }
  if (!since_) since_ = now;
  next_try_ = now + std::clamp(waited / 4, kShortestPause, kLongestPause);
  if (now >= next_note_) {
    next_note_ = now + kNoteInterval;
    note_ = absl::StrCat(outcome.message(), "; waiting for room and trying again, for up to ",
                         absl::FormatDuration(absl::Ceil(limit - waited, absl::Seconds(1))));
  }
  return true;
}

std::optional<std::string> DiskWait::TakeNote() { return std::exchange(note_, std::nullopt); }

}  // namespace shoal::ps
