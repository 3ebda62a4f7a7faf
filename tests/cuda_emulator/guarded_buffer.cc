#include "tests/cuda_emulator/guarded_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "tests/cuda_emulator/machine.h"

namespace shoal::emulator {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kFaultingBytes = size_t{1} << 20;  // On each side: several of the widest rows.

size_t RoundUp(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// What `guard`, which lies within one page, should hold.
const std::byte* PatternFor(std::span<std::byte> guard) {
  static constexpr auto kPage = [] {
    std::array<uint32_t, kPageBytes / sizeof(uint32_t)> words = {};
    words.fill(0x7FA5A5A5);
    return words;
  }();
  return reinterpret_cast<const std::byte*>(kPage.data()) +
         reinterpret_cast<uintptr_t>(guard.data()) % kPageBytes;
}

}  // namespace

GuardedBuffer::GuardedBuffer(size_t bytes, size_t alignment) {
  const size_t page_bytes = RoundUp(bytes, kPageBytes);
  const size_t mapped_bytes = page_bytes + 2 * kFaultingBytes;
  void* mapping = mmap(nullptr, mapped_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(mapping != MAP_FAILED, "the host is out of memory");
  mapping_ = {static_cast<std::byte*>(mapping), mapped_bytes};
  pages_ = mapping_.subspan(kFaultingBytes, page_bytes);
  bytes_ = pages_.subspan(page_bytes - RoundUp(bytes, alignment), bytes);
  // Poisoning a library's workspace in small pages would take most of a test's time.
  madvise(pages_.data(), pages_.size(), MADV_HUGEPAGE);
  SetAccessible(true);
  Poison(bytes_);
  for (const std::span<std::byte> guard : {before(), after()}) {
    std::memcpy(guard.data(), PatternFor(guard), guard.size());
  }
}

GuardedBuffer::~GuardedBuffer() { munmap(mapping_.data(), mapping_.size()); }

bool GuardedBuffer::Surrounds(const void* address) const {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(mapping_.data()) <
         mapping_.size();
}

void GuardedBuffer::SetAccessible(bool accessible) {
  Require(
      mprotect(pages_.data(), pages_.size(), accessible ? PROT_READ | PROT_WRITE : PROT_NONE) == 0,
      "the host is out of memory");
}

bool GuardedBuffer::GuardsAreIntact() const {
  return std::ranges::all_of(std::array{before(), after()}, [](std::span<std::byte> guard) {
    return std::memcmp(guard.data(), PatternFor(guard), guard.size()) == 0;
  });
}

void Poison(std::span<std::byte> bytes) {
  if (!bytes.empty()) std::memset(bytes.data(), 0xFF, bytes.size());
}

}  // namespace shoal::emulator
