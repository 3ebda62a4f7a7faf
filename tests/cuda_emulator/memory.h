// The memory of the emulated GPUs, and pinned host memory. A GPU's memory faults unless that GPU is
// running an operation, so the host and other GPUs cannot reach it. Callers hold Lock().
#ifndef TESTS_CUDA_EMULATOR_MEMORY_H_
#define TESTS_CUDA_EMULATOR_MEMORY_H_

#include <cstddef>
#include <string_view>

namespace shoal::emulator {

// A `place` is a GPU's ordinal or kHost, which for memory means pinned.
inline constexpr int kHost = -1;

// Returns poisoned memory that is aligned to 256 bytes, or null if `place` is full.
void* Allocate(int place, size_t bytes);
// Dies unless `address` came from Allocate.
int PlaceOf(const void* address);
void Free(void* address);
size_t AllocationCount();
size_t FreeBytes(int place);

// Makes ordinary host memory count as pinned, and undoes that. Register returns false, and does
// nothing, if some of the memory is pinned already.
[[nodiscard]] bool Register(const void* address, size_t bytes, bool read_only);
void Unregister(const void* address);
// How often Register has succeeded.
size_t RegistrationsMade();
// Dies, naming `user`, if the address is registered as read-only.
void RequireWritable(const void* address, std::string_view user);

// Dies, naming `user`, unless the bytes lie in one allocation of `place` and are so aligned.
void RequireMemory(int place, const void* address, size_t bytes, size_t alignment,
                   std::string_view user);

// Opens the memory of `place` and closes that of all other GPUs.
void RunOn(int place);

// Dies, naming `writer`, if anything was written beside an allocation that is open.
void CheckGuards(std::string_view writer);

}  // namespace shoal::emulator

#endif  // TESTS_CUDA_EMULATOR_MEMORY_H_
