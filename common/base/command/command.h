// The declaration of a command line, from which CLI11 parses it and writes its --help.
#ifndef COMMON_BASE_COMMAND_COMMAND_H_
#define COMMON_BASE_COMMAND_COMMAND_H_

#include <functional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/base/process/arguments.h"

namespace shoal {

struct FlagSpec {
  std::string_view name;   // Without the dashes.
  std::string_view value;  // What --help calls the value. Empty for a flag that takes none.
  std::string_view help;
  bool required = false;
};

// Flags that mean the same in several commands.
inline constexpr FlagSpec kAdvertiseFlag = {
    "advertise", "HOST", "the name by which others reach this machine, if not that of --listen"};
inline constexpr FlagSpec kAllowChangeFlag = {
    "allow-change", "KEY", "resume although this key, which alters the result, has changed"};
inline constexpr FlagSpec kKeyFileFlag = {
    "key-file", "FILE", "the job's key (default: $SHOAL_KEY_FILE, else RUN_DIR's, else your own)"};
inline constexpr FlagSpec kMetricsFlag = {
    "metrics", "[HOST:]PORT", "serve /metrics and /healthz; on loopback unless HOST is given"};
inline constexpr FlagSpec kNameFlag = {"name", "NAME",
                                       "shown for this process by `shoal status --json`"};

struct Command {
  std::string_view name;     // As users type it, such as "shoal train".
  std::string_view summary;  // The line in its parent's --help.
  // The beginning of --help, after "Usage: " and the name.
  std::string_view usage;
  std::string_view operand;  // The name of a positional word that must be given, if there is one.
  bool takes_more_words = false;
  // If set, `run` gets every word as positional, even --help, to hand to another program.
  bool forwards = false;
  std::vector<FlagSpec> flags;
  std::string_view footer;  // The end of --help.
  std::vector<Command> subcommands;
  std::function<absl::Status(const Arguments&)> run;  // Unset if there are subcommands.
};

// Parses what follows argv[0], answers --help and --version or else runs the command, prints any
// error, and returns the exit status.
int RunCommand(const Command& command, int argc, const char* const* argv);

}  // namespace shoal

#endif  // COMMON_BASE_COMMAND_COMMAND_H_
