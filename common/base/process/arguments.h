#ifndef COMMON_BASE_PROCESS_ARGUMENTS_H_
#define COMMON_BASE_PROCESS_ARGUMENTS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace shoal {

// A parsed command line. Flags may stand anywhere, as `--name value` or `--name=value`.
struct Arguments {
  std::vector<std::string> positional;
  std::multimap<std::string, std::string, std::less<>> flags;  // Without their dashes.
  size_t after_dashes = 0;  // How many of the positional words followed a `--`.

  // The last value given.
  std::optional<std::string> Flag(std::string_view name) const;
  absl::StatusOr<int> IntegerFlag(std::string_view name, int fallback, int min, int max) const;
};

// The flags that servers and workers share, with their defaults: all cores, and ten minutes.
absl::StatusOr<int> ThreadsFlag(const Arguments& arguments);
absl::StatusOr<absl::Duration> WaitFlag(const Arguments& arguments);
// From --key-file, else SHOAL_KEY_FILE; else empty.
std::string KeyFileFlag(const Arguments& arguments);

struct Command {
  std::string_view name;  // As users type it.
  std::string_view usage;
  std::vector<std::string> flags;  // Those that take a value.
  std::function<absl::Status(const Arguments&)> run;
  std::vector<std::string> switches;  // Flags that take none.
};

// Parses what follows argv[0], handles --help and --version, runs the command, prints its error
// and returns the exit status.
int RunCommand(const Command& command, int argc, char** argv);

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_ARGUMENTS_H_
