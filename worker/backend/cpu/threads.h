#ifndef WORKER_BACKEND_CPU_THREADS_H_
#define WORKER_BACKEND_CPU_THREADS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace shoal::cpu {

// A share of OpenMP's threads, the caller included. `work` is roughly how many floats an operation
// passes over; one with little runs on the caller alone. Bodies must not throw.
class Threads {
 public:
  explicit Threads(int count);

  int count() const { return count_; }

  // How many threads `work` is worth.
  int CountFor(int64_t work) const;

  // Calls body(0) to body(parts - 1) side by side. `parts` is at most count().
  void Run(int parts, absl::FunctionRef<void(int part)> body) const;

  // Cuts [0, items) into one range for each thread used. Ranges begin at multiples of `grain`.
  void Split(int64_t items, int64_t grain, int64_t work,
             absl::FunctionRef<void(int64_t begin, int64_t end)> body) const;

 private:
  int count_;
};

// While it lives, oneDNN calls from this thread use `count` threads.
class LibraryThreads {
 public:
  explicit LibraryThreads(int count);
  LibraryThreads(const LibraryThreads&) = delete;
  LibraryThreads& operator=(const LibraryThreads&) = delete;
  ~LibraryThreads();

 private:
  int previous_;
};

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_THREADS_H_
