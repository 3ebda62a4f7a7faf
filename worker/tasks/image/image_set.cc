#include "worker/tasks/image/image_set.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"
#include "worker/io/hub/environment.h"
#include "worker/io/images/cifar.h"
#include "worker/io/images/fashion_mnist.h"
#include "worker/io/images/idx.h"
#include "worker/io/images/image_check.h"
#include "worker/io/images/image_file.h"
#include "worker/io/images/image_list.h"
#include "worker/tasks/image/spec/image_spec.h"

namespace shoal::image {
namespace {

constexpr size_t kMostNamedAsBroken = 10;

struct Request {
  Request(const Config& job, Split wanted)
      : config(job),
        split(wanted),
        labeled(job.purpose != Purpose::kPredict),
        path(split == Split::kTrain ? job.data.train : job.data.eval),
        place(labeled ? job.Place(split == Split::kTrain ? "data.train" : "data.eval")
                      : "--input") {}

  const Config& config;
  Split split;
  bool labeled;
  std::string path;
  std::string place;
};

absl::StatusOr<IdxFiles> FindIdx(const Request& request) {
  if (request.path == kFashionMnist) {
    return FetchPublishedIdx(FashionMnist(request.config.data.cache_dir, request.split),
                             hub::HttpOptionsFromEnvironment());
  }
  return (request.labeled ? FindIdxFiles : FindIdxImages)(request.path, request.split,
                                                          request.place);
}

// Data that is plainly in no other format is IDX, whose files may have any name.
std::string_view FormatOf(const Request& request) {
  const std::string& path = request.path;
  if (path == kFashionMnist) return "idx";
  // A prediction's input need not be like the job's data.
  if (request.labeled && request.config.data.format != "auto") {
    return request.config.data.format;
  }
  if (LooksLikeCifar(path)) return "cifar";
  if (IsImageName(path)) return "pictures";
  const absl::StatusOr<IdxFiles> idx = FindIdx(request);
  if (idx.ok()) return IsImageName(idx->images) ? "pictures" : "idx";
  if (PathExists(path) && !IsDirectory(path)) return "idx";
  const absl::StatusOr<ImageList> list = ListImages(path, request.place);
  const bool has_idx = list.ok() && list->paths.empty() &&
                       std::ranges::any_of(list->others, [](const std::string& file) {
                         return file.find("images", file.rfind('/')) != std::string::npos;
                       });
  return has_idx ? "idx" : "pictures";
}

ImageSet SetOfPixels(const Request& request, LabeledImages images, const std::string& labels_path) {
  ImageSet set = {.size = std::ssize(images.labels),
                  .store = StoreOfPixels(images.shape, std::move(images.pixels)),
                  .shape = images.shape};
  std::map<uint8_t, int32_t> indices;
  for (int64_t image = 0; request.labeled && image < set.size; ++image) {
    const auto [label, is_new] = indices.emplace(images.labels[image], set.labels.size());
    if (is_new) {
      set.labels.push_back(
          {absl::StrCat(int{label->first}), absl::StrCat(labels_path, ": image ", image + 1)});
    }
    set.label_of.push_back(label->second);
  }
  return set;
}

absl::StatusOr<ImageSet> ReadIdxSet(const Request& request) {
  const bool published = request.path == kFashionMnist;
  ASSIGN_OR_RETURN(const IdxFiles files, FindIdx(request));
  ASSIGN_OR_RETURN(
      LabeledImages images,
      published
          ? ReadPublishedIdx(FashionMnist(request.config.data.cache_dir, request.split), files)
          : ReadIdx(files));
  ImageSet set = SetOfPixels(request, std::move(images), files.labels);
  set.source = files.images;
  set.format = "IDX";
  if (published) set.published_classes = FashionMnistClasses();
  return set;
}

absl::StatusOr<ImageSet> ReadCifarSet(const Request& request) {
  ASSIGN_OR_RETURN(CifarImages cifar, ReadCifar(request.path, request.split, request.place));
  ImageSet set = SetOfPixels(request, std::move(cifar.images), request.path);
  set.source = request.path;
  set.format = "CIFAR";
  set.published_classes = std::move(cifar.class_names);
  return set;
}

// Moves GIFs, which torchvision's ImageFolder passes over too, to the list's other files. Those of
// a folder that has nothing else stay, so that a class is refused and does not vanish.
void PassOverGifs(ImageList& list) {
  std::vector<bool> is_gif(list.paths.size());
  std::set<std::string> folders_with_others;
  for (size_t i = 0; i < list.paths.size(); ++i) {
    is_gif[i] = absl::EndsWithIgnoreCase(list.paths[i], ".gif") &&
                !StartsLikeImage(ReadFile(list.paths[i], kMaxImageBytes).value_or(""));
    if (!is_gif[i]) folders_with_others.insert(list.folders[i]);
  }
  std::vector<std::string> paths = std::exchange(list.paths, {});
  std::vector<std::string> folders = std::exchange(list.folders, {});
  for (size_t i = 0; i < paths.size(); ++i) {
    const bool stray = is_gif[i] && folders_with_others.contains(folders[i]);
    (stray ? list.others : list.paths).push_back(std::move(paths[i]));
    if (!stray) list.folders.push_back(std::move(folders[i]));
  }
}

// Lists the image files that the job can use, if they are whole.
absl::StatusOr<ImageList> FindImageFiles(const Request& request) {
  std::string source = request.path;
  if (request.labeled) {
    ASSIGN_OR_RETURN(source, FolderOfSplit(source, request.split, request.place));
  }
  ASSIGN_OR_RETURN(ImageList all, ListImages(source, request.place));
  if (all.paths.empty()) {
    return InputError(
        request.place, Printable(source), " has no JPEG or PNG pictures, and no file named like ",
        request.split == Split::kTrain ? "train" : "t10k", "-images-idx3-ubyte or like CIFAR's");
  }
  PassOverGifs(all);
  if (!request.labeled) return all;
  ImageList list = {.source = source, .others = std::move(all.others)};
  for (size_t i = 0; i < all.paths.size(); ++i) {
    (all.folders[i].empty() ? list.others : list.paths).push_back(std::move(all.paths[i]));
    if (!all.folders[i].empty()) list.folders.push_back(std::move(all.folders[i]));
  }
  if (!list.paths.empty()) return list;
  return InputError(request.place, "the pictures in ", Printable(source),
                    " have no classes; put those of each class in a folder of its name");
}

absl::StatusOr<ImageSet> ReadImageFileSet(const Request& request) {
  ASSIGN_OR_RETURN(const ImageList list, FindImageFiles(request));
  const DataConfig& data = request.config.data;
  const bool skips_broken = request.config.task_settings.Of<Settings>().skip_broken_images;
  const std::vector<absl::StatusOr<uint64_t>> checks =
      CheckImages(list.paths, {.cache_folder = hub::DataCacheFolder(data.cache_dir) + "/pictures",
                               .threads = AvailableCores(),
                               .stop_at_broken = !skips_broken});
  ImageSet set = {.source = list.source, .format = "JPEG or PNG"};
  std::vector<ImageFile> files;
  std::map<std::string, int32_t> indices;
  for (size_t i = 0; i < checks.size(); ++i) {
    const absl::Status& fault = checks[i].status();
    if (absl::IsResourceExhausted(fault)) return fault;
    if (!fault.ok() && !skips_broken) {
      return absl::InvalidArgumentError(
          absl::StrCat(fault.message(), "; remove it, or set data.skip_broken_images"));
    }
    if (!fault.ok()) {
      if (set.notes.size() < kMostNamedAsBroken) {
        set.notes.push_back(absl::StrCat("Skipped ", fault.message()));
      }
      continue;
    }
    files.push_back({list.paths[i], *checks[i]});
    set.hashes.push_back(*checks[i]);
    if (!request.labeled) {
      set.ids.push_back(JsonText(list.paths[i]));
      continue;
    }
    const auto [label, is_new] = indices.emplace(list.folders[i], set.labels.size());
    if (is_new) set.labels.push_back({list.folders[i], list.paths[i]});
    set.label_of.push_back(label->second);
  }
  if (files.empty()) {
    return InputError(request.place,
                      "no picture can be read; the first: ", checks[0].status().message());
  }
  set.size = std::ssize(files);
  set.store = StoreOfFiles(std::move(files));
  if (const int64_t broken = std::ssize(checks) - set.size; broken > 0) {
    set.notes.push_back(absl::StrCat("Skipped in all: ", Counted(broken, "broken image")));
  }
  if (!list.others.empty()) {
    set.notes.push_back(absl::StrCat("Not pictures", request.labeled ? " of a class" : "",
                                     ", so passed over: ", Counted(std::ssize(list.others), "file"),
                                     ", such as ", Printable(list.others.front())));
  }
  return set;
}

}  // namespace

absl::Status FetchImages(const Config& config, Split split) {
  const Request request(config, split);
  const std::string_view format = FormatOf(request);
  if (format == "pictures") return ReadImageFileSet(request).status();
  return format == "idx" ? FindIdx(request).status() : absl::OkStatus();
}

absl::StatusOr<ImageSet> ReadImages(const Config& config, Split split) {
  const Request request(config, split);
  const std::string_view format = FormatOf(request);
  if (format == "pictures") return ReadImageFileSet(request);
  return format == "cifar" ? ReadCifarSet(request) : ReadIdxSet(request);
}

std::string DescribeImages(const ImageSize& shape) {
  return absl::StrCat(shape.height, "x", shape.width, " with ", Counted(shape.channels, "channel"));
}

}  // namespace shoal::image
