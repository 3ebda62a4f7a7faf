#ifndef WORKER_TASK_HOLDOUT_IMAGE_SPLIT_H_
#define WORKER_TASK_HOLDOUT_IMAGE_SPLIT_H_

#include "absl/status/statusor.h"
#include "common/config.h"
#include "worker/data/labels/row_split.h"
#include "worker/task/image/image_set.h"

namespace shoal {

// Folders grow, so a picture is held out by its content rather than by its place. That also keeps
// copies on one side. The images of an array are held out as rows are.
absl::StatusOr<RowSplit> SplitImageSet(const Config& config, const ImageSet& set);

}  // namespace shoal

#endif  // WORKER_TASK_HOLDOUT_IMAGE_SPLIT_H_
