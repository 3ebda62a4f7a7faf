#include "ps/table/page_heap.h"

#include <gtest/gtest.h>

#include <iterator>
#include <map>
#include <new>
#include <random>

namespace shoal::ps {
namespace {

TEST(PageHeap, GivesAlignedBlocksThatNeverOverlap) {
  std::mt19937 random(1);
  PageHeap heap;
  std::map<std::byte*, size_t> blocks;
  for (int round = 0; round < 3000; ++round) {
    if (blocks.size() > random() % 60) {
      const auto block = std::next(blocks.begin(), static_cast<int>(random() % blocks.size()));
      ASSERT_EQ(block->first[block->second - 1], static_cast<std::byte>(block->second));
      heap.Free(block->first, block->second);
      blocks.erase(block);
      continue;
    }
    const size_t bytes = 1 + random() % (size_t{1} << random() % 23);
    const auto [block, is_new] = blocks.emplace(heap.Allocate(bytes), bytes);
    ASSERT_TRUE(is_new);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(block->first) % PageHeap::kAlignment, 0);
    if (const auto after = std::next(block); after != blocks.end()) {
      ASSERT_LE(block->first + bytes, after->first);
    }
    if (block != blocks.begin()) {
      ASSERT_LE(std::prev(block)->first + std::prev(block)->second, block->first);
    }
    block->first[bytes - 1] = static_cast<std::byte>(bytes);
  }
}

TEST(PageHeap, JoinsFreedNeighboursToServeALargerBlock) {
  PageHeap heap;
  std::array<std::byte*, 4> blocks;
  for (std::byte*& block : blocks) block = heap.Allocate(1024);
  for (const int index : {0, 2, 1}) heap.Free(blocks[index], 1024);
  EXPECT_EQ(heap.Allocate(3072), blocks[0]);
}

TEST(PageHeap, ThrowsIfTheSystemRefuses) {
  PageHeap heap;
  EXPECT_THROW(heap.Allocate(size_t{1} << 60), std::bad_alloc);
}

}  // namespace
}  // namespace shoal::ps
