#ifndef WORKER_TASKS_IMAGE_IMAGE_SPLIT_H_
#define WORKER_TASKS_IMAGE_IMAGE_SPLIT_H_

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/base/row_split.h"
#include "worker/tasks/image/image_set.h"

namespace shoal::image {

// Folders grow, so an image file is held out by its content rather than by its place. That also
// keeps copies on one side. The images of an array are held out as rows are.
absl::StatusOr<RowSplit> SplitImageSet(const Config& config, const ImageSet& set);

}  // namespace shoal::image

#endif  // WORKER_TASKS_IMAGE_IMAGE_SPLIT_H_
