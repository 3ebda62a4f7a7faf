// A row block is how rows travel and are saved. It has sections, each with some ids and a record of
// a fixed size for each id. Its bytes are every section's number of ids as int64, and then, section
// by section, the ids as int64 and the records, padded with zeros to a multiple of 8 bytes.
#ifndef COMMON_TABLES_ROW_BLOCK_H_
#define COMMON_TABLES_ROW_BLOCK_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "common/protocol/payload.h"

namespace shoal {

// The bytes of a record in each section, each a multiple of 4. row_forms.h has the forms in use.
using RowForm = std::vector<int>;

// The size of a block with `counts` ids in its sections.
int64_t RowBlockBytes(const RowForm& form, absl::Span<const int64_t> counts);

template <typename Id, typename Byte>
struct RowSectionOf {
  int64_t size() const { return std::ssize(ids); }
  Byte* record(int64_t index) const { return records + index * record_bytes; }

  absl::Span<Id> ids;
  Byte* records;
  int record_bytes;
};
using RowSection = RowSectionOf<const int64_t, const std::byte>;
using WritableRowSection = RowSectionOf<int64_t, std::byte>;

// Reads a block in place, and keeps its bytes alive.
class RowBlock {
 public:
  // `payload` may hold anything. Returns nothing unless it is aligned and its size is what its
  // counts say. It does not look at the ids or the records.
  static std::optional<RowBlock> Parse(Payload payload, const RowForm& form);

  const std::vector<RowSection>& sections() const { return sections_; }
  const Payload& payload() const { return payload_; }

 private:
  RowBlock() = default;

  Payload payload_;
  std::vector<RowSection> sections_;
};

// A block whose ids and records its caller fills in.
class RowBlockWriter {
 public:
  // `counts` has an entry for each section of `form`.
  RowBlockWriter(const RowForm& form, absl::Span<const int64_t> counts);
  // Writes into `words`, which has room for RowBlockBytes and which the payload then shares.
  RowBlockWriter(const RowForm& form, absl::Span<const int64_t> counts,
                 std::shared_ptr<int64_t[]> words);

  const std::vector<WritableRowSection>& sections() const { return sections_; }
  // Nothing may be written afterwards.
  Payload Finish() const { return {words_, absl::MakeConstSpan(words_.get(), size_)}; }

 private:
  size_t size_;  // The number of words.
  std::shared_ptr<int64_t[]> words_;
  std::vector<WritableRowSection> sections_;
};

}  // namespace shoal

#endif  // COMMON_TABLES_ROW_BLOCK_H_
