#include "common/protocol/chunk_layout.h"

#include <algorithm>

namespace shoal {
namespace {

// A small model is cut into about this many, so that it still shards.
constexpr int64_t kSmallModelChunks = 24;
constexpr int64_t kGranule = 64;

int64_t ChunkSizeFor(int64_t parameters) {
  const int64_t granules = (parameters - 1) / (kSmallModelChunks * kGranule) + 1;
  return std::min(granules * kGranule, ChunkLayout::kMaxChunkSize);
}

}  // namespace

ChunkLayout::ChunkLayout(const ParameterList& parameters)
    : trained_(Cut(parameters, /*frozen=*/false)),
      frozen_(Cut(parameters, /*frozen=*/true)),
      buckets_(parameters.buckets()) {}

ChunkRange ChunkLayout::all() const {
  return {0, chunks(), std::max(trained_.chunk_size, frozen_.chunk_size)};
}

ChunkRange ChunkLayout::Cut(const ParameterList& parameters, bool frozen) {
  int64_t total = 0;
  for (const Parameter& tensor : parameters.tensors()) {
    if (tensor.frozen == frozen) total += tensor.size;
  }
  const int first = chunks();
  const int64_t chunk_size = ChunkSizeFor(total);
  int64_t covered = 0;
  for (const Parameter& tensor : parameters.tensors()) {
    if (tensor.frozen != frozen) continue;
    for (int64_t at = tensor.offset, end = at + tensor.size; at < end;) {
      const bool extends = chunks() > first && chunks_.back().size < chunk_size &&
                           chunks_.back().offset + chunks_.back().size == at &&
                           chunks_.back().statistics == tensor.is_statistic();
      if (!extends) chunks_.push_back({at, 0, covered, tensor.is_statistic()});
      const int64_t size = std::min(end - at, chunk_size - chunks_.back().size);
      chunks_.back().size += size;
      covered += size;
      at += size;
    }
  }
  return {first, chunks(), chunk_size};
}

}  // namespace shoal
