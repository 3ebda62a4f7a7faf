#ifndef WORKER_CLIENT_CHUNK_FORMAT_H_
#define WORKER_CLIENT_CHUNK_FORMAT_H_

#include "common/config/cluster_config.h"
#include "common/protocol/chunk_layout.h"

namespace shoal::worker {

// Returns a chunk's format in a job whose weights are sent as `wire`. Statistics are never rounded,
// because they include counters and tables of constants.
inline WireFormat FormatOf(const ChunkLayout& layout, int chunk, WireFormat wire) {
  return layout.HoldsStatistics(chunk) ? WireFormat::kFp32 : wire;
}

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_CHUNK_FORMAT_H_
