#include "ps/shard/state_pool.h"

#include <unistd.h>

#include <utility>

namespace shoal::ps {
namespace {

// This many free slots keep their pages: enough for the chunks that slow readers have borrowed.
constexpr size_t kMaxWarmSlots = 4;

// A stamp's upper half counts how often the slot has given back its pages.
constexpr uint64_t kStampsPerPageGeneration = uint64_t{1} << 32;

size_t WholePages(size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

}  // namespace

absl::Span<std::byte> StatePool::Slots::Memory(size_t slot) const {
  return segment->bytes().subspan(first_byte + slot * slot_bytes, slot_bytes);
}

std::atomic<uint64_t>& StatePool::Slots::Stamp(size_t slot) const {
  return reinterpret_cast<std::atomic<uint64_t>*>(segment->bytes().data())[slot];
}

std::optional<size_t> StatePool::Slots::Acquire() {
  const MutexLock lock(mutex);
  std::vector<size_t>& free = warm.empty() ? cold : warm;
  if (free.empty()) return std::nullopt;
  const size_t slot = free.back();
  free.pop_back();
  return slot;
}

void StatePool::Slots::Release(size_t slot) {
  ++Stamp(slot);
  const MutexLock lock(mutex);
  if (warm.size() < kMaxWarmSlots) return warm.push_back(slot);
  Stamp(slot) += kStampsPerPageGeneration;
  SharedSegment::Discard(Memory(slot));
  cold.push_back(slot);
}

StatePool::StatePool(int shared_slots, int64_t longest) {
  if (shared_slots == 0) return;
  const size_t first_byte = WholePages(shared_slots * sizeof(uint64_t));
  const size_t slot_bytes = WholePages(longest * sizeof(float));
  auto segment = SharedSegment::Create(first_byte + shared_slots * slot_bytes);
  if (segment == nullptr) return;
  slots_ = std::make_shared<Slots>();
  slots_->segment = std::move(segment);
  slots_->first_byte = first_byte;
  slots_->slot_bytes = slot_bytes;
  const MutexLock lock(slots_->mutex);
  slots_->warm.reserve(kMaxWarmSlots);
  for (int slot = shared_slots - 1; slot >= 0; --slot) {
    slots_->Stamp(slot) = 1;  // 0 would mean no stamp.
    slots_->cold.push_back(slot);
  }
}

StatePool::Arrays StatePool::Allocate(int64_t count) {
  const std::optional<size_t> slot = slots_ ? slots_->Acquire() : std::nullopt;
  if (!slot) return std::make_shared_for_overwrite<float[]>(count);
  const absl::Span<std::byte> memory = slots_->Memory(*slot);
  SharedSegment::Populate(memory.first(WholePages(count * sizeof(float))));
  return {reinterpret_cast<float*>(memory.data()),
          [slots = slots_, slot = *slot](float* /*arrays*/) { slots->Release(slot); }};
}

std::optional<size_t> StatePool::SlotOf(const Arrays& arrays) const {
  if (!slots_) return std::nullopt;
  const absl::Span<std::byte> all = slots_->segment->bytes();
  const size_t offset =
      reinterpret_cast<uintptr_t>(arrays.get()) - reinterpret_cast<uintptr_t>(all.data());
  if (offset >= all.size()) return std::nullopt;
  return (offset - slots_->first_byte) / slots_->slot_bytes;
}

Payload StatePool::Lend(const Arrays& arrays, int64_t count) const {
  Payload::Home home;
  if (const std::optional<size_t> slot = SlotOf(arrays)) {
    home = {slots_->segment.get(), &slots_->Stamp(*slot), slots_->Stamp(*slot)};
  }
  return {arrays, absl::MakeConstSpan(arrays.get(), count), home};
}

uint64_t StatePool::PageGeneration(const Payload& payload) {
  return payload.home().stamp_value / kStampsPerPageGeneration;
}

void StatePool::Invalidate(const Arrays& arrays) const {
  if (const std::optional<size_t> slot = SlotOf(arrays)) ++slots_->Stamp(*slot);
}

}  // namespace shoal::ps
