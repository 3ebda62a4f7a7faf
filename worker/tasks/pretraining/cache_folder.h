// Lets any number of processes, on any hosts, build one file at once without a lock. Each writes a
// file of its own, and the first to finish gives its file the target's name.
#ifndef WORKER_TASKS_PRETRAINING_CACHE_FOLDER_H_
#define WORKER_TASKS_PRETRAINING_CACHE_FOLDER_H_

#include <string>

#include "absl/status/status.h"

namespace shoal::pretraining {

// A new name beside `target`, for one builder's file.
std::string PartialPath(const std::string& target);

// Gives the file at `partial` the name `target`, unless another file has it, which other hosts may
// have mapped. The name `partial` is gone afterwards.
absl::Status PublishUnlessPresent(const std::string& partial, const std::string& target);

// Removes the partial files in `folder` that nobody needs: those whose target exists, and those
// that have not been written for an hour.
void RemoveLeftovers(const std::string& folder);

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_CACHE_FOLDER_H_
