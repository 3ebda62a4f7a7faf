#include "worker/tasks/pretraining/corpus_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/text_stream.h"
#include "worker/io/tokenizer/spec_writer.h"
#include "worker/tasks/pretraining/build_lock.h"
#include "worker/tasks/pretraining/build_progress.h"
#include "worker/tasks/pretraining/cache_folder.h"
#include "worker/tasks/pretraining/corpus_tokenizer.h"

namespace shoal::pretraining {
namespace {

constexpr size_t kChunkBytes = 512 << 10;

// A hash of everything that decides the ids, with the files' identity standing for their content.
absl::StatusOr<uint64_t> KeyOf(const Corpus& corpus, const TokenizerSpec& tokenizer) {
  // The tokenizer counts as exported, so that a job that starts from an export finds the same
  // cache.
  uint64_t key = FingerprintOf(
      TokenizerFiles(tokenizer, 0).at("tokenizer.json"),
      std::array<int64_t, 2>{kTokenFileVersion, tokenizer.AddedId(tokenizer.sep_token)},
      corpus.encoding.name);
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
    RETURN_IF_ERROR(StreamTextFile(corpus.paths[file], corpus.encoding, [&](std::string_view text) {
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
