// The images that `data.train` or `data.eval` names.
#ifndef WORKER_TASKS_IMAGE_IMAGE_SET_H_
#define WORKER_TASKS_IMAGE_IMAGE_SET_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/images/image.h"
#include "worker/io/images/image_store.h"

namespace shoal::image {

struct ImageSet {
  struct Label {
    std::string name;
    std::string place;  // Where the label first appears.
  };

  std::string source;  // The path that the images were read from.
  std::string format;  // The format's name in a note.
  int64_t size = 0;    // A set has at least one image.
  std::shared_ptr<const ImageStore> store;
  std::optional<ImageSize> shape;  // Unset if each image has its own shape.

  // A prediction's input has no labels.
  std::vector<Label> labels;
  std::vector<int32_t> label_of;  // Each image's index in `labels`.

  std::vector<std::string> published_classes;  // The names that the data set gives its labels.
  std::vector<std::string> ids;                // The JSON ids of image files to predict.
  std::vector<uint64_t> hashes;                // The hashes of image files; none for arrays.
  std::vector<std::string> notes;              // Notes on what was left out.
};

// Does what is slow and can be shared: downloads, and checks image files.
absl::Status FetchImages(const Config& config, Split split);

absl::StatusOr<ImageSet> ReadImages(const Config& config, Split split);

// Describes `shape`, as in "28x28 with 1 channel".
std::string DescribeImages(const ImageSize& shape);

}  // namespace shoal::image

#endif  // WORKER_TASKS_IMAGE_IMAGE_SET_H_
