#include "common/tables/row_block.h"

#include <algorithm>
#include <utility>

namespace shoal {
namespace {

constexpr int64_t kWordBytes = sizeof(int64_t);

int64_t SectionWords(int64_t count, int record_bytes) {
  return count + (count * record_bytes + kWordBytes - 1) / kWordBytes;
}

}  // namespace

int64_t RowBlockBytes(const RowForm& form, absl::Span<const int64_t> counts) {
  int64_t words = std::ssize(form);
  for (size_t section = 0; section < form.size(); ++section) {
    words += SectionWords(counts[section], form[section]);
  }
  return words * kWordBytes;
}

std::optional<RowBlock> RowBlock::Parse(Payload payload, const RowForm& form) {
  const absl::Span<const int64_t> words = payload.As<int64_t>();
  if (payload.size() % kWordBytes != 0 || words.size() < form.size() ||
      reinterpret_cast<uintptr_t>(words.data()) % kWordBytes != 0) {
    return std::nullopt;
  }
  RowBlock block;
  block.sections_.reserve(form.size());
  absl::Span<const int64_t> rest = words.subspan(form.size());
  for (size_t section = 0; section < form.size(); ++section) {
    const int64_t count = words[section];
    if (count < 0 || count > std::ssize(rest)) return std::nullopt;
    const int64_t size = SectionWords(count, form[section]);
    if (size > std::ssize(rest)) return std::nullopt;
    block.sections_.push_back({rest.first(count),
                               reinterpret_cast<const std::byte*>(rest.data() + count),
                               form[section]});
    rest.remove_prefix(size);
  }
  if (!rest.empty()) return std::nullopt;
  block.payload_ = std::move(payload);
  return block;
}

RowBlockWriter::RowBlockWriter(const RowForm& form, absl::Span<const int64_t> counts)
    : RowBlockWriter(
          form, counts,
          std::make_shared_for_overwrite<int64_t[]>(RowBlockBytes(form, counts) / kWordBytes)) {}

RowBlockWriter::RowBlockWriter(const RowForm& form, absl::Span<const int64_t> counts,
                               std::shared_ptr<int64_t[]> words)
    : size_(RowBlockBytes(form, counts) / kWordBytes), words_(std::move(words)) {
  sections_.reserve(form.size());
  int64_t* next = std::ranges::copy(counts, words_.get()).out;
  for (size_t section = 0; section < form.size(); ++section) {
    const int64_t count = counts[section];
    sections_.push_back(
        {absl::MakeSpan(next, count), reinterpret_cast<std::byte*>(next + count), form[section]});
    next += SectionWords(count, form[section]);
    if (count > 0) next[-1] = 0;  // The last word may end in padding.
  }
}

}  // namespace shoal
