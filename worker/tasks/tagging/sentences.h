#ifndef WORKER_TASKS_TAGGING_SENTENCES_H_
#define WORKER_TASKS_TAGGING_SENTENCES_H_

#include <string>
#include <string_view>
#include <vector>

#include "worker/io/labels/classes.h"
#include "worker/tasks/tagging/sentence_list.h"

namespace shoal::tagging {

struct SentenceSet {
  SentenceList sentences;
  SeenLabels tags;
  std::vector<std::string> tag_names;  // All tags in order, if the files' metadata names them.

  // `place` is called for a new tag only.
  template <typename Place>
  void AddTag(std::string_view tag, const Place& place, Sentence& sentence) {
    // One more is enough for Classes to refuse, when a column of words was named by mistake.
    if (tags.size() <= Classes::kMaxClasses && !tags.contains(tag)) tags.emplace(tag, place());
    sentence.tags.emplace_back(tag);
  }
};

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_SENTENCES_H_
