// The commands of `shoal`. Each has a file of its own, and a line in main.cc.
#ifndef TOOLS_CLI_COMMANDS_H_
#define TOOLS_CLI_COMMANDS_H_

#include "common/base/command/command.h"

namespace shoal::cli {

Command TrainCommand();
Command RunScriptCommand();
Command EvalCommand();
Command PredictCommand();
Command PrepareCommand();
Command FetchCommand();
Command StatusCommand();
Command StopCommand();
Command ScaleCommand();
Command ExportCommand();
Command BenchCommand();
Command DoctorCommand();
Command KeygenCommand();

}  // namespace shoal::cli

#endif  // TOOLS_CLI_COMMANDS_H_
