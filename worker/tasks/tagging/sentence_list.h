#ifndef WORKER_TASKS_TAGGING_SENTENCE_LIST_H_
#define WORKER_TASKS_TAGGING_SENTENCE_LIST_H_

#include <cstdint>
#include <string>
#include <vector>

#include "worker/io/spill/index_iterator.h"
#include "worker/io/spill/spill_array.h"
#include "worker/io/spill/spill_strings.h"

namespace shoal::tagging {

struct Sentence {
  // Bounds the outputs that one sentence needs at once.
  static constexpr int64_t kMaxWords = 1'000'000;

  std::string id;                  // The id's JSON, for a prediction; may be empty.
  std::vector<std::string> words;  // Only a prediction's input may have none.
  std::vector<std::string> tags;   // One for each word; none in a prediction's input.
};

// Sentences, which lie on disk if they are many. Reading one makes a copy.
class SentenceList {
 public:
  int64_t size() const { return std::ssize(entries_); }
  bool empty() const { return entries_.empty(); }
  IndexIterator<SentenceList> begin() const { return {this, 0}; }
  IndexIterator<SentenceList> end() const { return {this, size()}; }

  Sentence operator[](int64_t index) const;
  int64_t CountWords(int64_t index) const { return entries_[index].words; }

  void push_back(const Sentence& sentence);

 private:
  struct Entry {
    int64_t id;  // The place of the id among the strings. The words follow it, and then the tags.
    int32_t words;
    int32_t tags;
  };

  SpillArray<Entry> entries_;
  SpillStrings strings_;
};

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_SENTENCE_LIST_H_
