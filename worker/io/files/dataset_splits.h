// The splits of a data set, such as `train` and `test`, which only names tell apart.
#ifndef WORKER_IO_FILES_DATASET_SPLITS_H_
#define WORKER_IO_FILES_DATASET_SPLITS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/config/config.h"

namespace shoal {

// Whether `name` has a word such as "train", "dev" or "test".
bool NamesSplit(std::string_view name);

// Returns the index of the one of `splits` that `use` obviously means.
std::optional<size_t> ObviousSplit(const std::vector<std::string>& splits, Purpose use);

// What a name such as "train-00000-of-00004.parquet" or "test.arrow" says of its file.
struct ShardName {
  std::string split;  // The start of the name, or empty if it names no split.
  std::optional<int64_t> shards;
};

ShardName ParseShardName(std::string_view file_name);

}  // namespace shoal

#endif  // WORKER_IO_FILES_DATASET_SPLITS_H_
