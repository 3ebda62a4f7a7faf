#ifndef WORKER_TASKS_TAGGING_CONLL_LAYOUT_H_
#define WORKER_TASKS_TAGGING_CONLL_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/tagging/conll_lines.h"

namespace shoal::tagging {

// What the columns of a CoNLL file hold.
struct ConllLayout {
  int64_t columns = 0;       // How many the lines of words have; 0 if there are no such lines.
  int64_t example_line = 0;  // The first line with that many.
  bool numbered = false;     // Whether column 0 has numbers, and the words are in another.
  bool is_conllu = false;
  bool words_are_given = false;  // Whether `data.text` or CoNLL-U says where the words are.
  bool tags_are_upos = false;
  int64_t word = 0;
  std::optional<int64_t> tag;
  std::optional<int64_t> id;
};

// Takes the columns that the config gives, else FORM and UPOS of CoNLL-U, else the first and the
// last. It is an error if the first has numbers and not words.
absl::StatusOr<ConllLayout> FindConllLayout(const Config& config, const ConllLines& lines,
                                            const std::string& path);

// Whether a prediction's input has a sentence on each line, rather than a word and its tags.
bool HoldsPlainSentences(const Config& config, const ConllLines& lines, const std::string& path);

// Whether no line of columns looks like `line`. "#" is also a word.
bool IsPlainlyAComment(const ConllLine& line, const ConllLines& lines);

bool IsDigits(std::string_view cell);

// Whether `cell` is like 3-4 or 3.1, the ID of a line of CoNLL-U that is no word.
bool IsRangeOrEmptyNode(std::string_view cell);

// Whether `cell` is O, or like B-PER.
bool IsEntityTag(std::string_view cell);

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_CONLL_LAYOUT_H_
