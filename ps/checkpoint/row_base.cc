#include "ps/checkpoint/row_base.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "ps/checkpoint/checkpoint.h"

namespace shoal::ps {
namespace {

std::string RowsPath(const std::string& folder, int shard) {
  return absl::StrCat(folder, "/", BucketsFileOf(shard, /*changes_only=*/false));
}

}  // namespace

RowBase::RowBase(const std::string& run_dir, int64_t step, const PieceList& pieces)
    : step_(pieces.base_step != 0 ? pieces.base_step : step),
      holding_step_(step),
      buckets_(pieces.buckets) {
  for (int shard = 0; shard < pieces.shards; ++shard) {
    stamps_.push_back(StampOf(RowsPath(CheckpointPath(run_dir, step), shard)));
  }
}

RowBase::Stamp RowBase::StampOf(const std::string& path) {
  std::error_code ignored;
  return {std::filesystem::file_size(path, ignored),
          std::filesystem::last_write_time(path, ignored)};
}

bool RowBase::LinkInto(const std::string& run_dir, const std::string& folder) const {
  for (int shard = 0; shard < shards(); ++shard) {
    const std::string source = RowsPath(CheckpointPath(run_dir, holding_step_), shard);
    if (StampOf(source) != stamps_[shard] ||
        link(source.c_str(), RowsPath(folder, shard).c_str()) != 0) {
      while (shard > 0) unlink(RowsPath(folder, --shard).c_str());
      return false;
    }
  }
  return true;
}

}  // namespace shoal::ps
