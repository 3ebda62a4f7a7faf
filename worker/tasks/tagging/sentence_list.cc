#include "worker/tasks/tagging/sentence_list.h"

namespace shoal::tagging {

Sentence SentenceList::operator[](int64_t index) const {
  const Entry& entry = entries_[index];
  return {.id = std::string(strings_[entry.id]),
          .words = strings_.Copy(entry.id + 1, entry.words),
          .tags = strings_.Copy(entry.id + 1 + entry.words, entry.tags)};
}

void SentenceList::push_back(const Sentence& sentence) {
  entries_.push_back({.id = strings_.size(),
                      .words = static_cast<int32_t>(sentence.words.size()),
                      .tags = static_cast<int32_t>(sentence.tags.size())});
  strings_.push_back(sentence.id);
  strings_.append(sentence.words);
  strings_.append(sentence.tags);
}

}  // namespace shoal::tagging
