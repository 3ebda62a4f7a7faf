#ifndef PS_CHECKPOINT_ROW_BASE_H_
#define PS_CHECKPOINT_ROW_BASE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "ps/checkpoint/piece_list.h"

namespace shoal::ps {

// The files of rows of a full checkpoint. Later checkpoints have hard links to them, so each folder
// stays whole when others are removed or when it is copied.
class RowBase {
 public:
  // `pieces` describes the checkpoint of `step` in `run_dir`, which has just been published.
  RowBase(const std::string& run_dir, int64_t step, const PieceList& pieces);

  int64_t step() const { return step_; }
  int shards() const { return static_cast<int>(stamps_.size()); }
  const std::vector<SavedPiece>& buckets() const { return buckets_; }

  // Links the files into `folder`. Returns false, and leaves none there, if one has been removed or
  // written to since, or if the file system has no hard links.
  bool LinkInto(const std::string& run_dir, const std::string& folder) const;

 private:
  using Stamp = std::pair<uintmax_t, std::filesystem::file_time_type>;

  static Stamp StampOf(const std::string& path);

  int64_t step_;
  int64_t holding_step_;  // The newest checkpoint that has the files.
  std::vector<SavedPiece> buckets_;
  std::vector<Stamp> stamps_;  // By shard.
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_ROW_BASE_H_
