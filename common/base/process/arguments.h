#ifndef COMMON_BASE_PROCESS_ARGUMENTS_H_
#define COMMON_BASE_PROCESS_ARGUMENTS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace shoal {

// A command line as RunCommand has parsed it. A flag that takes no value has the empty one.
struct Arguments {
  std::vector<std::string> positional;
  std::multimap<std::string, std::string, std::less<>> flags;  // Names have no dashes.
  size_t after_dashes = 0;  // How many of the positional words followed a `--`.

  // Returns the last value that the flag was given.
  std::optional<std::string> Flag(std::string_view name) const;
  absl::StatusOr<int> IntegerFlag(std::string_view name, int fallback, int min, int max) const;
};

// The flags that servers and workers share, with their defaults: all cores, and ten minutes.
absl::StatusOr<int> ThreadsFlag(const Arguments& arguments);
absl::StatusOr<absl::Duration> WaitFlag(const Arguments& arguments);
// The key's path is that of --key-file, else SHOAL_KEY_FILE; it is empty if neither is set.
std::string KeyFileFlag(const Arguments& arguments);

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_ARGUMENTS_H_
