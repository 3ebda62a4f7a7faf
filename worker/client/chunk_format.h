#ifndef WORKER_CLIENT_CHUNK_FORMAT_H_
#define WORKER_CLIENT_CHUNK_FORMAT_H_

#include "common/config/config.h"
#include "common/protocol/chunk_layout.h"

namespace shoal {

// How a chunk travels when weights travel as `wire`. Statistics are never rounded: among them are
// counters and tables of constants.
inline WireFormat FormatOf(const ChunkLayout& layout, int chunk, WireFormat wire) {
  return layout.HoldsStatistics(chunk) ? WireFormat::kFp32 : wire;
}

}  // namespace shoal

#endif  // WORKER_CLIENT_CHUNK_FORMAT_H_
