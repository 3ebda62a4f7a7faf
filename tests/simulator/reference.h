#ifndef TESTS_SIMULATOR_REFERENCE_H_
#define TESTS_SIMULATOR_REFERENCE_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "common/config/config.h"
#include "ps/coordinator/recorder.h"
#include "tests/simulator/reference_tables.h"
#include "tests/simulator/toy_model.h"

namespace shoal::simulator {

// The whole model after a step.
struct Version {
  ps::StepRecord record;
  std::vector<float> weights;
  std::vector<float> first_moment;
  std::vector<float> second_moment;
  ReferenceTables tables;

  // Whether `state` is that of the chunk or bucket in this version, in bits.
  bool Has(const ChunkLayout& layout, int chunk, const Payload& state) const;
  ToyModel::Result Compute(const ToyModel& model, const Lease& lease) const;
};

// Whether two commits are equal but for the time taken.
bool SameDecision(const Commit& a, const Commit& b);

Version FirstVersion(const Config& config, const ToyModel& model);

// What one server that holds the whole model makes of the next step's sum.
Version NextVersion(const Config& config, const ToyModel& model, const Version& before,
                    const Tally& tally, absl::Span<const float> sum, const RowGradients& row_sum,
                    int64_t oldest_read);

// Every version of a sync run on one worker, with no protocol.
std::vector<Version> ReferenceRun(Config config, const ToyModel& model);

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_REFERENCE_H_
