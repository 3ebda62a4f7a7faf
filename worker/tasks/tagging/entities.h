#ifndef WORKER_TASKS_TAGGING_ENTITIES_H_
#define WORKER_TASKS_TAGGING_ENTITIES_H_

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"

namespace shoal::tagging {

// The words from `begin` up to `end`.
struct Entity {
  int64_t end;  // The end is compared first, so that entities are found in rising order.
  int64_t begin;
  int32_t type;

  auto operator<=>(const Entity&) const = default;
};

// Reads entities from tags as seqeval's default mode does, which takes IOB1, IOB2 and IOBES, also
// ill-formed. A tag's first character is its role, and what follows its first hyphen, or else that
// character, is its type. The roles of BILOU and BMES count as those of IOBES.
//
// Tags with no roles are types. If one is O, a run of words with another is an entity; else, as
// for parts of speech, each word is one.
class EntityReader {
 public:
  explicit EntityReader(const std::vector<std::string>& tags);

  // The types that an entity can have.
  const std::vector<std::string>& types() const { return types_; }

  // `labels` are a sentence's, and index the tags.
  std::vector<Entity> Read(absl::Span<const int32_t> labels) const;

 private:
  struct Tag {
    char role;
    int32_t type;  // Negative if only tags outside entities have it.
  };

  std::vector<Tag> tags_;
  Tag outside_;
  std::vector<std::string> types_;
};

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_ENTITIES_H_
