#include "worker/tasks/pretraining/corpus_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <ostream>
#include <random>
#include <string_view>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/input_error.h"
#include "worker/io/tokenizer/spec_writer.h"
#include "worker/tasks/pretraining/build_lock.h"
#include "worker/tasks/pretraining/corpus_tokenizer.h"

namespace shoal::pretraining {
namespace {

namespace fs = std::filesystem;

// Any number of processes, on any hosts, may build one file at once without a lock. Each writes a
// partial file of its own, and the first to finish gives its file the target's name.
constexpr std::string_view kPartialInfix = ".partial-";

// A new name beside `target`, for one builder's file.
std::string PartialPath(const std::string& target) {
  return absl::StrCat(target, kPartialInfix, absl::Hex(std::random_device()()));
}

// Gives the file at `partial` the name `target`, unless another file has it, which other hosts may
// have mapped. The name `partial` is gone afterwards.
absl::Status PublishUnlessPresent(const std::string& partial, const std::string& target) {
  absl::Status status;
  // Some file systems have no hard links.
  if (link(partial.c_str(), target.c_str()) != 0 && errno != EEXIST && !PathExists(target)) {
    status = Rename(partial, target);
  }
  unlink(partial.c_str());
  return status;
}

// Removes the partial files in `folder` that nobody needs: those whose target exists, and those
// that have not been written for an hour.
void RemoveLeftovers(const std::string& folder) {
  const fs::file_time_type stale = fs::file_time_type::clock::now() - std::chrono::hours(1);
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    const size_t infix = name.find(kPartialInfix);
    if (infix == std::string::npos) continue;
    std::error_code gone;
    const fs::file_time_type written = entry->last_write_time(gone);
    if (!gone && (written < stale || PathExists(fs::path(folder) / name.substr(0, infix)))) {
      unlink(entry->path().c_str());
    }
  }
}

// A line that is redrawn on a terminal, and elsewhere repeated every few seconds.
class BuildProgress {
 public:
  // `out` must outlive this.
  BuildProgress(std::ostream& out, bool terminal) : out_(out), terminal_(terminal) {}
  BuildProgress(const BuildProgress&) = delete;
  BuildProgress& operator=(const BuildProgress&) = delete;
  ~BuildProgress() {
    if (terminal_ && last_shown_ != absl::InfinitePast()) out_ << '\n' << std::flush;
  }

  // Shows the first line, the last, and of the others those that are due.
  void Show(const std::string& line, bool last = false) {
    const absl::Time now = absl::Now();
    if (!last && now - last_shown_ < absl::Seconds(terminal_ ? 0.2 : 10)) return;
    last_shown_ = now;
    out_ << (terminal_ ? absl::StrCat("\r", line, "\033[K") : line + "\n") << std::flush;
  }

