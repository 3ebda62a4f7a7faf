#include "common/protocol/transport/throttled_log.h"

#include "absl/strings/str_cat.h"

namespace shoal {
namespace {

constexpr absl::Duration kQuietTime = absl::Seconds(30);
constexpr size_t kMaxKinds = 16;

}  // namespace

void ThrottledLog::Add(const std::string& kind, std::string line, absl::Time now) {
  std::erase_if(kept_at_, [now](const auto& kept) {
    return absl::AbsDuration(now - kept.second) > kQuietTime;
  });
  if (kept_at_.size() >= kMaxKinds || !kept_at_.emplace(kind, now).second) {
    ++left_out_;
    return;
  }
  if (left_out_ > 0) {
    absl::StrAppend(&line, " (", std::exchange(left_out_, 0), " repeats left out)");
  }
  lines_.push_back(std::move(line));
}

}  // namespace shoal
