#include "worker/client/pusher.h"

#include <utility>

#include "common/base/shared_segment.h"
#include "common/protocol/packing.h"

namespace shoal::worker {

Pusher::Pusher(const ChunkLayout& layout, const ChunkRange& chunks, Source source,
               Transfer transfer)
    : layout_(layout),
      first_chunk_(chunks.begin),
      unreleased_end_(chunks.end),
      source_(std::move(source)),
      transfer_(std::move(transfer)) {
  const void* start =
      std::visit([](auto all) -> const void* { return all.data(); }, source_.values);
  if (source_.segment != nullptr && source_.segment->bytes().data() != start) {
    source_.segment = nullptr;
  }
}

Packing Pusher::PackingOf(int chunk) const {
  const int64_t offset = layout_.Offset(chunk);
  return {FormatOf(layout_, chunk, source_.format),
          UsedParts({offset, offset + layout_.Size(chunk)}, source_.unused)};
}

size_t Pusher::value_bytes() const {
  return std::visit([](auto all) { return sizeof(all[0]); }, source_.values);
}

void Pusher::Release(int64_t begin, absl::Duration now) {
  while (unreleased_end_ > first_chunk_ && layout_.Offset(unreleased_end_ - 1) >= begin) {
    const int chunk = --unreleased_end_;
    const size_t bytes = PackedBytes(PackingOf(chunk), layout_.Size(chunk), value_bytes());
    transfer_.Add(chunk, static_cast<int64_t>(bytes), now);
  }
}

void Pusher::DropUnsent() {
  unreleased_end_ = first_chunk_;
  transfer_.DropUnsent();
}

std::vector<Push> Pusher::TakeDue(absl::Duration now) {
  std::vector<Push> due;
  for (const int chunk : transfer_.TakeDue(now)) {
    auto slice = [&](auto all) {
      return Payload(source_.owner, all.subspan(layout_.Offset(chunk), layout_.Size(chunk)),
                     {source_.segment});
    };
    Packing packing = PackingOf(chunk);
    // The noise names neither worker nor term, so a repeated or replayed lease is rounded alike.
    const RoundingNoise noise{KeyFor(source_.seed, RandomPurpose::kGradientRounding),
                              static_cast<uint32_t>(source_.lease.step),
                              static_cast<uint32_t>(source_.lease.begin),
                              static_cast<uint32_t>(chunk)};
    Payload values = Pack(packing, std::visit(slice, source_.values), value_bytes(), noise);
    due.push_back(
        {source_.lease, chunk, source_.read_version, std::move(values), std::move(packing)});
  }
  return due;
}

}  // namespace shoal::worker
