#include "tests/cuda_emulator/memory.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/cuda_emulator/guarded_buffer.h"
#include "tests/cuda_emulator/machine.h"

namespace shoal::emulator {
namespace {

constexpr size_t kPinnableBytes = size_t{8} << 30;

struct Allocation {
  int place;
  std::unique_ptr<GuardedBuffer> buffer;
};

int running_place = kHost;
struct sigaction earlier_fault_action;

std::map<uintptr_t, Allocation>& Allocations() {
  static auto& allocations = *new std::map<uintptr_t, Allocation>;
  return allocations;
}

struct Registration {
  size_t bytes;
  bool read_only;
};

size_t registrations_made = 0;

std::map<uintptr_t, Registration>& Registrations() {
  static auto& registrations = *new std::map<uintptr_t, Registration>;
  return registrations;
}

bool IsOpen(int place) { return place == kHost || place == running_place; }

// Returning repeats the access, which the earlier action then handles.
void ExplainFault(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  for (const auto& [address, allocation] : Allocations()) {
    if (!allocation.buffer->Surrounds(fault->si_addr)) continue;
    const std::string_view message =
        IsOpen(allocation.place)
            ? "CUDA emulator: an access is out of bounds\n"
            : "CUDA emulator: a GPU's memory was touched by the host or by another GPU\n";
    std::ignore = write(STDERR_FILENO, message.data(), message.size());
  }
  sigaction(SIGSEGV, &earlier_fault_action, nullptr);
}

bool InstallFaultAction() {
  struct sigaction action = {};
  action.sa_sigaction = ExplainFault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  return sigaction(SIGSEGV, &action, &earlier_fault_action) == 0;
}

}  // namespace

void* Allocate(int place, size_t bytes) {
  [[maybe_unused]] static const bool kInstalled = InstallFaultAction();
  if (bytes > FreeBytes(place)) return nullptr;
  auto buffer = std::make_unique<GuardedBuffer>(bytes, /*alignment=*/256);
  buffer->SetAccessible(IsOpen(place));
  void* address = buffer->bytes().data();
  Allocations()[reinterpret_cast<uintptr_t>(address)] = {place, std::move(buffer)};
  return address;
}

int PlaceOf(const void* address) {
  const auto found = Allocations().find(reinterpret_cast<uintptr_t>(address));
  Require(found != Allocations().end(), "an address was never allocated, or is already freed");
  return found->second.place;
}

void Free(void* address) { Allocations().erase(reinterpret_cast<uintptr_t>(address)); }

size_t AllocationCount() { return Allocations().size() + Registrations().size(); }

size_t FreeBytes(int place) {
  size_t bytes = place == kHost ? kPinnableBytes : BytesOfGpu();
  for (const auto& [address, allocation] : Allocations()) {
    if (allocation.place == place) bytes -= std::min(bytes, allocation.buffer->bytes().size());
  }
  return bytes;
}

bool Register(const void* address, size_t bytes, bool read_only) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  for (const auto& [first, other] : Registrations()) {
    if (first < start + bytes && start < first + other.bytes) return false;
  }
  Registrations()[start] = {bytes, read_only};
  ++registrations_made;
  return true;
}

size_t RegistrationsMade() { return registrations_made; }

void RequireWritable(const void* address, std::string_view user) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  for (const auto& [first, registration] : Registrations()) {
    if (registration.read_only && first <= start && start < first + registration.bytes) {
      Die(absl::StrCat(user, " is pinned for reading only"));
    }
  }
}

void Unregister(const void* address) {
  Require(Registrations().erase(reinterpret_cast<uintptr_t>(address)) == 1,
          "memory was not registered");
}

void RequireMemory(int place, const void* address, size_t bytes, size_t alignment,
                   std::string_view user) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  for (const auto& [first, registration] : Registrations()) {
    if (place == kHost && first <= start && start + bytes <= first + registration.bytes) return;
  }
  auto found = Allocations().upper_bound(start);
  found = found == Allocations().begin() ? Allocations().end() : std::prev(found);
  if (found == Allocations().end() || found->second.place != place ||
      !found->second.buffer->Surrounds(address)) {
    Die(absl::StrCat(user, " is not in ",
                     place == kHost ? "pinned memory" : absl::StrCat("the memory of GPU ", place)));
  }
  if (start - found->first + bytes > found->second.buffer->bytes().size()) {
    Die(absl::StrCat(user, " is out of bounds"));
  }
  if (start % alignment != 0) Die(absl::StrCat(user, " is not aligned to ", alignment, " bytes"));
}

void RunOn(int place) {
  const int previous = std::exchange(running_place, place);
  if (previous == place) return;
  for (const auto& [address, allocation] : Allocations()) {
    if (allocation.place == previous || allocation.place == place) {
      allocation.buffer->SetAccessible(IsOpen(allocation.place));
    }
  }
}

void CheckGuards(std::string_view writer) {
  for (const auto& [address, allocation] : Allocations()) {
    if (IsOpen(allocation.place) && !allocation.buffer->GuardsAreIntact()) {
      Die(absl::StrCat(writer, " wrote out of bounds, beside an allocation of ",
                       allocation.buffer->bytes().size(), " bytes"));
    }
  }
}

}  // namespace shoal::emulator
