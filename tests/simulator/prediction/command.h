#ifndef TESTS_SIMULATOR_PREDICTION_COMMAND_H_
#define TESTS_SIMULATOR_PREDICTION_COMMAND_H_

namespace shoal::simulator {

// Runs `simulate predict`, whose flags follow argv[0], and returns the exit status.
int RunPredictCommand(int argc, const char* const* argv);

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_PREDICTION_COMMAND_H_
