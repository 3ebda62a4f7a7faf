#include "worker/backend/cpu/threads.h"

#include <algorithm>

#include "absl/log/check.h"

// OpenMP's own declarations. omp.h is private to the compiler, so clang-tidy cannot read g++'s.
extern "C" {
int omp_get_max_threads();
void omp_set_num_threads(int count);
}

namespace shoal::cpu {
namespace {

// This much work takes a few microseconds, which is what a parallel region costs.
constexpr int64_t kMinWorkPerThread = 16384;

}  // namespace

Threads::Threads(int count) : count_(count) { CHECK_GE(count, 1); }

int Threads::CountFor(int64_t work) const {
  return static_cast<int>(std::clamp<int64_t>(work / kMinWorkPerThread, 1, count_));
}

void Threads::Run(int parts, absl::FunctionRef<void(int)> body) const {
  if (parts == 1) return body(0);
  // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel for num_threads(count_) schedule(static, 1)
  for (int part = 0; part < parts; ++part) body(part);
}

void Threads::Split(int64_t items, int64_t grain, int64_t work,
                    absl::FunctionRef<void(int64_t, int64_t)> body) const {
  const int64_t grains = (items + grain - 1) / grain;
  const int parts = static_cast<int>(std::clamp<int64_t>(grains, 1, CountFor(work)));
  Run(parts, [&](int part) {
    body(grains * part / parts * grain, std::min(items, grains * (part + 1) / parts * grain));
  });
}

LibraryThreads::LibraryThreads(int count) : previous_(omp_get_max_threads()) {
  omp_set_num_threads(count);
}

LibraryThreads::~LibraryThreads() { omp_set_num_threads(previous_); }

}  // namespace shoal::cpu
