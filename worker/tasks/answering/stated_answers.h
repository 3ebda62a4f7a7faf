// The answers that a file gives for a question.
#ifndef WORKER_TASKS_ANSWERING_STATED_ANSWERS_H_
#define WORKER_TASKS_ANSWERING_STATED_ANSWERS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/io/files/json_file.h"
#include "worker/io/tokenizer/tokenizer.h"

namespace shoal::answering {

struct StatedAnswer {
  std::string text;              // The text is never blank.
  std::optional<int64_t> start;  // An offset in code points.
};

// Takes SQuAD's list of objects, the `datasets` library's object of lists, or bare texts. A blank
// text is no answer.
absl::StatusOr<std::vector<StatedAnswer>> ParseAnswers(const Json& answers, std::string_view place);

struct FoundAnswer {
  TextRange range;  // The range leaves out spaces around the answer.
  bool as_stated = false;
};

// The occurrence of the answer that is nearest to its stated start, or else the first.
std::optional<FoundAnswer> FindAnswer(const StatedAnswer& answer, std::string_view context);

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_STATED_ANSWERS_H_
