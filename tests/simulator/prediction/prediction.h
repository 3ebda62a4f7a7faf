#ifndef TESTS_SIMULATOR_PREDICTION_PREDICTION_H_
#define TESTS_SIMULATOR_PREDICTION_PREDICTION_H_

#include "absl/status/statusor.h"
#include "tests/simulator/prediction/planned_job.h"

namespace shoal::simulator {

// Returns the mean time of a steady step. It runs the real coordinator, shards and workers' nodes
// on a virtual clock, with no faults, and fails if one of them gives up, as after a timeout.
absl::StatusOr<double> PredictStepSeconds(const PlannedJob& job);

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_PREDICTION_PREDICTION_H_
