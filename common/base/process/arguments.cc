#include "common/base/process/arguments.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal {

std::optional<std::string> Arguments::Flag(std::string_view name) const {
  const auto [first, last] = flags.equal_range(name);
  if (first == last) return std::nullopt;
  return std::prev(last)->second;
}

absl::StatusOr<int> Arguments::IntegerFlag(std::string_view name, int fallback, int min,
                                           int max) const {
  const std::optional<std::string> text = Flag(name);
  if (!text) return fallback;
  if (int value; absl::SimpleAtoi(*text, &value) && min <= value && value <= max) return value;
  return absl::InvalidArgumentError(absl::StrCat("--", name, ": expected a whole number from ", min,
                                                 " to ", max, ", not ", Quoted(*text)));
}

absl::StatusOr<int> ThreadsFlag(const Arguments& arguments) {
  return arguments.IntegerFlag("threads", AvailableCores(), 1, 1024);
}

absl::StatusOr<absl::Duration> WaitFlag(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const int seconds, arguments.IntegerFlag("wait", 600, 1, 1'000'000'000));
  return absl::Seconds(seconds);
}

std::string KeyFileFlag(const Arguments& arguments) {
  return arguments.Flag("key-file").value_or(EnvironmentVariable("SHOAL_KEY_FILE"));
}

}  // namespace shoal
