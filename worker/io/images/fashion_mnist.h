// Fashion-MNIST (Xiao, Rasul and Vollgraf 2017; MIT licence), the one data set known by name.
#ifndef WORKER_IO_IMAGES_FASHION_MNIST_H_
#define WORKER_IO_IMAGES_FASHION_MNIST_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/io/hub/http.h"
#include "worker/io/images/idx.h"

namespace shoal {

inline constexpr std::string_view kFashionMnist = "fashion_mnist";

// A pair of IDX files that is published under a fixed address.
struct PublishedIdx {
  struct File {
    std::string name;
    // The checksum covers the unpacked content, since distributors pack it differently.
    std::string sha256;
  };

  std::string cache_folder;   // The folder that is searched first, and gets downloads.
  std::string system_folder;  // The folder that is searched second.
  std::string url;            // The address of the publisher's folder.
  // If the publisher cannot be reached, and this program exists, it may fill the cache folder.
  std::vector<std::string> fallback_command;
  File images;
  File labels;
};

// Describes a split's files. An empty `cache_dir` stands for the user's cache folder.
PublishedIdx FashionMnist(const std::string& cache_dir, Split split);

std::vector<std::string> FashionMnistClasses();

// Finds the files, downloading any that is in neither folder.
absl::StatusOr<IdxFiles> FetchPublishedIdx(const PublishedIdx& source,
                                           const hub::HttpOptions& http);

// Reads what FetchPublishedIdx found, and checks it against the checksums.
absl::StatusOr<LabeledImages> ReadPublishedIdx(const PublishedIdx& source, const IdxFiles& files);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_FASHION_MNIST_H_
