#include "worker/io/images/image_check.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <new>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/images/image_file.h"

namespace shoal {
namespace {

// The cache holds this hash for a file that has yet to pass.
constexpr uint64_t kUnknown = 0;
// Checking fewer images than this takes only seconds, and is not announced.
constexpr int64_t kImagesWorthANote = 2000;

std::string CachePath(const std::vector<std::string>& paths, const std::string& folder) {
  uint64_t key = FingerprintOf(kVersion);
  for (const std::string& path : paths) {
    struct stat file = {};
    stat(path.c_str(), &file);
    const std::array<int64_t, 3> state = {file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    key = FingerprintAfter(key, path, state);
  }
  return absl::StrCat(folder, "/", absl::Hex(key, absl::kZeroPad16));
}

// A cache file holds the images' hashes, and then a hash of those.
std::vector<uint64_t> ReadCache(const std::string& path, size_t count) {
  std::vector<uint64_t> hashes(count + 1);
  const size_t size = hashes.size() * sizeof(uint64_t);
  const std::string bytes = ReadFile(path, static_cast<int64_t>(size)).value_or("");
  if (bytes.size() == size) std::memcpy(hashes.data(), bytes.data(), size);
  const uint64_t checksum = hashes.back();
  hashes.pop_back();
  if (checksum != FingerprintOf(hashes)) std::ranges::fill(hashes, kUnknown);
  return hashes;
}

absl::Status WriteCache(const std::string& folder, const std::string& path,
                        std::vector<uint64_t> hashes) {
  hashes.push_back(FingerprintOf(hashes));
  RETURN_IF_ERROR(CreateDirectories(folder));
  return WriteFileAtomically(
      path, {reinterpret_cast<const char*>(hashes.data()), hashes.size() * sizeof(uint64_t)},
      /*sync=*/false);
}

absl::StatusOr<uint64_t> Check(const std::string& path) {
  try {
    ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxImageBytes));
    RETURN_IF_ERROR(DecodeImage(bytes, path).status());
    return FingerprintOf(bytes);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(Printable(path) + ": out of memory");
  }
}

}  // namespace

std::vector<absl::StatusOr<uint64_t>> CheckImages(const std::vector<std::string>& paths,
                                                  const CheckOptions& options) {
  const std::string cache = CachePath(paths, options.cache_folder);
  const std::vector<uint64_t> known = ReadCache(cache, paths.size());
  if (const int64_t count = std::ranges::count(known, kUnknown); count >= kImagesWorthANote) {
    Log(absl::StrCat("checking ", Counted(count, "picture"), ", which is done once"));
  }
  std::vector<absl::StatusOr<uint64_t>> results(known.begin(), known.end());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < paths.size(); i = next++) {
      if (known[i] == kUnknown) results[i] = Check(paths[i]);
      if (!results[i].ok() && options.stop_at_broken) next = paths.size();
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int i = 1; i < options.threads; ++i) helpers.emplace_back(work);
    work();
  }
  std::vector<uint64_t> hashes(results.size());
  std::ranges::transform(results, hashes.begin(),
                         [](const auto& result) { return result.value_or(kUnknown); });
  if (hashes != known) WriteCache(options.cache_folder, cache, hashes).IgnoreError();
  const auto broken =
      std::ranges::find_if(results, [](const auto& result) { return !result.ok(); });
  if (options.stop_at_broken && broken != results.end()) results.erase(broken + 1, results.end());
  return results;
}

}  // namespace shoal
