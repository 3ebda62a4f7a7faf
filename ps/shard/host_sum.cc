#include "ps/shard/host_sum.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "common/optimizer/host_kernels.h"
#include "common/protocol/packing.h"
#include "common/tensors/bf16.h"

namespace shoal {

StepSum::StepSum(int chunks, int64_t chunk_size, bool fixed_point)
    : fixed_point_(fixed_point),
      stride_(chunk_size * value_bytes()),
      chunks_(chunks),
      summary_{std::vector<double>(chunks)} {
  Reset();
}

void StepSum::Reset() {
  const bool moves = !bytes_ || IsLent(bytes_);
  if (moves) bytes_.reset(new std::byte[chunks_.size() * stride_]);
  for (Chunk& chunk : chunks_) {
    chunk.leases.clear();
    chunk.samples = 0;
    if (moves) chunk.written.set();
  }
  complete_chunks_ = 0;
  summary_.oldest_read = std::numeric_limits<int64_t>::max();
}

void StepSum::Absorb(int index, int64_t size, const Push& push) {
  Chunk& chunk = chunks_[index];
  if (chunk.samples + push.lease.size() > push.lease.total) return;
  if (!chunk.leases.insert(push.lease.begin).second) return;
  if (chunk.samples > 0) {
    Add(index, size, push);
  } else if (push.packing.parts) {
    Clear(index, size);
    Add(index, size, push);
  } else {
    Overwrite(index, size, push);
  }
  chunk.samples += push.lease.size();
  summary_.oldest_read = std::min(summary_.oldest_read, push.read_version);
  if (chunk.samples == push.lease.total) Complete(index, size);
}

void StepSum::Overwrite(int index, int64_t size, const Push& push) {
  if (fixed_point_) {
    std::memcpy(Start<std::byte>(index), push.values.bytes().data(), push.values.size());
  } else {
    Unpack(push.packing, push.values, absl::MakeSpan(Start<float>(index), size));
  }
  chunks_[index].written.set();
}

void StepSum::Clear(int index, int64_t size) {
  Blocks& written = chunks_[index].written;
  for (int64_t first = 0; first < size; first += kNormBlock) {
    if (!written[first / kNormBlock]) continue;
    std::memset(Start<std::byte>(index) + first * value_bytes(), 0,
                std::min(kNormBlock, size - first) * value_bytes());
  }
  written.reset();
}

void StepSum::Add(int index, int64_t size, const Push& push) {
  Blocks& written = chunks_[index].written;
  ForEachPart(push.packing, size, [&](int64_t to, int64_t from, int64_t count) {
    if (fixed_point_) {
      AddInto(push.values.As<int64_t>().subspan(from, count),
              absl::MakeSpan(Start<int64_t>(index) + to, count));
    } else if (push.packing.format == WireFormat::kBf16) {
      AddBf16(push.values.As<uint16_t>().subspan(from, count), Start<float>(index) + to);
    } else {
      AddInto(push.values.As<float>().subspan(from, count),
              absl::MakeSpan(Start<float>(index) + to, count));
    }
    for (int64_t block = to / kNormBlock; block * kNormBlock < to + count; ++block) {
      written.set(block);
    }
  });
}

// Now, while the chunk is in the cache.
void StepSum::Complete(int index, int64_t size) {
  Blocks& written = chunks_[index].written;
  if (fixed_point_) {
    FixedPointToFloats(Start<std::byte>(index), size);
    written.set();
  }
  const absl::Span<const float> values(Start<float>(index), size);
  double norm = written.all() ? SquaredNorm(values) : 0;
  for (int64_t first = written.all() ? size : 0; first < size; first += kNormBlock) {
    if (written[first / kNormBlock]) norm += SquaredNorm(values.subspan(first, kNormBlock));
  }
  summary_.squared_norms[index] = norm;
  ++complete_chunks_;
}

Payload StepSum::Values(int index, int64_t size) const {
  return {bytes_, absl::MakeConstSpan(Start<float>(index), size)};
}

}  // namespace shoal
