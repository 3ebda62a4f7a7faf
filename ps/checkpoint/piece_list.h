#ifndef PS_CHECKPOINT_PIECE_LIST_H_
#define PS_CHECKPOINT_PIECE_LIST_H_

#include <cstdint>
#include <vector>

#include "common/protocol/messages.h"

namespace shoal::ps {

// What a checkpoint's index says of each piece of its files, so that any server can find and check
// the pieces that it needs without reading the others.
struct PieceList {
  int shards = 1;
  std::vector<uint64_t> array_checksums;  // By PartLayout::NumberOf.
  // A checkpoint of one shard has an entry in both of these for each of kArrayFiles.
  std::vector<uint64_t> header_checksums;
  std::vector<uint64_t> file_checksums;
  std::vector<SavedPiece> buckets;  // Each bucket as it was at `base_step`, or now if that is 0.
  int64_t base_step = 0;
  std::vector<SavedPiece> changes;  // What has changed in each bucket since `base_step`.
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_PIECE_LIST_H_
