#ifndef WORKER_IO_LABELS_LABEL_LIST_H_
#define WORKER_IO_LABELS_LABEL_LIST_H_

#include <string>
#include <string_view>
#include <vector>

namespace shoal {

// The labels in one cell: split at `separator`, or a list, tuple or set as JSON, Python or NumPy
// prints it. They are trimmed, and none is empty.
std::vector<std::string> SplitLabelList(std::string_view cell, std::string_view separator);

}  // namespace shoal

#endif  // WORKER_IO_LABELS_LABEL_LIST_H_