 private:
  std::ostream& out_;
  bool terminal_;
  absl::Time last_shown_ = absl::InfinitePast();
};

constexpr size_t kChunkBytes = 512 << 10;

// A hash of everything that decides the ids, with the files' identity standing for their content.
absl::StatusOr<uint64_t> KeyOf(const Corpus& corpus, const TokenizerSpec& tokenizer) {
  // The tokenizer counts as exported, so that a job that starts from an export finds the same
  // cache.
  uint64_t key = FingerprintAfter(
      TokenizerFingerprint(tokenizer),
      std::array<int64_t, 2>{kTokenFileVersion, tokenizer.AddedId(tokenizer.sep_token)},
      corpus.encoding.name);
  if (!corpus.column.empty()) key = FingerprintAfter(key, corpus.column);
  for (const std::string& path : corpus.paths) {
    struct stat info;
    if (stat(path.c_str(), &info) != 0) {
      return InputError(path, "cannot read: ", std::generic_category().message(errno));
    }
    key = FingerprintOf(
        std::array{key}, path,
        std::array<int64_t, 3>{info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec});
  }
  return key;
}

// The corpus's name, short enough that a line of progress does not wrap.
std::string ShortName(const Corpus& corpus) {
  const std::filesystem::path path = corpus.name;
  return Printable((path.has_filename() ? path : path.parent_path()).filename().string());
}

absl::Status CheckNotStopped() {
  return StopSignal() == 0 ? absl::OkStatus() : absl::CancelledError("stopped while tokenising");
}

absl::StatusOr<BuildLock> Lock(const Corpus& corpus, const std::string& path,
                               const CacheOptions& options) {
  RETURN_IF_ERROR(CreateDirectories(options.folder));
  BuildProgress progress(*options.log, options.terminal);
  return BuildLock::Acquire(path, options.patience, [&](int64_t bytes) {
    progress.Show(absl::StrFormat("Waiting for another process to tokenise %s: %.0f MB so far",
                                  ShortName(corpus), bytes / 1e6));
    return CheckNotStopped();
  });
}

absl::Status Build(const Corpus& corpus, const TokenizerSpec& spec, const std::string& path,
                   uint64_t key, const BuildLock& lock, const CacheOptions& options) {
  const std::string partial = PartialPath(path);
  ASSIGN_OR_RETURN(TokenFileWriter writer, TokenFileWriter::Create(partial, key, spec));
  CorpusTokenizer tokenizer(spec, options.threads, kChunkBytes,
                            [&](absl::Span<const int32_t> ids) { return writer.Append(ids); });
  BuildProgress progress(*options.log, options.terminal);
  const std::string name = ShortName(corpus);
  const absl::Time start = absl::Now();
  const auto elapsed = [&] { return Clock(absl::ToDoubleSeconds(absl::Now() - start)); };
  int64_t bytes = 0;
  for (size_t file = 0; file < corpus.paths.size(); ++file) {
    RETURN_IF_ERROR(StreamCorpusFile(corpus, corpus.paths[file], [&](std::string_view text) {
      progress.Show(absl::StrFormat("Tokenising %s: file %d of %d, %.0f MB in %s", name, file + 1,
                                    corpus.paths.size(), bytes / 1e6, elapsed()));
      bytes += std::ssize(text);
      lock.Report(bytes);
      RETURN_IF_ERROR(CheckNotStopped());
      return tokenizer.Add(text);
    }));
    RETURN_IF_ERROR(tokenizer.EndDocument());
  }
  RETURN_IF_ERROR(tokenizer.Finish());
  if (tokenizer.documents() == 0) return InputError(corpus.name, "has no text");
  ASSIGN_OR_RETURN(const uint64_t key_now, KeyOf(corpus, spec));
  if (key_now != key) {
    return InputError(corpus.name, "changed while it was read; start again once it is complete");
  }
  RETURN_IF_ERROR(writer.Publish(tokenizer.documents(), tokenizer.unknown()));
  RETURN_IF_ERROR(PublishUnlessPresent(partial, path));
  progress.Show(absl::StrFormat("Tokenised %s: %.1f MB in %s on %s", name, bytes / 1e6, elapsed(),
                                Counted(options.threads, "core")),
                /*last=*/true);
  return absl::OkStatus();
}

absl::StatusOr<TokenFile> LockAndBuild(const Corpus& corpus, const TokenizerSpec& tokenizer,
                                       const std::string& path, uint64_t key,
                                       const CacheOptions& options) {
  ASSIGN_OR_RETURN(const BuildLock lock, Lock(corpus, path, options));
  if (PathExists(path)) {
    absl::StatusOr<TokenFile> file = TokenFile::Open(path, key, tokenizer);
    if (file.ok()) return file;
    *options.log << absl::StrCat(Printable(file.status().message()), "; building it again\n");
    unlink(path.c_str());
  }
  RemoveLeftovers(options.folder);
  absl::Status built = Build(corpus, tokenizer, path, key, lock, options);
  // A builder that finished first may have removed this one's file, whose work it has done.
  if (!built.ok() && !(absl::IsUnavailable(built) && PathExists(path))) return built;
  RemoveLeftovers(options.folder);
  return TokenFile::Open(path, key, tokenizer);
}

}  // namespace

absl::StatusOr<TokenFile> OpenCorpus(const Corpus& corpus, const TokenizerSpec& tokenizer,
                                     const CacheOptions& options) {
  ASSIGN_OR_RETURN(const uint64_t key, KeyOf(corpus, tokenizer));
  const std::string path = absl::StrFormat("%s/%016x.tokens", options.folder, key);
  if (absl::StatusOr<TokenFile> file = TokenFile::Open(path, key, tokenizer); file.ok()) {
    return file;
  }
  absl::StatusOr<TokenFile> file = LockAndBuild(corpus, tokenizer, path, key, options);
  // Faults in the text are InvalidArgument, so these are the cache's.
  if (!absl::IsUnavailable(file.status()) && !absl::IsResourceExhausted(file.status())) {
    return file;
  }
  return absl::UnavailableError(
      absl::StrCat(Printable(file.status().message()), "; the tokens of ", ShortName(corpus),
                   " need a data.cache_dir that can be written and has room"));
}

}  // namespace shoal::pretraining
