#ifndef TESTS_SIMULATOR_BACKGROUND_WORK_H_
#define TESTS_SIMULATOR_BACKGROUND_WORK_H_

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "ps/coordinator/recorder.h"
#include "tests/simulator/scenario.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// Makes one call of the recorder or the archive answer InProgress() for a while, in a scenario
// with slow files. That may outlast the timeouts of servers and workers.
class BackgroundWork {
 public:
  // The references must outlive the object. `name` is what the world counts each such work as.
  BackgroundWork(World& world, const Scenario& scenario, std::string_view name)
      : world_(world), slow_(scenario.slow_files), name_(name) {}

  // Begins the work unless it is under way. Returns OK once it has ended.
  absl::Status Continue() {
    if (!slow_) return absl::OkStatus();
    if (!ends_at_) {
      world_.Count(name_);
      ends_at_ = world_.now() + world_.random().Seconds(0.001, 3);
    }
    if (world_.now() < *ends_at_) return ps::InProgress();
    Abandon();
    return absl::OkStatus();
  }
  void Abandon() { ends_at_.reset(); }
  bool under_way() const { return ends_at_.has_value(); }

 private:
  World& world_;
  bool slow_;
  std::string_view name_;
  std::optional<absl::Duration> ends_at_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_BACKGROUND_WORK_H_
