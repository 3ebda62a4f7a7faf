#include "ps/checkpoint/direct_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

// A shorter transfer is not worth a wait for the disk.
constexpr int64_t kLeastDirectBytes = 128 << 10;
constexpr int64_t kAlignedBufferBytes = 1 << 20;

bool IsAligned(absl::Span<const char> bytes) {
  return reinterpret_cast<uintptr_t>(bytes.data()) % kDirectPageBytes == 0;
}

}  // namespace

std::shared_ptr<char[]> AllocatePages(int64_t bytes) {
  // Aligned allocations fragment the heap, whereas plain blocks of one size are used again.
  auto block = std::make_shared_for_overwrite<char[]>(bytes + kDirectPageBytes);
  const auto address = reinterpret_cast<uintptr_t>(block.get());
  return {block, block.get() + (kDirectPageBytes - address % kDirectPageBytes)};
}

DirectFile::DirectFile(FileDescriptor file) : file_(std::move(file)) {
  // Reading ahead of a range's end would fill the cache with what is then read directly.
  posix_fadvise(descriptor().number(), 0, 0, POSIX_FADV_RANDOM);
}

char* DirectFile::AlignedBuffer() {
  if (!aligned_buffer_) aligned_buffer_ = AllocatePages(kAlignedBufferBytes);
  return aligned_buffer_.get();
}

template <typename Cached, typename Direct>
absl::Status DirectFile::Transfer(int64_t offset, int64_t bytes, Cached cached, Direct direct) {
  const int64_t end = offset + bytes;
  const int64_t pages_begin = (offset + kDirectPageBytes - 1) / kDirectPageBytes * kDirectPageBytes;
  const int64_t pages_end = end / kDirectPageBytes * kDirectPageBytes;
  if (refuses_direct_ || pages_end - pages_begin < kLeastDirectBytes) return cached(offset, bytes);
  RETURN_IF_ERROR(cached(offset, pages_begin - offset));
  const int number = descriptor().number();
  const int flags = fcntl(number, F_GETFL);
  refuses_direct_ = fcntl(number, F_SETFL, flags | O_DIRECT) != 0 ||
                    !direct(pages_begin, pages_end - pages_begin).ok();
  fcntl(number, F_SETFL, flags);
  // A failure that is not merely a refusal comes again here, and is reported.
  const int64_t rest = refuses_direct_ ? pages_begin : pages_end;
  return cached(rest, end - rest);
}

absl::Status DirectFile::WriteAt(int64_t offset, std::string_view bytes) {
  const auto range = [&](int64_t at, int64_t size) { return bytes.substr(at - offset, size); };
  return Transfer(
      offset, std::ssize(bytes),
      [&](int64_t at, int64_t size) { return file_.WriteAt(at, range(at, size)); },
      [&](int64_t at, int64_t size) -> absl::Status {
        const std::string_view pages = range(at, size);
        if (IsAligned(pages)) return descriptor().WriteAt(at, pages);
        for (int64_t done = 0; done < size; done += kAlignedBufferBytes) {
          const size_t copied = pages.copy(AlignedBuffer(), kAlignedBufferBytes, done);
          RETURN_IF_ERROR(descriptor().WriteAt(at + done, {AlignedBuffer(), copied}));
        }
        return absl::OkStatus();
      });
}

absl::Status DirectFile::ReadAt(int64_t offset, absl::Span<char> bytes) {
  const auto range = [&](int64_t at, int64_t size) { return bytes.subspan(at - offset, size); };
  return Transfer(
      offset, std::ssize(bytes),
      [&](int64_t at, int64_t size) {
        absl::Status status = descriptor().ReadAt(at, range(at, size));
        if (refuses_direct_) DropFromCache(descriptor(), 0, at);
        return status;
      },
      [&](int64_t at, int64_t size) -> absl::Status {
        const absl::Span<char> pages = range(at, size);
        if (IsAligned(pages)) return descriptor().ReadAt(at, pages);
        for (int64_t done = 0; done < size; done += kAlignedBufferBytes) {
          const absl::Span<char> piece = pages.subspan(done, kAlignedBufferBytes);
          RETURN_IF_ERROR(descriptor().ReadAt(at + done, {AlignedBuffer(), piece.size()}));
          std::memcpy(piece.data(), AlignedBuffer(), piece.size());
        }
        return absl::OkStatus();
      });
}

}  // namespace shoal::ps
