#ifndef COMMON_PROTOCOL_TRANSPORT_THROTTLED_LOG_H_
#define COMMON_PROTOCOL_TRANSPORT_THROTTLED_LOG_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"

namespace shoal {

// Collects log lines about peers' faults, and drops repeats so that a peer cannot flood the log.
class ThrottledLog {
 public:
  // Keeps `line`, unless one of its `kind` was kept lately, or many of any kind were.
  void Add(const std::string& kind, std::string line, absl::Time now);

  std::vector<std::string> Take() { return std::exchange(lines_, {}); }

 private:
  std::map<std::string, absl::Time> kept_at_;
  int64_t left_out_ = 0;
  std::vector<std::string> lines_;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_THROTTLED_LOG_H_
