#include "worker/io/images/fashion_mnist.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/installation.h"
#include "common/base/process/child.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/unpack.h"
#include "worker/io/hub/digest.h"
#include "worker/io/hub/download.h"
#include "worker/io/hub/environment.h"

namespace shoal {
namespace {

constexpr int64_t kMaxBytes = 64 << 20;

absl::StatusOr<std::string> ReadChecked(const std::string& path, const PublishedIdx::File& file) {
  absl::StatusOr<std::string> content = ReadUnpacked(path, kMaxBytes);
  if (content.ok() && hub::Sha256Hex(*content) == file.sha256) return content;
  return absl::InvalidArgumentError(
      absl::StrCat(content.ok() ? Printable(path) + ": its checksum is not the published one"
                                : content.status().message(),
                   "; delete the file to have it fetched again"));
}

// Runs `command`, which has deadlines of its own. The cache shows whether it worked.
void RunFallback(const std::vector<std::string>& command) {
  if (command.empty()) return;
  absl::StatusOr<Child> child = Child::Start(command, "");
  while (child.ok() && child->Running()) absl::SleepFor(absl::Milliseconds(50));
}

absl::StatusOr<std::string> Fetch(const PublishedIdx& source, const PublishedIdx::File& file,
                                  const hub::HttpOptions& http) {
  for (const std::string& folder : {source.cache_folder, source.system_folder}) {
    for (const std::string_view name :
         {absl::StripSuffix(file.name, ".gz"), std::string_view(file.name)}) {
      std::string path = absl::StrCat(folder, "/", name);
      if (PathExists(path)) return path;
    }
  }
  std::string path = absl::StrCat(source.cache_folder, "/", file.name);
  const absl::Status status = hub::DownloadFile(
      {.url = absl::StrCat(source.url, "/", file.name),
       .name = file.name,
       .path = path,
       .lock_path = absl::StrCat(source.cache_folder, "/.lock"),
       .max_bytes = kMaxBytes,
       .is_intact = [&file](const std::string& got) { return ReadChecked(got, file).ok(); }},
      http);
  if (!status.ok()) RunFallback(source.fallback_command);
  if (PathExists(path)) return path;
  return absl::UnavailableError(absl::StrCat(status.message(), "; or put the file into ",
                                             Printable(source.cache_folder), " by hand"));
}

}  // namespace

PublishedIdx FashionMnist(const std::string& cache_dir, Split split) {
  PublishedIdx source = {
      .cache_folder = absl::StrCat(hub::DataCacheFolder(cache_dir), "/", kFashionMnist),
      .system_folder = "/usr/share/datasets/fashion-mnist",
      .url = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
      .fallback_command = {InstalledPath("share/shoal/tools/cli/fetch/fashion-mnist"),
                           hub::DataCacheFolder(cache_dir)}};
  if (split == Split::kTrain) {
    source.images = {"train-images-idx3-ubyte.gz",
                     "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"};
    source.labels = {"train-labels-idx1-ubyte.gz",
                     "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"};
  } else {
    source.images = {"t10k-images-idx3-ubyte.gz",
                     "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"};
    source.labels = {"t10k-labels-idx1-ubyte.gz",
                     "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"};
  }
  return source;
}

std::vector<std::string> FashionMnistClasses() {
  return {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
          "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};
}

absl::StatusOr<IdxFiles> FetchPublishedIdx(const PublishedIdx& source,
                                           const hub::HttpOptions& http) {
  IdxFiles files;
  ASSIGN_OR_RETURN(files.images, Fetch(source, source.images, http));
  ASSIGN_OR_RETURN(files.labels, Fetch(source, source.labels, http));
  return files;
}

absl::StatusOr<LabeledImages> ReadPublishedIdx(const PublishedIdx& source, const IdxFiles& files) {
  ASSIGN_OR_RETURN(std::string images, ReadChecked(files.images, source.images));
  ASSIGN_OR_RETURN(std::string labels, ReadChecked(files.labels, source.labels));
  return ParseIdx(files, std::move(images), std::move(labels));
}

}  // namespace shoal
