// What a model's config.json calls the rows of its head, and which of them a job can keep.
#ifndef WORKER_TASKS_BASE_CLASS_NAMES_H_
#define WORKER_TASKS_BASE_CLASS_NAMES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "worker/io/files/json_file.h"

namespace shoal {

// transformers' placeholders for `count` classes that have no names: LABEL_0, LABEL_1 and so on.
std::vector<std::string> PlaceholderNames(int64_t count);

// The names that transformers gives the classes: those in `id2label`, else `num_labels`
// placeholders. There are none unless they are numbered from 0 without a gap.
std::vector<std::string> ClassNamesIn(const Json& fields);

// The best names that `fields` have for the head's rows. Where ClassNamesIn has only placeholders,
// real names may stand in timm's `label_names` or in `label2id`.
std::vector<std::string> HeadNamesIn(const Json& fields);

// What becomes of a stored head. By default it is kept as it is.
struct HeadReuse {
  std::string why_new;        // If this is not empty, the head starts from random weights.
  std::vector<int32_t> rows;  // If this is not empty, class i takes the stored row rows[i].
};

// Keeps a head only if it is known to be for the job's classes: by their names, in any order. A
// head with no names is known to be if the job's classes are its numbers, or if `order_is_given`,
// which says that the user or the data set has put them in order.
HeadReuse MatchClasses(const std::vector<std::string>& stored, const std::vector<std::string>& ours,
                       bool order_is_given);

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_CLASS_NAMES_H_
