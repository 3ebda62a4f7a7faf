#include "worker/io/images/idx.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "worker/io/files/data_files.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/unpack.h"

namespace shoal {
namespace {

constexpr char kUnsignedBytes = 0x08;

// Removes the header from `content` and returns the dimensions that it gives.
absl::StatusOr<std::vector<int64_t>> TakeHeader(const std::string& path, std::string& content) {
  if (content.size() < 4 || content[0] != 0 || content[1] != 0 || content[3] < 1) {
    return InputError(path, "is not an IDX file");
  }
  if (content[2] != kUnsignedBytes) {
    return InputError(path, "holds IDX values of type ", static_cast<uint8_t>(content[2]),
                      "; only unsigned bytes, type 8, are read");
  }
  std::vector<int64_t> dimensions(static_cast<uint8_t>(content[3]));
  const size_t header_bytes = 4 + 4 * dimensions.size();
  if (content.size() < header_bytes) return InputError(path, "ends inside its header");
  for (size_t at = 4; at < header_bytes; ++at) {
    int64_t& dimension = dimensions[at / 4 - 1];
    dimension = dimension << 8 | static_cast<uint8_t>(content[at]);
  }
  content.erase(0, header_bytes);
  int64_t size = 1;
  bool overflow = false;
  for (const int64_t extent : dimensions) overflow |= __builtin_mul_overflow(size, extent, &size);
  if (overflow || size != std::ssize(content)) {
    return InputError(path, "its header declares ", absl::StrJoin(dimensions, "x"), " values, but ",
                      content.size(), " follow");
  }
  if (size == 0) return InputError(path, "is empty");
  return dimensions;
}

bool IsImagesOf(Split split, const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  if (!absl::StrContains(name, "images")) return false;
  if (split == Split::kTrain) return absl::StrContains(name, "train");
  return absl::StrContains(name, "t10k") || absl::StrContains(name, "test");
}

}  // namespace

absl::StatusOr<IdxFiles> FindIdxImages(const std::string& path, Split split,
                                       std::string_view place) {
  // The files are picked by name, so a folder's subfolders do not matter.
  ASSIGN_OR_RETURN(std::vector<std::string> found,
                   ListDataFiles(IsDirectory(path) ? path + "/*" : path, place));
  if (IsDirectory(path)) {
    std::erase_if(found, [split](const std::string& file) {
      return IsClutter(file.substr(file.rfind('/') + 1)) || !IsImagesOf(split, file);
    });
  }
  // torchvision keeps each file both packed and unpacked.
  std::erase_if(found, [all = found](const std::string& file) {
    const std::string_view unpacked = WithoutPackedExtension(file);
    return unpacked != file && std::ranges::count(all, unpacked) > 0;
  });
  if (found.empty()) {
    return InputError(place, Printable(path), " has no file named like ",
                      split == Split::kTrain ? "train" : "t10k", "-images-idx3-ubyte");
  }
  if (found.size() > 1) return InputError(place, "name one images file of: ", Listed(found, 4));
  return IdxFiles{found.front()};
}

absl::StatusOr<IdxFiles> FindIdxFiles(const std::string& path, Split split,
                                      std::string_view place) {
  ASSIGN_OR_RETURN(const IdxFiles found, FindIdxImages(path, split, place));
  const std::filesystem::path images = found.images;
  const std::string name = images.filename();
  if (!absl::StrContains(name, "images")) {
    return InputError(place, Printable(found.images), " is not named like an IDX images file, ",
                      "such as train-images-idx3-ubyte, so its labels cannot be found");
  }
  const std::string labels =
      images.parent_path() /
      absl::StrReplaceAll(WithoutPackedExtension(name),
                          {{"images", "labels"}, {"idx3", "idx1"}, {"idx4", "idx1"}});
  if (PathExists(labels)) return IdxFiles{images, labels};
  for (const char* extension : kPackedExtensions) {
    if (PathExists(labels + extension)) return IdxFiles{images, labels + extension};
  }
  return InputError(place, "the labels file ", Printable(labels), " does not exist");
}

absl::StatusOr<LabeledImages> ReadIdx(const IdxFiles& files) {
  ASSIGN_OR_RETURN(std::string images, ReadUnpacked(files.images, kMaxDataFileBytes));
  if (files.labels.empty()) return ParseIdx(files, std::move(images), "");
  ASSIGN_OR_RETURN(std::string labels, ReadUnpacked(files.labels, kMaxDataFileBytes));
  return ParseIdx(files, std::move(images), std::move(labels));
}

absl::StatusOr<LabeledImages> ParseIdx(const IdxFiles& files, std::string images,
                                       std::string labels) {
  ASSIGN_OR_RETURN(std::vector<int64_t> shape, TakeHeader(files.images, images));
  std::vector<int64_t> label_shape = {shape[0]};
  if (files.labels.empty()) {
    labels.assign(shape[0], '\0');
  } else {
    ASSIGN_OR_RETURN(label_shape, TakeHeader(files.labels, labels));
  }
  if (shape.size() == 3) shape.push_back(1);
  if (shape.size() != 4 || std::max(shape[1], shape[2]) > LabeledImages::kMaxSide ||
      shape[3] > LabeledImages::kMaxChannels) {
    return InputError(files.images, "has dimensions ", absl::StrJoin(shape, "x"),
                      "; expected images, height and width (at most ", LabeledImages::kMaxSide,
                      "), and optionally channels (at most ", LabeledImages::kMaxChannels, ")");
  }
  if (label_shape != std::vector<int64_t>{shape[0]}) {
    return InputError(files.labels, "has ", absl::StrJoin(label_shape, "x"), " labels, but ",
                      Printable(files.images), " has ", shape[0], " images");
  }
  return LabeledImages{
      {static_cast<int>(shape[1]), static_cast<int>(shape[2]), static_cast<int>(shape[3])},
      std::move(images),
      std::move(labels)};
}

}  // namespace shoal
