// The data sets of `shoal fetch`: where their publishers serve them, and how to check each file.
#ifndef TOOLS_CLI_FETCH_CATALOG_H_
#define TOOLS_CLI_FETCH_CATALOG_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace shoal::fetch {

// The most that a download, or a file unpacked from it, may hold.
inline constexpr int64_t kMaxBytes = 1 << 30;

// Fails, with the difference as its message, unless `content` is the published file's.
using Check = std::function<absl::Status(std::string_view content)>;
// The content of each of a file's URLs.
using Downloads = std::vector<std::string_view>;

struct PublishedFile {
  std::string name;
  Check check;
  std::vector<std::string> urls;
  std::function<absl::StatusOr<std::string>(const Downloads&)> extract;
};

// Returns each data set's files, under the name of the shipped config that trains on them.
std::map<std::string, std::vector<PublishedFile>> Catalog();

}  // namespace shoal::fetch

#endif  // TOOLS_CLI_FETCH_CATALOG_H_
