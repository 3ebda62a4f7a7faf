#include "ps/shard/host_sum.h"

#include <algorithm>
#include <cstring>

#include "common/protocol/packing.h"
#include "common/tensors/bf16.h"

namespace shoal::ps {

HostSum::HostSum(const StoreSpec& spec)
    : fixed_point_(spec.fixed_point),
      stride_(spec.layout.trained().chunk_size * value_bytes()),
      written_(spec.trained_chunks()),
      squared_norms_(spec.trained_chunks()) {}

void HostSum::Reuse() {
  if (bytes_ && !IsLent(bytes_)) return;
  bytes_.reset(new std::byte[written_.size() * stride_]);
  for (Blocks& blocks : written_) blocks.set();
}

void HostSum::Add(const ShardStore::Addend& addend, int64_t size) {
  if (addend.first && !addend.packing.parts) {
    Overwrite(addend, size);
  } else {
    if (addend.first) Clear(addend.index, size);
    Accumulate(addend, size);
  }
  // The norm is taken now, while the chunk is in the cache.
  if (addend.last) Complete(addend.index, size);
}

void HostSum::Overwrite(const ShardStore::Addend& addend, int64_t size) {
  const int index = addend.index;
  if (fixed_point_) {
    std::memcpy(Start<std::byte>(index), addend.values.bytes().data(), addend.values.size());
  } else {
    Unpack(addend.packing, addend.values, absl::MakeSpan(Start<float>(index), size));
  }
  written_[index].set();
}

void HostSum::Clear(int index, int64_t size) {
  Blocks& written = written_[index];
  for (int64_t first = 0; first < size; first += kNormBlock) {
    if (!written[first / kNormBlock]) continue;
    std::memset(Start<std::byte>(index) + first * value_bytes(), 0,
                std::min(kNormBlock, size - first) * value_bytes());
  }
  written.reset();
}

void HostSum::Accumulate(const ShardStore::Addend& addend, int64_t size) {
  const int index = addend.index;
  Blocks& written = written_[index];
  ForEachPart(addend.packing, size, [&](int64_t to, int64_t from, int64_t count) {
    if (fixed_point_) {
      AddInto(addend.values.As<int64_t>().subspan(from, count),
              absl::MakeSpan(Start<int64_t>(index) + to, count));
    } else if (addend.packing.format == WireFormat::kBf16) {
      AddBf16(addend.values.As<uint16_t>().subspan(from, count), Start<float>(index) + to);
    } else {
      AddInto(addend.values.As<float>().subspan(from, count),
              absl::MakeSpan(Start<float>(index) + to, count));
    }
    for (int64_t block = to / kNormBlock; block * kNormBlock < to + count; ++block) {
      written.set(block);
    }
  });
}

void HostSum::Complete(int index, int64_t size) {
  Blocks& written = written_[index];
  if (fixed_point_) {
    FixedPointToFloats(Start<std::byte>(index), size);
    written.set();
  }
  const absl::Span<const float> values(Start<float>(index), size);
  double norm = written.all() ? SquaredNorm(values) : 0;
  for (int64_t first = written.all() ? size : 0; first < size; first += kNormBlock) {
    if (written[first / kNormBlock]) norm += SquaredNorm(values.subspan(first, kNormBlock));
  }
  squared_norms_[index] = norm;
}

}  // namespace shoal::ps
