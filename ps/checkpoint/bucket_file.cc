#include "ps/checkpoint/bucket_file.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/protocol/limits.h"
#include "common/tables/row_forms.h"

namespace shoal::ps {
namespace {

constexpr int64_t kIdBytes = sizeof(int64_t);

}  // namespace

BucketFile::BucketFile(BulkFile file, const ParameterList& parameters, RowForm form)
    : file_(std::move(file)),
      tables_(parameters.tables()),
      form_(std::move(form)),
      ranges_(parameters.buckets()),
      sections_(parameters.buckets()) {}

std::optional<RowBlock> BucketFile::NoteSections(int bucket, const Payload& block) {
  if (std::ssize(block.bytes()) > kMaxRowsBytes) return std::nullopt;
  std::optional<RowBlock> parsed = ParseBucket(block, form_, tables_, bucket, buckets());
  if (!parsed) return std::nullopt;
  sections_[bucket].resize(tables_.size());
  for (size_t table = 0; table < tables_.size(); ++table) {
    const RowSection& section = parsed->sections()[table];
    const int64_t words_before = section.ids.data() - block.As<int64_t>().data();
    sections_[bucket][table] = {static_cast<int32_t>(section.size()),
                                static_cast<int32_t>(words_before * kIdBytes)};
  }
  return parsed;
}

absl::Status BucketFile::Append(int bucket, const Payload& block) {
  if (bucket < 0 || bucket >= buckets() || ranges_[bucket].bytes > 0 ||
      !NoteSections(bucket, block)) {
    return absl::InternalError(
        absl::StrCat("what a server sent as bucket ", bucket, " is not that bucket's rows"));
  }
  RETURN_IF_ERROR(file_.WriteAt(size_, block.bytes()));
  ranges_[bucket] = {size_, std::ssize(block.bytes())};
  size_ += ranges_[bucket].bytes;
  return absl::OkStatus();
}

absl::Status BucketFile::Scan(const std::vector<ByteRange>& ranges, const std::string& path,
                              absl::FunctionRef<bool(const RowBlock&)> visit,
                              const std::stop_token& stop) {
  const auto damage = [&path](const auto&... parts) {
    return absl::DataLossError(absl::StrCat(path, ": ", parts...));
  };
  if (ranges.size() != ranges_.size()) return damage("its index does not place every bucket");
  ASSIGN_OR_RETURN(const int64_t file_bytes, descriptor().Size());
  std::vector<int> order(ranges.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&ranges](int bucket) { return ranges[bucket].offset; });
  for (const int bucket : order) {
    if (stop.stop_requested()) return absl::CancelledError("the check was given up");
    const auto [offset, bytes] = ranges[bucket];
    if (offset != size_ || bytes <= 0 || bytes > kMaxRowsBytes) {
      return damage("its index misplaces bucket ", bucket);
    }
    if (bytes > file_bytes - offset) return damage("is too short");
    ranges_[bucket] = ranges[bucket];
    ASSIGN_OR_RETURN(const Payload block, Read(bucket));
    const std::optional<RowBlock> parsed = NoteSections(bucket, block);
    if (!parsed || !visit(*parsed)) return damage("bucket ", bucket, " is not sound");
    size_ += bytes;
  }
  return size_ == file_bytes ? absl::OkStatus() : damage("is too long");
}

absl::Status BucketFile::CheckWhole() const {
  const auto missing = std::ranges::find(ranges_, 0, &ByteRange::bytes);
  if (missing == ranges_.end()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("bucket ", missing - ranges_.begin(), " has not come"));
}

absl::StatusOr<Payload> BucketFile::Read(int bucket) const {
  const auto [offset, bytes] = ranges_[bucket];
  const auto words = std::make_shared_for_overwrite<int64_t[]>((bytes + kIdBytes - 1) / kIdBytes);
  const absl::Span<char> block(reinterpret_cast<char*>(words.get()), bytes);
  RETURN_IF_ERROR(descriptor().ReadAt(offset, block));
  // The kernel keeps a run of pages that is only partly dropped, so this drops the run that the
  // bucket shares with the one before it too.
  constexpr int64_t kLongestRunOfPages = 2 << 20;
  DropFromCache(descriptor(), offset - offset % kLongestRunOfPages, offset + bytes);
  return Payload(words, absl::Span<const char>(block));
}

BucketFile::Rows BucketFile::RowsOf(int table, int bucket) const {
  const Section& section = sections_[bucket][table];
  const int64_t ids_offset = ranges_[bucket].offset + section.offset_in_block;
  return {section.count, ids_offset, ids_offset + section.count * kIdBytes};
}

std::vector<int64_t> BucketFile::CountRows() const {
  std::vector<int64_t> counts(tables_.size());
  for (const std::vector<Section>& sections : sections_) {
    for (size_t table = 0; table < counts.size(); ++table) counts[table] += sections[table].count;
  }
  return counts;
}

}  // namespace shoal::ps
