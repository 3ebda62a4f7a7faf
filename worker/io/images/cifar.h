// The binary versions of CIFAR-10 and CIFAR-100 (Krizhevsky 2009).
#ifndef WORKER_IO_IMAGES_CIFAR_H_
#define WORKER_IO_IMAGES_CIFAR_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "worker/io/images/image.h"

namespace shoal {

struct CifarImages {
  LabeledImages images;                  // The labels of CIFAR-100 are its fine ones.
  std::vector<std::string> class_names;  // The names in the list beside the files, if any.
};

// Whether `path` is a folder with files that have the publisher's names, or names .bin files that
// hold whole records.
bool LooksLikeCifar(const std::string& path);

// Reads a folder of CIFAR files, a file or a glob. Errors begin with `place` or the file.
absl::StatusOr<CifarImages> ReadCifar(const std::string& path, Split split, std::string_view place);

// Appends the records of the file at `path`.
absl::Status ParseCifar(std::string_view bytes, const std::string& path, LabeledImages& images);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_CIFAR_H_
