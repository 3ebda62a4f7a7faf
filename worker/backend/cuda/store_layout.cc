#include "worker/backend/cuda/store_layout.h"

#include <algorithm>
#include <numeric>

namespace shoal::cuda {

StoreLayout::StoreLayout(const ps::StoreSpec& spec, int gpus)
    : places_(spec.chunks()), shares_(gpus) {
  // A trained parameter has a sum, and its three arrays twice. A frozen one has its weight twice.
  const auto cost = [&](int index) {
    return places_[index].flat.size() * (index < spec.trained_chunks() ? 7 : 2);
  };
  int64_t total = 0;
  for (int index = 0; index < spec.chunks(); ++index) {
    const int64_t offset = spec.layout.Offset(spec.ChunkAt(index));
    places_[index].flat = {offset, offset + spec.layout.Size(spec.ChunkAt(index))};
    total += cost(index);
  }
  std::vector<int> order(places_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int index) { return places_[index].flat.begin; });

  int64_t dealt = 0;
  for (const int index : order) {
    Place& place = places_[index];
    place.gpu = static_cast<int>((dealt + cost(index) / 2) * gpus / total);
    dealt += cost(index);
    Share& share = shares_[place.gpu];
    share.flat = {share.weights == 0 ? place.flat.begin : share.flat.begin, place.flat.end};
    place.weights_at = share.weights;
    place.trained_at = share.trained;
    share.weights += place.flat.size();
    if (index < spec.trained_chunks()) share.trained += place.flat.size();
  }
}

}  // namespace shoal::cuda
