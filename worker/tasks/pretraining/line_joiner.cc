#include "worker/tasks/pretraining/line_joiner.h"

#include <utility>

#include "worker/io/tokenizer/characters.h"

namespace shoal::pretraining {
namespace {

// A longer run of spaces is passed on in parts, so that memory stays bounded.
constexpr size_t kMaxHeldBytes = 1 << 20;

}  // namespace

void LineJoiner::Append(std::string_view text, std::string& joined) {
  while (true) {
    const size_t end = text.find('\n');
    std::string_view line = text.substr(0, end);
    if (!line_has_words_) line.remove_prefix(LeadingSpaces(line).size());
    const std::string_view spaces = TrailingSpaces(line);
    line.remove_suffix(spaces.size());
    if (!line.empty() || held_spaces_.size() > kMaxHeldBytes) {
      if (in_document_ && !line_has_words_) joined += ' ';
      joined.append(std::exchange(held_spaces_, {})).append(line);
      in_document_ = line_has_words_ = true;
    }
    if (end == std::string_view::npos) {
      held_spaces_.append(spaces);
      return;
    }
    joined += '\n';
    held_spaces_.clear();
    in_document_ = std::exchange(line_has_words_, false);
    text.remove_prefix(end + 1);
  }
}

}  // namespace shoal::pretraining
