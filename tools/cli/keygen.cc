#include <iostream>

#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/protocol/transport/job_key.h"
#include "tools/cli/commands.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kUsage = R"(FILE

Writes a new job key to FILE, which only you can read. Whoever has the key can join a job that uses
it. Give it to each process with --key-file FILE, or in SHOAL_KEY_FILE.)";

absl::Status Run(const Arguments& arguments) {
  const std::string& path = arguments.positional[0];
  if (PathExists(path)) return absl::InvalidArgumentError(path + " exists, and is left as it is");
  ASSIGN_OR_RETURN(const JobKey key, JobKey::Generate());
  RETURN_IF_ERROR(key.Write(path));
  std::cout << "the key is in " << Printable(path) << "\n";
  return absl::OkStatus();
}

}  // namespace

Command KeygenCommand() {
  return {.name = "shoal keygen",
          .summary = "write a job key, for processes that are started by hand",
          .usage = kUsage,
          .operand = "FILE",
          .run = Run};
}

}  // namespace shoal::cli
