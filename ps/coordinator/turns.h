#ifndef PS_COORDINATOR_TURNS_H_
#define PS_COORDINATOR_TURNS_H_

#include <cstdint>
#include <optional>

#include "absl/time/time.h"

namespace shoal::ps {

// While another worker is expected, long sync steps are leased *in turns*: a worker gets its share
// as several short leases, so that work is left for the new worker whenever it comes. Times are
// Node::awake.
class Turns {
 public:
  // Says that a worker is likely to be ready for a share after about `wait`. It is expected until
  // it has come, and for two minutes at most.
  void ExpectWorker(absl::Duration now, absl::Duration wait) { expected_ = {now, wait}; }
  void OnWorkerReady() { expected_.reset(); }

  // Into how many leases a share is split that takes `seconds` of one of `workers`, if each lease
  // costs `overhead` more.
  int64_t Count(double seconds, int workers, absl::Duration overhead, absl::Duration now) const;

 private:
  struct Expectation {
    absl::Duration since;
    absl::Duration wait;
  };

  std::optional<Expectation> expected_;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_TURNS_H_
