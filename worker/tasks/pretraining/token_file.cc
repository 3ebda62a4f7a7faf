#include "worker/tasks/pretraining/token_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/io/files/fingerprint.h"

namespace shoal::pretraining {
namespace {

constexpr int64_t kHeaderBytes = 64;
constexpr int64_t kBlockBytes = 256 << 10;
constexpr int64_t kChecksumBytes = sizeof(uint64_t);

static_assert(sizeof(TokenFileHeader) == kHeaderBytes);
static_assert(std::endian::native == std::endian::little);

template <typename T>
T Load(std::string_view file, int64_t offset) {
  T value;
  std::memcpy(&value, &file[offset], sizeof(value));
  return value;
}

template <typename T>
void Store(absl::Span<const int32_t> ids, char* bytes) {
  for (const int32_t id : ids) {
    const auto value = static_cast<T>(id);
    std::memcpy(bytes, &value, sizeof(value));
    bytes += sizeof(value);
  }
}

std::string_view BytesOf(const TokenFileHeader& header) {
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

uint64_t ChecksumOf(const TokenFileHeader& header) {
  return FingerprintOf(BytesOf(header).substr(0, offsetof(TokenFileHeader, checksum)));
}

uint32_t IdBytes(const TokenizerSpec& tokenizer) { return tokenizer.size() <= 1 << 16 ? 2 : 4; }

int64_t CountBlocks(const TokenFileHeader& header) {
  return (header.ids * header.id_bytes + kBlockBytes - 1) / kBlockBytes;
}

// Empty if nothing is wrong with the header and the size of `file`.
std::string_view Fault(std::string_view file, uint64_t key, uint32_t id_bytes) {
  if (std::ssize(file) < kHeaderBytes) return "it is cut short";
  if (!file.starts_with(BytesOf({}).substr(0, offsetof(TokenFileHeader, id_bytes)))) {
    return "it is not a token file of this version";
  }
  const auto header = Load<TokenFileHeader>(file, 0);
  if (header.checksum != ChecksumOf(header)) return "its header is damaged";
  if (header.key != key || header.id_bytes != id_bytes) return "it was made from other text";
  if (header.ids < 1 || header.ids > std::ssize(file)) return "it has the wrong size";
  const int64_t bytes = header.ids * id_bytes;
  if (std::ssize(file) != kHeaderBytes + bytes + CountBlocks(header) * kChecksumBytes) {
    return "it has the wrong size";
  }
  return "";
}

}  // namespace

absl::StatusOr<TokenFile> TokenFile::Open(const std::string& path, uint64_t key,
                                          const TokenizerSpec& tokenizer, int64_t checked_at_once) {
  ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  const std::string_view bytes = file.bytes();
  if (const std::string_view fault = Fault(bytes, key, IdBytes(tokenizer)); !fault.empty()) {
    return absl::DataLossError(absl::StrCat(Printable(path), ": ", fault));
  }
  TokenFile tokens(path, std::move(file), Load<TokenFileHeader>(bytes, 0), tokenizer.size());
  if (std::ssize(bytes) <= checked_at_once) {
    for (int64_t block = 0; block < std::ssize(tokens.intact_); ++block) {
      if (tokens.BlockIsIntact(block)) continue;
      return absl::DataLossError(absl::StrCat(Printable(path), ": its tokens are damaged"));
    }
  }
  // Samples are shuffled, so reading ahead would fetch hundreds of them for each that is wanted.
  madvise(const_cast<char*>(bytes.data()), bytes.size(), MADV_RANDOM);
  return tokens;
}

TokenFile::TokenFile(std::string path, MappedFile file, const TokenFileHeader& header,
                     uint32_t vocabulary_size)
    : path_(std::move(path)),
      file_(std::move(file)),
      header_(header),
      vocabulary_size_(vocabulary_size),
      intact_(CountBlocks(header)) {}

absl::Status TokenFile::Check(int64_t begin, int64_t end) const {
  const int64_t ids_per_block = kBlockBytes / header_.id_bytes;
  for (int64_t index = begin; index < end; ++index) {
    const bool enters_block = index == begin || index % ids_per_block == 0;
    if ((enters_block && !BlockIsIntact(index / ids_per_block)) ||
        StoredId(index) >= vocabulary_size_) {
      return RemoveAsDamaged(index);
    }
  }
  return absl::OkStatus();
}

int32_t TokenFile::At(int64_t index) const {
  return static_cast<int32_t>(std::min(StoredId(index), vocabulary_size_ - 1));
}

uint32_t TokenFile::StoredId(int64_t index) const {
  const std::string_view bytes = file_.bytes();
  const int64_t at = kHeaderBytes + index * header_.id_bytes;
  return header_.id_bytes == 2 ? Load<uint16_t>(bytes, at) : Load<uint32_t>(bytes, at);
}

bool TokenFile::BlockIsIntact(int64_t block) const {
  if (intact_[block]) return true;
  const std::string_view bytes = file_.bytes();
  const std::string_view ids = bytes.substr(kHeaderBytes, header_.ids * header_.id_bytes);
  const std::string_view content = ids.substr(block * kBlockBytes, kBlockBytes);
  // The mapping reads no page ahead by itself. The advice must start at a page, as the file does.
  madvise(const_cast<char*>(content.data() - kHeaderBytes), content.size() + kHeaderBytes,
          MADV_WILLNEED);
  const int64_t checksum_at = kHeaderBytes + std::ssize(ids) + block * kChecksumBytes;
  if (FingerprintOf(content) != Load<uint64_t>(bytes, checksum_at)) return false;
  intact_[block] = true;
  return true;
}

absl::Status TokenFile::RemoveAsDamaged(int64_t index) const {
  // Another process may have put an intact file under the name already.
  bool gone = true;
  if (absl::StatusOr<MappedFile> named = MappedFile::Open(path_);
      named.ok() && named->bytes().size() == file_.bytes().size()) {
    const TokenFile current(path_, *std::move(named), header_, vocabulary_size_);
    gone = current.BlockIsIntact(index * header_.id_bytes / kBlockBytes) ||
           unlink(path_.c_str()) == 0 || !PathExists(path_);
  }
  return absl::DataLossError(
      absl::StrCat(Printable(path_), ": its tokens are damaged; ",
                   gone ? "it is removed, and the next worker to start builds it again"
                        : "remove it, or set data.cache_dir to a folder that can be written"));
}

absl::StatusOr<TokenFileWriter> TokenFileWriter::Create(const std::string& path, uint64_t key,
                                                        const TokenizerSpec& tokenizer) {
  ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  RETURN_IF_ERROR(file.Append(std::string(kHeaderBytes, '\0')));
  return TokenFileWriter(std::move(file), {.id_bytes = IdBytes(tokenizer), .key = key});
}

absl::Status TokenFileWriter::Append(absl::Span<const int32_t> ids) {
  header_.ids += std::ssize(ids);
  const auto store = header_.id_bytes == 2 ? Store<uint16_t> : Store<uint32_t>;
  while (!ids.empty()) {
    const size_t used = block_.size();
    const absl::Span<const int32_t> part = ids.subspan(0, (kBlockBytes - used) / header_.id_bytes);
    block_.resize(used + part.size() * header_.id_bytes);
    store(part, &block_[used]);
    ids.remove_prefix(part.size());
    if (std::ssize(block_) == kBlockBytes) RETURN_IF_ERROR(WriteBlock());
  }
  return absl::OkStatus();
}

absl::Status TokenFileWriter::WriteBlock() {
  checksums_.push_back(FingerprintOf(block_));
  RETURN_IF_ERROR(file_.Append(block_));
  block_.clear();
  return absl::OkStatus();
}

absl::Status TokenFileWriter::Publish(int64_t documents, int64_t unknown) {
  if (!block_.empty()) RETURN_IF_ERROR(WriteBlock());
  RETURN_IF_ERROR(file_.Append(
      {reinterpret_cast<const char*>(checksums_.data()), checksums_.size() * kChecksumBytes}));
  header_.documents = documents;
  header_.unknown = unknown;
  header_.fingerprint = FingerprintOf(checksums_);
  header_.checksum = ChecksumOf(header_);
  RETURN_IF_ERROR(file_.WriteAt(0, BytesOf(header_)));
  return file_.Publish();
}

}  // namespace shoal::pretraining
