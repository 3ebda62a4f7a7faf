#ifndef WORKER_IO_IMAGES_IMAGE_STORE_H_
#define WORKER_IO_IMAGES_IMAGE_STORE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "worker/io/images/image.h"

namespace shoal {

// An immutable set of images, before any crop or resizing.
class ImageStore {
 public:
  virtual ~ImageStore() = default;

  virtual absl::StatusOr<Image> Read(int32_t index) const = 0;
  virtual std::unique_ptr<ImageStore> Subset(absl::Span<const int32_t> indices) const = 0;
  // A FingerprintOf the content.
  virtual uint64_t Fingerprint() const = 0;
};

// `pixels` is laid out as in LabeledImages.
std::unique_ptr<ImageStore> StoreOfPixels(ImageSize shape, std::string pixels);

struct ImageFile {
  std::string path;
  uint64_t hash;  // The fingerprint of the file's bytes.
};

// Decodes a file whenever it is read, and fails if that has changed.
std::unique_ptr<ImageStore> StoreOfFiles(std::vector<ImageFile> files);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_IMAGE_STORE_H_
