#include "worker/io/images/image_store.h"

#include <array>
#include <utility>

#include "common/base/files.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/input_error.h"
#include "worker/io/images/image_file.h"

namespace shoal {
namespace {

class PixelStore final : public ImageStore {
 public:
  PixelStore(ImageSize shape, std::string pixels) : shape_(shape), pixels_(std::move(pixels)) {}

  absl::StatusOr<Image> Read(int32_t index) const override {
    return Image{shape_, pixels_.substr(index * shape_.bytes(), shape_.bytes())};
  }

  std::unique_ptr<ImageStore> Subset(absl::Span<const int32_t> indices) const override {
    std::string pixels;
    pixels.reserve(indices.size() * shape_.bytes());
    for (const int32_t index : indices) {
      pixels.append(pixels_, index * shape_.bytes(), shape_.bytes());
    }
    return StoreOfPixels(shape_, std::move(pixels));
  }

  uint64_t Fingerprint() const override {
    return FingerprintOf(std::array{shape_.height, shape_.width, shape_.channels}, pixels_);
  }

 private:
  ImageSize shape_;
  std::string pixels_;
};

class FileStore final : public ImageStore {
 public:
  explicit FileStore(std::vector<ImageFile> files) : files_(std::move(files)) {}

  absl::StatusOr<Image> Read(int32_t index) const override {
    const auto& [path, hash] = files_[index];
    const absl::StatusOr<std::string> bytes = ReadFile(path, kMaxImageBytes);
    if (!bytes.ok()) return bytes.status();
    if (FingerprintOf(*bytes) != hash) return InputError(path, "has changed since it was checked");
    return DecodeImage(*bytes, path);
  }

  std::unique_ptr<ImageStore> Subset(absl::Span<const int32_t> indices) const override {
    std::vector<ImageFile> files;
    files.reserve(indices.size());
    for (const int32_t index : indices) files.push_back(files_[index]);
    return StoreOfFiles(std::move(files));
  }

  uint64_t Fingerprint() const override {
    std::vector<uint64_t> hashes;
    hashes.reserve(files_.size());
    for (const ImageFile& file : files_) hashes.push_back(file.hash);
    return FingerprintOf(hashes);
  }

 private:
  std::vector<ImageFile> files_;
};

}  // namespace

std::unique_ptr<ImageStore> StoreOfPixels(ImageSize shape, std::string pixels) {
  return std::make_unique<PixelStore>(shape, std::move(pixels));
}

std::unique_ptr<ImageStore> StoreOfFiles(std::vector<ImageFile> files) {
  return std::make_unique<FileStore>(std::move(files));
}

}  // namespace shoal
