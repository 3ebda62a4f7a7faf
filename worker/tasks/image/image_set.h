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
    std::string place;  // Where it first appears.
  };

  std::string source;  // A path.
  std::string format;  // For people.
  int64_t size = 0;    // At least 1.
  std::shared_ptr<const ImageStore> store;
  std::optional<ImageSize> shape;  // Unless each has its own.

  // A prediction's input has neither.
  std::vector<Label> labels;
  std::vector<int32_t> label_of;  // For each image, among those.

  std::vector<std::string> published_classes;  // What its numbered labels stand for, if it says.
  std::vector<std::string> ids;                // As JSON. Only of pictures to predict.
  std::vector<uint64_t> hashes;                // Only of pictures.
  std::vector<std::string> notes;              // On what was left out.
};

// Does what is slow and can be shared: downloads, and checks pictures.
absl::Status FetchImages(const Config& config, Split split);

absl::StatusOr<ImageSet> ReadImages(const Config& config, Split split);

// "28x28 with 1 channel".
std::string DescribeImages(const ImageSize& shape);

}  // namespace shoal::image

#endif  // WORKER_TASKS_IMAGE_IMAGE_SET_H_
