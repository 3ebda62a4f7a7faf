#include "ps/shard/background_pass.h"

#include <algorithm>
#include <new>
#include <system_error>
#include <utility>

namespace shoal::ps {

BackgroundPass::BackgroundPass(int count, int threads, std::function<void(int)> visit,
                               std::shared_ptr<void> held)
    : visit_(std::move(visit)), held_(std::move(held)), visits_(count), remaining_(count) {
  try {
    for (int i = 0; i < std::min(threads, count); ++i) threads_.emplace_back([this] { Work(); });
  } catch (const std::system_error&) {
    return;  // The system gives no more threads, so those that there are and Await do the work.
  }
}

void BackgroundPass::Await(int number) {
  Visit& visit = visits_[number];
  visit.begun = true;
  const MutexLock lock(visit.mutex);
  if (visit.done) return;
  visit_(number);
  visit.done = true;
  if (--remaining_ == 0) held_.reset();
}

void BackgroundPass::Work() {
  try {
    for (int number = next_++; number < std::ssize(visits_); number = next_++) {
      if (!visits_[number].begun) Await(number);
    }
  } catch (const std::bad_alloc&) {
    return;  // Await repeats the visit on a thread that can report the failure.
  }
}

}  // namespace shoal::ps
