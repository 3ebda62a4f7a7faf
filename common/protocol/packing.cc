#include "common/protocol/packing.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "common/tensors/bf16.h"

namespace shoal {

bool Suits(const Packing& packing, int64_t size, size_t value_bytes) {
  if (packing.format == WireFormat::kBf16 && value_bytes != sizeof(float)) return false;
  if (!packing.parts) return true;
  int64_t free_from = 0;
  for (const FlatRange& part : *packing.parts) {
    if (part.begin < free_from || part.end <= part.begin) return false;
    free_from = part.end;
  }
  return free_from <= size;
}

size_t PackedBytes(const Packing& packing, int64_t size, size_t value_bytes) {
  size_t values = 0;
  ForEachPart(packing, size, [&](int64_t, int64_t, int64_t count) { values += count; });
  return values * (packing.format == WireFormat::kBf16 ? sizeof(uint16_t) : value_bytes);
}

Payload Pack(const Packing& packing, const Payload& chunk, size_t value_bytes) {
  if (packing == Packing()) return chunk;
  const auto size = static_cast<int64_t>(chunk.size() / value_bytes);
  const size_t bytes = PackedBytes(packing, size, value_bytes);
  const std::shared_ptr<std::byte[]> packed(new std::byte[bytes]);
  ForEachPart(packing, size, [&](int64_t from, int64_t to, int64_t count) {
    if (packing.format == WireFormat::kBf16) {
      ToBf16(chunk.As<float>().subspan(from, count),
             reinterpret_cast<uint16_t*>(packed.get()) + to);
    } else {
      std::memcpy(packed.get() + to * value_bytes, chunk.bytes().data() + from * value_bytes,
                  count * value_bytes);
    }
  });
  return {packed, absl::MakeConstSpan(packed.get(), bytes)};
}

void Unpack(const Packing& packing, const Payload& packed, absl::Span<float> chunk) {
  ForEachPart(packing, std::ssize(chunk), [&](int64_t to, int64_t from, int64_t count) {
    if (packing.format == WireFormat::kBf16) {
      FromBf16(packed.As<uint16_t>().subspan(from, count), &chunk[to]);
    } else {
      std::ranges::copy(packed.As<float>().subspan(from, count), &chunk[to]);
    }
  });
}

Packing::Parts UsedParts(FlatRange chunk, absl::Span<const FlatRange> unused) {
  const auto* gap = std::ranges::upper_bound(unused, chunk.begin, {}, &FlatRange::end);
  if (gap == unused.end() || gap->begin >= chunk.end) return std::nullopt;
  std::vector<FlatRange> parts;
  int64_t at = chunk.begin;
  for (; gap != unused.end() && gap->begin < chunk.end; at = gap++->end) {
    if (at < gap->begin) parts.push_back({at - chunk.begin, gap->begin - chunk.begin});
  }
  if (at < chunk.end) parts.push_back({at - chunk.begin, chunk.size()});
  return parts;
}

}  // namespace shoal
