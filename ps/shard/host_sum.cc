#include "ps/shard/host_sum.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "common/protocol/packing.h"
#include "common/tensors/bf16.h"

namespace shoal::ps {
namespace {

// Every step passes over all of the block, so huge pages save misses of the TLB and waste nothing.
std::shared_ptr<std::byte[]> AllocateBlock(size_t bytes) {
  constexpr size_t kHugePageBytes = 2 << 20;
  if (bytes < kHugePageBytes) return std::shared_ptr<std::byte[]>(new std::byte[bytes]);
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [bytes](std::byte* block) { munmap(block, bytes); }};
}

}  // namespace

std::vector<HostSum> HostSum::ForChunks(const StoreSpec& spec) {
  const size_t stride =
      spec.layout.trained().chunk_size * (spec.fixed_point ? sizeof(int64_t) : sizeof(float));
  const std::shared_ptr<std::byte[]> block = AllocateBlock(spec.trained_chunks() * stride);
  std::vector<HostSum> sums;
  sums.reserve(spec.trained_chunks());
  for (int index = 0; index < spec.trained_chunks(); ++index) {
    // Each part has a count of its own, so that a payload holds up only its own chunk.
    std::shared_ptr<std::byte[]> part(block.get() + index * stride, [block](std::byte*) {});
    sums.push_back({std::move(part), spec.layout.Size(spec.ChunkAt(index)), spec.fixed_point});
  }
  return sums;
}

HostSum::HostSum(std::shared_ptr<std::byte[]> bytes, int64_t size, bool fixed_point)
    : size_(size), fixed_point_(fixed_point), bytes_(std::move(bytes)) {
  written_.set();
}

void HostSum::Add(const ShardStore::Addend& addend) {
  if (addend.first) Begin();
  if (addend.first && !addend.packing.parts) {
    Overwrite(addend);
  } else {
    if (addend.first) Clear();
    Accumulate(addend);
  }
  // The norm is taken now, while the chunk is in the cache.
  if (addend.last) Complete();
}

std::optional<Payload> HostSum::KeepInBf16(absl::Span<const float> weights) {
  if (contents_ == Contents::kNothing && !IsLent(bytes_)) {
    ToBf16(weights, Start<uint16_t>());
    written_.set();
    contents_ = Contents::kWeights;
  }
  if (contents_ != Contents::kWeights) return std::nullopt;
  return Payload(bytes_, absl::MakeConstSpan(Start<uint16_t>(), size_));
}

void HostSum::Begin() {
  contents_ = Contents::kSum;
  if (lent_part_ != nullptr && !IsLent(lent_part_)) {
    bytes_ = std::exchange(lent_part_, nullptr);
    written_.set();
  } else if (IsLent(bytes_)) {
    if (lent_part_ == nullptr) lent_part_ = bytes_;
    bytes_.reset(new std::byte[size_ * value_bytes()]);
    written_.set();
  }
}

void HostSum::Overwrite(const ShardStore::Addend& addend) {
  if (fixed_point_) {
    std::memcpy(bytes_.get(), addend.values.bytes().data(), addend.values.size());
  } else {
    Unpack(addend.packing, addend.values, absl::MakeSpan(Start<float>(), size_));
  }
  written_.set();
}

void HostSum::Clear() {
  for (int64_t first = 0; first < size_; first += kNormBlock) {
    if (!written_[first / kNormBlock]) continue;
    std::memset(bytes_.get() + first * value_bytes(), 0,
                std::min(kNormBlock, size_ - first) * value_bytes());
  }
  written_.reset();
}

void HostSum::Accumulate(const ShardStore::Addend& addend) {
  ForEachPart(addend.packing, size_, [&](int64_t to, int64_t /*from*/, int64_t count) {
    for (int64_t block = to / kNormBlock; block * kNormBlock < to + count; ++block) {
      written_.set(block);
    }
  });
  if (addend.packing.format == WireFormat::kInt8) {
    AddInt8(addend.packing, addend.values, absl::MakeSpan(Start<float>(), size_));
    return;
  }
  ForEachPart(addend.packing, size_, [&](int64_t to, int64_t from, int64_t count) {
    if (fixed_point_) {
      AddInto(addend.values.As<int64_t>().subspan(from, count),
              absl::MakeSpan(Start<int64_t>() + to, count));
    } else if (addend.packing.format == WireFormat::kBf16) {
      AddBf16(addend.values.As<uint16_t>().subspan(from, count), Start<float>() + to);
    } else {
      AddInto(addend.values.As<float>().subspan(from, count),
              absl::MakeSpan(Start<float>() + to, count));
    }
  });
}

void HostSum::Complete() {
  if (fixed_point_) {
    FixedPointToFloats(bytes_.get(), size_);
    written_.set();
  }
  const absl::Span<const float> values(Start<float>(), size_);
  double norm = written_.all() ? SquaredNorm(values) : 0;
  for (int64_t first = written_.all() ? size_ : 0; first < size_; first += kNormBlock) {
    if (written_[first / kNormBlock]) norm += SquaredNorm(values.subspan(first, kNormBlock));
  }
  squared_norm_ = norm;
}

}  // namespace shoal::ps
