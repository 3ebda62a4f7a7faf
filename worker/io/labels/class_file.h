#ifndef WORKER_IO_LABELS_CLASS_FILE_H_
#define WORKER_IO_LABELS_CLASS_FILE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace shoal {

struct ListedClass {
  std::string name;
  std::string place;
};

// Reads the file that `data.labels` names. It has a name on each line, or is JSON: a list of names,
// or an object that maps numbers to names or names to numbers.
absl::StatusOr<std::vector<ListedClass>> ReadClassFile(const std::string& path);

}  // namespace shoal

#endif  // WORKER_IO_LABELS_CLASS_FILE_H_
