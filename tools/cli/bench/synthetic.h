// Made-up training data for any task.
#ifndef TOOLS_CLI_BENCH_SYNTHETIC_H_
#define TOOLS_CLI_BENCH_SYNTHETIC_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal::bench {

// Downloads the model that the config names, if it does and the cache lacks it.
absl::Status FetchForSyntheticData(const Config& config);

// Writes whole batches into `folder`, an absolute path: samples of exactly data.max_length tokens,
// drawn evenly from the vocabulary's plain words, or 28x28 images. The vocabulary is made up too,
// unless it is a local one or the pretrained model's. Returns the overrides that make the job read
// them. `config` must set train.max_steps.
absl::StatusOr<std::vector<std::string>> WriteSyntheticData(const Config& config,
                                                            const std::string& folder);

}  // namespace shoal::bench

#endif  // TOOLS_CLI_BENCH_SYNTHETIC_H_
