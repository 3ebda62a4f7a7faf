#include "worker/io/images/cifar.h"

#include <filesystem>

#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "worker/io/files/data_files.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/text_file.h"
#include "worker/io/files/unpack.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr ImageSize kShape = {32, 32, 3};
constexpr size_t kPlaneBytes = size_t{32} * 32;
constexpr size_t kImageBytes = 3 * kPlaneBytes;
constexpr int64_t kMaxNamesBytes = 1 << 20;

std::string PatternOf(const std::string& folder, Split split) {
  return folder + (split == Split::kTrain ? "/{data_batch_*,train}.bin" : "/{test_batch,test}.bin");
}

// Returns a label's bytes: 1 in CIFAR-10, 2 in CIFAR-100, or 0 if the records are not whole.
size_t LabelBytes(size_t file_bytes, const fs::path& path) {
  const bool ten = file_bytes % (kImageBytes + 1) == 0;
  const bool hundred = file_bytes % (kImageBytes + 2) == 0;
  if (file_bytes == 0 || (!ten && !hundred)) return 0;
  return hundred && (!ten || path.stem() == "train" || path.stem() == "test") ? 2 : 1;
}

absl::StatusOr<std::vector<std::string>> ClassNamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  for (const char* name : {"batches.meta.txt", "fine_label_names.txt"}) {
    if (!PathExists(folder / name)) continue;
    ASSIGN_OR_RETURN(const TextFile file, ReadTextFile(folder / name, kMaxNamesBytes));
    names = absl::StrSplit(file.text, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  }
  return names;
}

}  // namespace

bool LooksLikeCifar(const std::string& path) {
  if (IsDirectory(path)) {
    return PathExists(path + "/data_batch_1") ||
           ListDataFiles(PatternOf(path, Split::kTrain), "").ok() ||
           ListDataFiles(PatternOf(path, Split::kTest), "").ok();
  }
  const absl::StatusOr<std::vector<std::string>> files = ListDataFiles(path, "");
  if (!files.ok() || !files->front().ends_with(".bin")) return false;
  const fs::path first = files->front();
  std::error_code error;
  const size_t bytes = fs::file_size(first, error);
  return first.stem().string().find("_batch") != std::string::npos ||
         (!error && LabelBytes(bytes, first) > 0);
}

absl::StatusOr<CifarImages> ReadCifar(const std::string& path, Split split,
                                      std::string_view place) {
  if (PathExists(path + "/data_batch_1") && !PathExists(path + "/data_batch_1.bin")) {
    return InputError(
        place, Printable(path),
        " holds CIFAR's Python version, whose pickles are not read; use the binary version");
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> files,
                   ListDataFiles(IsDirectory(path) ? PatternOf(path, split) : path, place));
  CifarImages cifar;
  for (const std::string& file : files) {
    ASSIGN_OR_RETURN(const std::string bytes, ReadUnpacked(file, kMaxDataFileBytes));
    RETURN_IF_ERROR(ParseCifar(bytes, file, cifar.images));
    if (std::ssize(cifar.images.pixels) > kMaxDataFileBytes) {
      return InputError(place, "the files hold more than the limit of ",
                        Counted(kMaxDataFileBytes, "byte"));
    }
  }
  ASSIGN_OR_RETURN(cifar.class_names, ClassNamesIn(fs::path(files.front()).parent_path()));
  return cifar;
}

absl::Status ParseCifar(std::string_view bytes, const std::string& path, LabeledImages& images) {
  const size_t label_bytes = LabelBytes(bytes.size(), path);
  if (label_bytes == 0) {
    return InputError(path, "has ", Counted(std::ssize(bytes), "byte"),
                      ", but a CIFAR-10 file has 3,073 for each image, and a CIFAR-100 file 3,074");
  }
  images.shape = kShape;
  size_t next = images.pixels.size();
  images.pixels.resize(next + bytes.size() / (label_bytes + kImageBytes) * kImageBytes);
  for (; !bytes.empty(); bytes.remove_prefix(label_bytes + kImageBytes)) {
    const auto label = static_cast<uint8_t>(bytes[label_bytes - 1]);
    if (label >= (label_bytes == 1 ? 10 : 100)) {
      return InputError(path, "has the label ", int{label}, ", so it is not of CIFAR-",
                        label_bytes == 1 ? 10 : 100);
    }
    images.labels += static_cast<char>(label);
    for (size_t i = 0; i < kImageBytes; ++i) {
      images.pixels[next++] = bytes[label_bytes + i % 3 * kPlaneBytes + i / 3];
    }
  }
  return absl::OkStatus();
}

}  // namespace shoal
