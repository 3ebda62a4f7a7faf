#include "tests/simulator/world.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal::simulator {

void World::After(absl::Duration delay, std::function<void()> action) {
  if (free_actions_.empty()) {
    free_actions_.push_back(actions_.size());
    actions_.emplace_back();
  }
  actions_[free_actions_.back()] = std::move(action);
  events_.push_back({now_ + delay, ++scheduled_, free_actions_.back()});
  free_actions_.pop_back();
  std::push_heap(events_.begin(), events_.end());
}

void World::RunNext() {
  std::pop_heap(events_.begin(), events_.end());
  const Event event = events_.back();
  events_.pop_back();
  now_ = event.at;
  free_actions_.push_back(event.action);
  std::exchange(actions_[event.action], nullptr)();
}

void World::Fail(std::string_view what) {
  if (!failure_.empty()) return;
  failure_ = what;
  Trace(absl::StrCat("FAILED: ", what));
}

void World::Count(std::string_view what) {
  ++counts_[what];
  Trace(what);
}

void World::Trace(std::string_view line) {
  if (tracing()) *trace_ << std::fixed << absl::ToDoubleSeconds(now_) << ' ' << line << '\n';
}

}  // namespace shoal::simulator
