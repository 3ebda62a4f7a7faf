#include "common/base/process/arguments.h"

#include <getopt.h>

#include <iostream>
#include <new>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal {
namespace {

absl::StatusOr<Arguments> Parse(const Command& command, int argc, char** argv) {
  constexpr int kPositional = 1;
  constexpr int kFlag = 2;
  std::vector<option> options = {{"help", no_argument, nullptr, 'h'},
                                 {"version", no_argument, nullptr, kFlag}};
  for (const std::string& flag : command.flags) {
    options.push_back({flag.c_str(), required_argument, nullptr, kFlag});
  }
  for (const std::string& flag : command.switches) {
    options.push_back({flag.c_str(), no_argument, nullptr, kFlag});
  }
  options.push_back({});

  Arguments arguments;
  optind = 0;
  for (int found, index = 0;
       (found = getopt_long(argc, argv, "-:h", options.data(), &index)) != -1;) {
    if (found == kPositional) {
      arguments.positional.emplace_back(optarg);
    } else if (found == kFlag || found == 'h') {
      arguments.flags.emplace(found == 'h' ? "help" : options[index].name, optarg ? optarg : "");
    } else {
      const bool is_short = found == '?' && optopt > kFlag;
      const std::string flag =
          is_short ? std::string{'-', static_cast<char>(optopt)} : argv[optind - 1];
      return absl::InvalidArgumentError(
          absl::StrCat(found == ':' ? "a value must follow " : "unknown flag ", Quoted(flag),
                       "; see ", command.name, " --help"));
    }
  }
  arguments.positional.insert(arguments.positional.end(), argv + optind, argv + argc);
  arguments.after_dashes = argc - optind;
  return arguments;
}

absl::Status Run(const Command& command, int argc, char** argv) {
  ASSIGN_OR_RETURN(const Arguments arguments, Parse(command, argc, argv));
  if (arguments.Flag("help")) {
    std::cout << command.usage;
  } else if (arguments.Flag("version")) {
    std::cout << "shoal " << kVersion << "\n";
  } else {
    return command.run(arguments);
  }
  return absl::OkStatus();
}

}  // namespace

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

int RunCommand(const Command& command, int argc, char** argv) {
  try {
    return Conclude(Run(command, argc, argv));
  } catch (const std::bad_alloc&) {
    return Conclude(absl::ResourceExhaustedError("out of memory"));
  }
}

}  // namespace shoal
