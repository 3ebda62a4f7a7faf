#include "common/protocol/packing.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "common/tensors/bf16.h"

namespace shoal {
namespace {

// As ForEachPart, with the offset at which the part would begin in an int8 payload as a fourth
// argument.
template <typename Visit>
void ForEachRun(const Packing& packing, int64_t size, const Visit& visit) {
  size_t offset = 0;
  ForEachPart(packing, size, [&](int64_t in_chunk, int64_t carried, int64_t count) {
    visit(in_chunk, carried, count, offset);
    offset += Int8Bytes(count);
  });
}

}  // namespace

bool Suits(const Packing& packing, int64_t size, size_t value_bytes) {
  if (packing.format != WireFormat::kFp32 && value_bytes != sizeof(float)) return false;
  if (!packing.parts) return true;
  int64_t free_from = 0;
  for (const FlatRange& part : *packing.parts) {
    if (part.begin < free_from || part.end <= part.begin) return false;
    free_from = part.end;
  }
  return free_from <= size;
}

size_t PackedBytes(const Packing& packing, int64_t size, size_t value_bytes) {
  const size_t bytes_each = packing.format == WireFormat::kBf16 ? sizeof(uint16_t) : value_bytes;
  size_t bytes = 0;
  ForEachPart(packing, size, [&](int64_t, int64_t, int64_t count) {
    bytes += packing.format == WireFormat::kInt8 ? Int8Bytes(count) : count * bytes_each;
  });
  return bytes;
}

Payload Pack(const Packing& packing, const Payload& chunk, size_t value_bytes,
             const RoundingNoise& noise) {
  if (packing == Packing()) return chunk;
  const auto size = static_cast<int64_t>(chunk.size() / value_bytes);
  const size_t bytes = PackedBytes(packing, size, value_bytes);
  const std::shared_ptr<std::byte[]> packed(new std::byte[bytes]);
  ForEachRun(packing, size, [&](int64_t from, int64_t to, int64_t count, size_t blocks) {
    if (packing.format == WireFormat::kInt8) {
      ToInt8Blocks(chunk.As<float>().subspan(from, count), noise, static_cast<uint32_t>(from),
                   packed.get() + blocks);
    } else if (packing.format == WireFormat::kBf16) {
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
  ForEachRun(packing, std::ssize(chunk),
             [&](int64_t to, int64_t from, int64_t count, size_t blocks) {
               if (packing.format == WireFormat::kInt8) {
                 FromInt8Blocks(packed.As<std::byte>().data() + blocks, chunk.subspan(to, count));
               } else if (packing.format == WireFormat::kBf16) {
                 FromBf16(packed.As<uint16_t>().subspan(from, count), &chunk[to]);
               } else {
                 std::ranges::copy(packed.As<float>().subspan(from, count), &chunk[to]);
               }
             });
}

void AddInt8(const Packing& packing, const Payload& packed, absl::Span<float> chunk) {
  ForEachRun(packing, std::ssize(chunk), [&](int64_t to, int64_t, int64_t count, size_t blocks) {
    AddInt8Blocks(packed.As<std::byte>().data() + blocks, chunk.subspan(to, count));
  });
}

Payload WidenInt8(const Packing& packing, const Payload& packed, int64_t size) {
  const auto values = std::make_shared<std::vector<float>>(
      PackedBytes({.parts = packing.parts}, size) / sizeof(float));
  ForEachRun(packing, size, [&](int64_t, int64_t to, int64_t count, size_t blocks) {
    FromInt8Blocks(packed.As<std::byte>().data() + blocks,
                   absl::MakeSpan(*values).subspan(to, count));
  });
  return {values, absl::MakeConstSpan(*values)};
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
