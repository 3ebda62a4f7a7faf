#ifndef WORKER_TASKS_PRETRAINING_LINE_JOINER_H_
#define WORKER_TASKS_PRETRAINING_LINE_JOINER_H_

#include <string>
#include <string_view>

namespace shoal::pretraining {

// Prepares a stream of text for a tokenizer in which spaces are tokens. Such a tokenizer, given one
// line at a time, would glue each line's first word to the line before, and find tokens in a blank
// line. The joiner drops the spaces around each line, and puts one before each line that continues
// a document. It keeps the line breaks.
class LineJoiner {
 public:
  // Appends the next part of the stream to `joined`. Spaces at the end of `text` are held back,
  // since they belong to the word that follows.
  void Append(std::string_view text, std::string& joined);

 private:
  std::string held_spaces_;
  bool line_has_words_ = false;
  bool in_document_ = false;
};

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_LINE_JOINER_H_
