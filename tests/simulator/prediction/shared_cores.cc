#include "tests/simulator/prediction/shared_cores.h"

#include <algorithm>
#include <utility>

namespace shoal::simulator {

double SharedCores::Share() const {
  return cores_ / std::max(cores_, static_cast<double>(tasks_.size()));
}

void SharedCores::CatchUp() {
  served_ += Share() * absl::ToDoubleSeconds(world_.now() - std::exchange(counted_, world_.now()));
}

void SharedCores::Run(double seconds, std::function<void()> done) {
  CatchUp();
  tasks_.emplace(served_ + seconds, std::move(done));
  ScheduleFirst();
}

void SharedCores::ScheduleFirst() {
  const double left = std::max(0.0, tasks_.begin()->first - served_);
  world_.After(absl::Seconds(left / Share()), [this, schedule = ++schedules_] {
    if (schedule != schedules_) return;
    CatchUp();
    const auto first = tasks_.extract(tasks_.begin());
    if (!tasks_.empty()) ScheduleFirst();
    first.mapped()();
  });
}

}  // namespace shoal::simulator
