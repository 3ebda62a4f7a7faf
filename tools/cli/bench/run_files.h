// Reads what a finished, traced job left in its output_dir.
#ifndef TOOLS_CLI_BENCH_RUN_FILES_H_
#define TOOLS_CLI_BENCH_RUN_FILES_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "tools/cli/bench/measurement.h"

namespace shoal::bench {

// Fills every field of a Measurement but peak_memory_bytes.
absl::StatusOr<Measurement> MeasureRun(const std::string& run_dir, int64_t warm_up);

}  // namespace shoal::bench

#endif  // TOOLS_CLI_BENCH_RUN_FILES_H_
