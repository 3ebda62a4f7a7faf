#ifndef PS_TABLE_BUCKET_SHARE_H_
#define PS_TABLE_BUCKET_SHARE_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/tables/buckets.h"

namespace shoal::ps {

// The buckets that one shard holds: of the model's `buckets`, `first` and every `stride`th after
// it. Their indices count from 0. They are split into groups, so that threads can work on one table
// at once, each on the buckets of another group.
class BucketShare {
 public:
  struct Place {
    int16_t index = -1;  // -1 for another shard's bucket.
    int16_t group = 0;
  };

  BucketShare(int buckets, int first, int stride, int most_groups)
      : first_(first),
        stride_(stride),
        size_(std::max(0, (buckets - first + stride - 1) / stride)),
        groups_(std::max(1, std::min(most_groups, size_))),
        places_(buckets) {
    for (int index = 0; index < size_; ++index) {
      places_[BucketAt(index)] = {static_cast<int16_t>(index),
                                  static_cast<int16_t>(index * groups_ / size_)};
    }
  }

  int size() const { return size_; }
  int groups() const { return groups_; }
  int all_buckets() const { return static_cast<int>(places_.size()); }
  int BucketAt(int index) const { return first_ + index * stride_; }
  Place PlaceOf(int64_t id) const { return places_[BucketOf(id, all_buckets())]; }

 private:
  int first_;
  int stride_;
  int size_;
  int groups_;
  std::vector<Place> places_;  // One for each of the model's buckets.
};

}  // namespace shoal::ps

#endif  // PS_TABLE_BUCKET_SHARE_H_
