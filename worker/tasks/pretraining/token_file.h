// The file that holds a tokenised corpus. It has a TokenFileHeader, then the ids, with the
// separator's id between documents, and then a hash for each 256 KiB of ids. Numbers are
// little-endian, and hashes are 64-bit XXH3.
#ifndef WORKER_TASKS_PRETRAINING_TOKEN_FILE_H_
#define WORKER_TASKS_PRETRAINING_TOKEN_FILE_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/files.h"
#include "worker/io/tokenizer/spec.h"

namespace shoal::pretraining {

// Raise the version when the layout changes, or the ids that some text gives.
inline constexpr uint32_t kTokenFileVersion = 1;

struct TokenFileHeader {
  char magic[8] = {'S', 'H', 'O', 'A', 'L', 'T', 'O', 'K'};
  uint32_t version = kTokenFileVersion;
  uint32_t id_bytes = 0;
  uint64_t key = 0;  // A hash of what the file was made from.
  int64_t ids = 0;
  int64_t documents = 0;
  int64_t unknown = 0;       // How many of the ids are [UNK].
  uint64_t fingerprint = 0;  // A hash of the ids alone.
  uint64_t checksum = 0;     // A hash of the fields above.
};

// A mapped token file. Safe to share between threads.
class TokenFile {
 public:
  static constexpr int64_t kBytesCheckedAtOnce = 256 << 20;

  // Fails, saying why, unless the file is whole and was written with `key`. If it has more than
  // `checked_at_once` bytes, the ids are left for Check, so that a start stays quick.
  static absl::StatusOr<TokenFile> Open(const std::string& path, uint64_t key,
                                        const TokenizerSpec& tokenizer,
                                        int64_t checked_at_once = kBytesCheckedAtOnce);

  const std::string& path() const { return path_; }
  const TokenFileHeader& header() const { return header_; }

  // DataLoss unless the ids from `begin` up to `end` are as they were written. A damaged file is
  // removed, so that the next start builds it again.
  absl::Status Check(int64_t begin, int64_t end) const;

  // `index` is below header().ids, and has passed Check. The result is always in the vocabulary.
  int32_t At(int64_t index) const;

 private:
  TokenFile(std::string path, MappedFile file, const TokenFileHeader& header,
            uint32_t vocabulary_size);

  uint32_t StoredId(int64_t index) const;
  bool BlockIsIntact(int64_t block) const;
  absl::Status RemoveAsDamaged(int64_t index) const;

  std::string path_;
  MappedFile file_;
  TokenFileHeader header_;
  uint32_t vocabulary_size_;
  mutable std::vector<std::atomic<bool>> intact_;  // Whether each block has been checked.
};

// Nothing appears under the file's name before Publish.
class TokenFileWriter {
 public:
  static absl::StatusOr<TokenFileWriter> Create(const std::string& path, uint64_t key,
                                                const TokenizerSpec& tokenizer);

  absl::Status Append(absl::Span<const int32_t> ids);
  absl::Status Publish(int64_t documents, int64_t unknown);

 private:
  TokenFileWriter(AtomicFile file, const TokenFileHeader& header)
      : file_(std::move(file)), header_(header) {}

  absl::Status WriteBlock();

  AtomicFile file_;
  TokenFileHeader header_;
  std::string block_;
  std::vector<uint64_t> checksums_;
};

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_TOKEN_FILE_H_
