// IDX, the format of MNIST and its relatives.
#ifndef WORKER_IO_IMAGES_IDX_H_
#define WORKER_IO_IMAGES_IDX_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "worker/io/images/image.h"

namespace shoal {

struct IdxFiles {
  std::string images;
  std::string labels;  // The path is empty for images that have no labels.
};

// Finds a split's two files. `path` is an images file, whose labels file has "labels" and "idx1" in
// its name where that has "images" and "idx3"; or a folder of such files, with "train", or "t10k"
// or "test", in their names. Errors begin with `place`.
absl::StatusOr<IdxFiles> FindIdxFiles(const std::string& path, Split split, std::string_view place);

// Finds the images file as FindIdxFiles does, but no labels, so that the file may have any name.
absl::StatusOr<IdxFiles> FindIdxImages(const std::string& path, Split split,
                                       std::string_view place);

// The files may be packed: see ReadUnpacked.
absl::StatusOr<LabeledImages> ReadIdx(const IdxFiles& files);

// Parses the unpacked content of `files`.
absl::StatusOr<LabeledImages> ParseIdx(const IdxFiles& files, std::string images,
                                       std::string labels);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_IDX_H_
