// The commands that `shoal` runs itself.
#ifndef TOOLS_CLI_COMMANDS_H_
#define TOOLS_CLI_COMMANDS_H_

#include "common/base/process/arguments.h"

namespace shoal {

Command TrainCommand();
Command EvalCommand();
Command PredictCommand();
Command PrepareCommand();
Command StatusCommand();
Command StopCommand();
Command ScaleCommand();
Command ExportCommand();
Command BenchCommand();
Command DoctorCommand();
Command KeygenCommand();

}  // namespace shoal

#endif  // TOOLS_CLI_COMMANDS_H_
