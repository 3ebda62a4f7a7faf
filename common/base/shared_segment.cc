#include "common/base/shared_segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"

namespace shoal {
namespace {

constexpr int kSizeSeals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which glibc 2.28 lacks.

std::string Label(uint64_t token) { return absl::StrCat("shoal-", absl::Hex(token)); }

std::string PathOf(const SegmentName& name) {
  return absl::StrCat("/proc/", name.pid, "/fd/", name.descriptor);
}

// Only the token tells a segment from whatever has that number in a process with that id, here.
bool Exists(const SegmentName& name) {
  std::error_code ignored;
  return std::filesystem::read_symlink(PathOf(name), ignored).native() ==
         absl::StrCat("/memfd:", Label(name.token), " (deleted)");
}

absl::Span<std::byte> Map(int descriptor, size_t bytes, int protection) {
  void* const start = mmap(nullptr, bytes, protection, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED) return {};
  // The advice is heeded only where the system allows huge pages of shared memory.
  madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), bytes};
}

}  // namespace

std::shared_ptr<SharedSegment> SharedSegment::Create(size_t bytes) {
  std::random_device random;
  const uint64_t token = std::uniform_int_distribution<uint64_t>(1)(random);
  const int descriptor = memfd_create(Label(token).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (descriptor < 0) return nullptr;
  const bool sealed = fchmod(descriptor, S_IRUSR | S_IWUSR) == 0 &&
                      ftruncate(descriptor, static_cast<off_t>(bytes)) == 0 &&
                      fcntl(descriptor, F_ADD_SEALS, kSizeSeals) == 0;
  const auto mapped =
      sealed ? Map(descriptor, bytes, PROT_READ | PROT_WRITE) : absl::Span<std::byte>();
  if (mapped.empty()) {
    close(descriptor);
    return nullptr;
  }
  return std::shared_ptr<SharedSegment>(
      new SharedSegment({getpid(), descriptor, token}, mapped, /*owned=*/true));
}

std::shared_ptr<const SharedSegment> SharedSegment::Open(const SegmentName& name) {
  if (!Exists(name)) return nullptr;
  const int descriptor = open(PathOf(name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return nullptr;
  struct stat status = {};
  // The owner may have given the number to something else meanwhile.
  const bool sound = Exists(name) && fcntl(descriptor, F_GET_SEALS) >= 0 &&
                     (fcntl(descriptor, F_GET_SEALS) & kSizeSeals) == kSizeSeals &&
                     fstat(descriptor, &status) == 0;
  const auto mapped = sound ? Map(descriptor, status.st_size, PROT_READ) : absl::Span<std::byte>();
  close(descriptor);
  if (mapped.empty()) return nullptr;
  return std::shared_ptr<const SharedSegment>(new SharedSegment(name, mapped, /*owned=*/false));
}

SharedSegment::~SharedSegment() {
  munmap(bytes_.data(), bytes_.size());
  if (owned_) close(name_.descriptor);
}

bool SharedSegment::Orphaned() const { return !Exists(name_); }

void SharedSegment::Populate(absl::Span<std::byte> pages) {
  madvise(pages.data(), pages.size(), kPopulateWrite);
}

void SharedSegment::Discard(absl::Span<std::byte> pages) {
  madvise(pages.data(), pages.size(), MADV_REMOVE);
}

}  // namespace shoal
