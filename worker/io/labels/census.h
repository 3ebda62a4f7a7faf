#ifndef WORKER_IO_LABELS_CENSUS_H_
#define WORKER_IO_LABELS_CENSUS_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "worker/io/labels/classes.h"

namespace shoal {

// Counts the labels of the training data, from which classes are chosen.
class LabelCensus {
 public:
  // Counts `label`, and calls `place` if it is new. Stops keeping new labels once there are far
  // more than there may be classes.
  void Add(std::string_view label, absl::FunctionRef<std::string()> place);

  // Returns the labels, but only the commonest of those with the same LooseLabelKey. Single letters
  // all stay, since `a` and `A` may well be two classes.
  SeenLabels Labels() const;

  // Lines for start-up on labels that are read as a class spelled otherwise, and on one that only
  // one row has, as a slip or a row of totals would.
  void AddNotes(const Classes& classes, std::vector<std::string>& notes) const;

 private:
  struct Entry {
    std::string place;
    int64_t count = 0;
  };

  std::map<std::string, Entry, std::less<>> entries_;
  int64_t total_ = 0;
};

}  // namespace shoal

#endif  // WORKER_IO_LABELS_CENSUS_H_
