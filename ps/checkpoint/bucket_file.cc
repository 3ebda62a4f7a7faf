#include "ps/checkpoint/bucket_file.h"

#include <algorithm>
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

absl::Status BucketFile::CheckWhole() const {
  const auto missing = std::ranges::find(ranges_, 0, &ByteRange::bytes);
  if (missing == ranges_.end()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("bucket ", missing - ranges_.begin(), " has not come"));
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
