#ifndef WORKER_IO_HUB_HUB_CACHE_H_
#define WORKER_IO_HUB_HUB_CACHE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace shoal::hub {

// Whether `text` is `digits` lower-case hexadecimal digits. A commit has 40.
bool IsHexDigest(std::string_view text, size_t digits);

// Whether `path` is a relative path that cannot lead out of its folder.
bool StaysInFolder(std::string_view path);

// One model's part of the cache, laid out as huggingface_hub does so that the two share it:
//
//   models--ORG--NAME/blobs/HASH                 content
//   models--ORG--NAME/snapshots/COMMIT/FILE      a link to a blob
//   models--ORG--NAME/refs/BRANCH                a commit
//   models--ORG--NAME/.no_exist/COMMIT/FILE      says that the commit has no such file
//   .locks/models--ORG--NAME/HASH.lock
//
// Every argument that becomes part of a path must satisfy StaysInFolder.
class HubCache {
 public:
  HubCache(const std::string& cache_folder, std::string_view model);

  std::string BlobPath(std::string_view hash) const;
  std::string LockPath(std::string_view hash) const;
  std::string SnapshotPath(std::string_view commit, std::string_view file = "") const;
  absl::Status Link(std::string_view commit, std::string_view file, std::string_view hash) const;

  // The commit that `revision` last stood for; empty if unknown.
  std::string ReadRef(std::string_view revision) const;
  // MarkAbsent leaves a confirmed marker. An empty one is unconfirmed: it may be huggingface_hub's,
  // but release 0.2.0 also left one after any 404, such as a proxy's.
  enum class Marker { kNone, kUnconfirmed, kConfirmed };
  Marker AbsenceMarker(std::string_view commit, std::string_view file) const;

  // The writers below only spare later requests, and ignore failures so a read-only cache works.
  void WriteRef(std::string_view revision, std::string_view commit) const;
  void MarkAbsent(std::string_view commit, std::string_view file) const;
  void UnmarkAbsent(std::string_view commit, std::string_view file) const;

 private:
  std::string MarkerPath(std::string_view commit, std::string_view file) const;

  std::string folder_;
  std::string lock_folder_;
};

}  // namespace shoal::hub

#endif  // WORKER_IO_HUB_HUB_CACHE_H_
