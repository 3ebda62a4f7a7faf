#include "worker/tasks/image/image_split.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/base/philox.h"
#include "worker/io/files/input_error.h"

namespace shoal::image {

absl::StatusOr<RowSplit> SplitImageSet(const Config& config, const ImageSet& set) {
  if (!config.data.eval_fraction || set.hashes.empty()) return SplitRows(config, set.size, "image");
  const PhiloxKey key = KeyFor(config.seed, RandomPurpose::kHoldout);
  std::vector<double> draws(set.size);
  std::ranges::transform(set.hashes, draws.begin(), [key](uint64_t hash) {
    return Philox(key, {static_cast<uint32_t>(hash), static_cast<uint32_t>(hash >> 32), 0, 0})[0] *
           0x1p-32;
  });
  const auto [lowest, highest] = std::ranges::minmax(draws);
  if (lowest == highest) {
    return InputError(config.Place("data.eval_fraction"), "needs two pictures that differ");
  }
  RowSplit split;
  for (int32_t image = 0; image < set.size; ++image) {
    const double draw = draws[image];
    const bool held = draw == lowest || (draw < *config.data.eval_fraction && draw < highest);
    (held ? split.eval : split.train).push_back(image);
  }
  return split;
}

}  // namespace shoal::image
