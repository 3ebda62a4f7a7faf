#include "common/protocol/chunk_layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace shoal {
namespace {

ChunkLayout LayoutOf(int64_t size) {
  ParameterList parameters;
  parameters.Add("weight", {size}, true);
  return ChunkLayout(parameters);
}

TEST(ChunkLayout, CoversTheSpaceAndSpreadsItEvenly) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t parameters = 1 + static_cast<int64_t>(random() % (2ULL << trial % 30));
    const int shards = 1 + trial % 9;
    const ChunkLayout layout = LayoutOf(parameters);
    std::vector<int64_t> sizes(shards);
    std::vector<int> counts(shards);
    int64_t covered = 0;
    for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
      ASSERT_EQ(layout.Offset(chunk), covered);
      ASSERT_GT(layout.Size(chunk), 0);
      covered += layout.Size(chunk);
      const int shard = ChunkLayout::ShardOf(chunk, shards);
      sizes[shard] += layout.Size(chunk);
      ASSERT_EQ(ChunkLayout::IndexInShard(chunk, shards), counts[shard]++);
    }
    EXPECT_EQ(covered, parameters);
    EXPECT_LE(std::ranges::max(sizes) - std::ranges::min(sizes), layout.all().chunk_size);
    for (int shard = 0; shard < shards; ++shard) {
      EXPECT_EQ(layout.all().CountOf(shard, shards), counts[shard]);
    }
  }
}

TEST(ChunkLayout, EachChunkIsTrainedOrFrozenAsAWhole) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    ParameterList parameters;
    for (int i = 0; i <= trial % 8; ++i) {
      parameters.Add("tensor", {1 + static_cast<int64_t>(random() % 900)}, true);
      if (random() % 2 == 0) parameters.Freeze(i);
    }
    const ChunkLayout layout(parameters);
    std::vector<int> uses(parameters.total_size());
    std::vector<int> frozen_counts(3);
    int64_t moments = 0;
    for (int chunk = 0; chunk < layout.chunks(); ++chunk) {
      const bool trained = layout.trained().Contains(chunk);
      ASSERT_NE(trained, layout.frozen().Contains(chunk));
      ASSERT_LE(layout.Size(chunk), (trained ? layout.trained() : layout.frozen()).chunk_size);
      for (int64_t i = layout.Offset(chunk); i < layout.Offset(chunk) + layout.Size(chunk); ++i) {
        ASSERT_EQ(parameters.Trains(i, i + 1), trained);
        ++uses[i];
      }
      if (trained) {
        ASSERT_EQ(layout.StateOffset(chunk, 1), moments);
        moments += layout.Size(chunk);
      } else {
        ++frozen_counts[chunk % 3];
      }
    }
    EXPECT_EQ(std::ranges::count(uses, 1), parameters.total_size());
    EXPECT_EQ(moments, parameters.Trained().total_size());
    for (int shard = 0; shard < 3; ++shard) {
      EXPECT_EQ(layout.frozen().CountOf(shard, 3), frozen_counts[shard]);
    }
  }
}

TEST(ChunkLayout, ASmallModelStillShardsAndALargeOneHasMebibyteChunks) {
  EXPECT_EQ(LayoutOf(62346).chunks(), 24);
  EXPECT_EQ(LayoutOf(110'000'000).all().chunk_size * sizeof(float), 1 << 20);
}

}  // namespace
}  // namespace shoal
