#ifndef WORKER_IO_IMAGES_IMAGE_LIST_H_
#define WORKER_IO_IMAGES_IMAGE_LIST_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/io/images/image.h"

namespace shoal {

struct ImageList {
  std::string source;              // The folder, file or glob that was read.
  std::vector<std::string> paths;  // The images' paths, in byte order.
  // For each image, the folder directly in `source` that it is under, which may be none; or, if
  // `source` is no folder, the one that it is in.
  std::vector<std::string> folders;
  std::vector<std::string> others;  // Files that are named like no image, without clutter.
};

// Lists the images that a path or a glob names, or that lie at any depth in a folder; there may be
// none. Hidden files and folders are passed over. Errors begin with `place`.
absl::StatusOr<ImageList> ListImages(const std::string& path, std::string_view place);

// Returns the folder within `path` that is named for `split`, if `path` has one such as `train`
// with folders in it and no images of its own, and otherwise `path`. Fails if that folder could be
// a class too.
absl::StatusOr<std::string> FolderOfSplit(const std::string& path, Split split,
                                          std::string_view place);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_IMAGE_LIST_H_
