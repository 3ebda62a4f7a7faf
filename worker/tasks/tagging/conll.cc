#include "worker/tasks/tagging/conll.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_records.h"
#include "worker/io/files/utf8.h"
#include "worker/tasks/tagging/conll_layout.h"
#include "worker/tasks/tagging/conll_lines.h"

namespace shoal::tagging {
namespace {

template <size_t kCount>
bool IsOneOf(std::string_view cell, const std::array<const char*, kCount>& names) {
  return std::ranges::any_of(
      names, [cell](const char* name) { return absl::EqualsIgnoreCase(cell, name); });
}

bool IsTagHeading(std::string_view tag) {
  return IsOneOf(tag, std::array{"tag", "tags", "label", "labels", "ner_tag", "ner_tags"});
}

bool IsWordHeading(std::string_view word) {
  return IsOneOf(word, std::array{"word", "words", "token", "tokens", "form", "text"});
}

// The tags of the lines that can be neither a title nor a comment, by which those are recognised.
class UsualTags {
 public:
  UsualTags(const ConllLines& lines, const ConllLayout& layout) {
    if (!layout.tag) return;
    std::string_view first_line;
    lines.ForEach([&](const ConllLine& line) {
      if (line.starts_with_hash()) return;
      if (first_line.empty()) first_line = line.text;
      if (std::ssize(line.cells) != layout.columns) return;
      const std::string_view tag = line.cells[*layout.tag];
      if (line.text != first_line || IsEntityTag(tag)) tags_.insert(tag);
    });
    for (const std::string_view tag : tags_) {
      kinds_ |= KindsOfCharacters(tag);
      longest_ = std::max(longest_, tag.size());
    }
    are_entity_tags_ = longest_ > 1 && std::ranges::all_of(tags_, IsEntityTag);
  }

  bool Include(std::string_view tag) const { return IsEntityTag(tag) || tags_.contains(tag); }

  // Whether `tag` has another form than all of them.
  bool AreUnlike(std::string_view tag) const {
    if (Include(tag)) return false;
    return are_entity_tags_ || absl::StrContains(tag, ' ') ||
           (tags_.size() > 1 && (KindsOfCharacters(tag) & ~kinds_) != 0);
  }

  size_t longest() const { return longest_; }

 private:
  // One bit each for capitals, small letters and digits.
  static int KindsOfCharacters(std::string_view tag) {
    return (std::ranges::any_of(tag, absl::ascii_isupper) ? 1 : 0) |
           (std::ranges::any_of(tag, absl::ascii_islower) ? 2 : 0) |
           (std::ranges::any_of(tag, absl::ascii_isdigit) ? 4 : 0);
  }

  std::set<std::string_view> tags_;
  int kinds_ = 0;
  size_t longest_ = 0;
  bool are_entity_tags_ = false;
};

class ConllReader {
 public:
  ConllReader(const Config& config, const ConllLines& lines, const ConllLayout& layout,
              const std::string& path, SentenceSet& set)
      : lines_(lines),
        layout_(layout),
        path_(path),
        set_(set),
        usual_tags_(lines, layout),
        tags_become_classes_(config.purpose == Purpose::kTrain && !Classes::AreListed(config)) {}

  absl::Status Add(const ConllLine& line) {
    if (line.follows_break) in_sentence_ = false;
    // A title is also known by the blank line below it.
    if (!in_sentence_) RETURN_IF_ERROR(fault_if_alone_);
    fault_if_alone_ = absl::OkStatus();
    if (IsComment(line)) {
      ++comments_;
      return absl::OkStatus();
    }
    const bool first = std::exchange(at_top_, false);
    RETURN_IF_ERROR(CheckShape(line, first));
    if (layout_.numbered && IsRangeOrEmptyNode(line.cells.front())) {
      ++ranges_;
      return absl::OkStatus();
    }
    if (layout_.tag) RETURN_IF_ERROR(CheckTag(line, first));
    if (layout_.is_conllu && line.cells.front() == "1") in_sentence_ = false;
    if (!std::exchange(in_sentence_, true)) {
      EndSentence();
      sentence_.id = layout_.id ? JsonText(lines_.Content(line.cells[*layout_.id])) : "";
    }
    if (std::ssize(sentence_.words) == Sentence::kMaxWords) {
      return InputError(Place(line), "the sentence has more than the limit of ",
                        Counted(Sentence::kMaxWords, "word"), "; a blank line ends a sentence");
    }
    sentence_.words.push_back(lines_.Content(line.cells[layout_.word]));
    if (layout_.tag) {
      set_.AddTag(lines_.Content(TagOf(line)), [&] { return Place(line); }, sentence_);
    }
    return SpillSpace::OfProcess().Check();
  }

  // Adds the words since the last call, if there are any, to the set.
  void EndSentence() {
    if (!sentence_.words.empty()) set_.sentences.push_back(std::exchange(sentence_, {}));
  }

  std::string Describe() const {
    std::string format = layout_.is_conllu ? "CoNLL-U" : "CoNLL";
    if (layout_.columns > 1) absl::StrAppend(&format, ", words in column ", layout_.word);
    if (layout_.tag) absl::StrAppend(&format, ", tags in column ", *layout_.tag);
    if (lines_.quoted()) absl::StrAppend(&format, ", CSV quoting");
    if (comments_ > 0) absl::StrAppend(&format, ", ", Counted(comments_, "comment"), " left out");
    if (ranges_ > 0) {
      absl::StrAppend(&format, ", ", Counted(ranges_, "line"),
                      " of ranges or empty nodes left out");
    }
    return format;
  }

 private:
  std::string Place(const ConllLine& line) const { return FileLine(path_, line.number); }

  std::string_view TagOf(const ConllLine& line) const {
    return Trimmed(line.cells[layout_.tag.value_or(0)]);
  }

  bool IsComment(const ConllLine& line) const {
    if (!line.starts_with_hash()) return false;
    if (layout_.numbered) return true;
    if (in_sentence_) return false;
    if (IsPlainlyAComment(line, lines_)) return true;
    if (line.cells.front() != "#" || line.cells.size() == 1) return false;
    if (std::ssize(line.cells) != layout_.columns) return !usual_tags_.Include(line.cells.back());
    return layout_.tag && usual_tags_.AreUnlike(TagOf(line));
  }

  absl::Status CheckShape(const ConllLine& line, bool first) const {
    const std::string title =
        first ? absl::StrCat("; if this is a title or a header, set data.skip_lines: ", line.number)
              : "";
    if (std::ssize(line.cells) != layout_.columns) {
      return InputError(Place(line), Quoted(line.text), " has ",
                        Counted(std::ssize(line.cells), "column"), ", but line ",
                        layout_.example_line, " has ", layout_.columns,
                        "; CoNLL has one word on each line", title);
    }
    const std::string_view id = line.cells.front();
    if (layout_.is_conllu && layout_.numbered && !IsDigits(id) && !IsRangeOrEmptyNode(id)) {
      return InputError(Place(line), Quoted(id), " is not an ID of CoNLL-U, such as 3, 3-4 or 3.1",
                        first ? title : "; a spreadsheet may have made a date or a number of it");
    }
    return absl::OkStatus();
  }

  absl::Status CheckTag(const ConllLine& line, bool first) {
    const std::string_view tag = TagOf(line);
    if (tag.empty() || (tag == "_" && layout_.tags_are_upos)) {
      return InputError(Place(line), "the tag is empty; fill in column ", *layout_.tag,
                        ", or set data.label to another");
    }
    if (first && IsTagHeading(tag)) {
      return InputError(Place(line),
                        "looks like a header; if so, set data.skip_lines: ", line.number);
    }
    // Where the classes are known, a title's tag is refused as none of them.
    if (!tags_become_classes_ || usual_tags_.Include(tag)) return absl::OkStatus();
    if (!first || (layout_.numbered && IsDigits(line.cells.front()))) return absl::OkStatus();
    absl::Status unclear = InputError(
        Place(line), "cannot tell whether ", Quoted(line.text), " is a title or a ",
        "header, as no other word has its tag; if so, set data.skip_lines: ", line.number,
        ", else list the tags in data.labels");
    const std::string_view word = line.cells[layout_.word];
    if (layout_.numbered || usual_tags_.AreUnlike(tag) || IsWordHeading(word)) return unclear;
    if (absl::StrContains(word, ' ') || tag.size() > usual_tags_.longest() + 2) {
      fault_if_alone_ = std::move(unclear);
    }
    return absl::OkStatus();
  }

  const ConllLines& lines_;
  const ConllLayout& layout_;
  const std::string& path_;
  SentenceSet& set_;
  UsualTags usual_tags_;
  bool tags_become_classes_;
  bool at_top_ = true;
  bool in_sentence_ = false;
  Sentence sentence_;
  absl::Status fault_if_alone_;  // The fault of the line above, should its sentence end there.
  int64_t comments_ = 0;
  int64_t ranges_ = 0;
};

// Checks that the first column, which nobody has chosen, holds the words of `sentences` from
// `first` on.
absl::Status CheckWords(const SentenceList& sentences, int64_t first, std::string_view place) {
  constexpr int64_t kTellingWords = 3;
  int64_t words = 0;
  bool are_tags = true;
  bool repeat = true;
  bool end_with_separator = true;
  for (int64_t index = first; index < sentences.size(); ++index) {
    if (!are_tags && !repeat && !end_with_separator) return absl::OkStatus();
    const Sentence sentence = sentences[index];
    for (const std::string& word : sentence.words) {
      ++words;
      are_tags &= IsEntityTag(word);
      repeat &= word == sentence.words.front();
      end_with_separator &= word.ends_with(',') || word.ends_with(';');
    }
  }
  if (words < sentences.size() - first + kTellingWords) return absl::OkStatus();
  if (end_with_separator) {
    return InputError(place, "every word ends with a comma or a semicolon; CoNLL has only tabs or ",
                      "spaces between its columns, so remove those, or set data.text: 0");
  }
  if (!are_tags && !repeat) return absl::OkStatus();
  return InputError(place, "column 0 has ", are_tags ? "tags" : "one value in each sentence",
                    ", so cannot tell where the words are; set data.text and data.label to the ",
                    "columns of the words and tags, counted from 0");
}

}  // namespace

absl::StatusOr<std::string> ReadConll(const Config& config, std::string_view text,
                                      const std::string& path, SentenceSet& set) {
  ASSIGN_OR_RETURN(const ConllLines lines, ConllLines::Open(config.data, text, path));
  if (HoldsPlainSentences(config, lines, path)) {
    RETURN_IF_ERROR(lines.TryEach([&set](const ConllLine& line) {
      set.sentences.push_back(
          {.words = std::vector<std::string>(line.cells.begin(), line.cells.end())});
      return SpillSpace::OfProcess().Check();
    }));
    return "a sentence on each line";
  }
  ASSIGN_OR_RETURN(const ConllLayout layout, FindConllLayout(config, lines, path));
  const int64_t earlier_sentences = set.sentences.size();
  ConllReader reader(config, lines, layout, path, set);
  RETURN_IF_ERROR(lines.TryEach([&reader](const ConllLine& line) { return reader.Add(line); }));
  reader.EndSentence();
  if (!layout.words_are_given && layout.columns > 1) {
    RETURN_IF_ERROR(
        CheckWords(set.sentences, earlier_sentences, FileLine(path, layout.example_line)));
  }
  return reader.Describe();
}

}  // namespace shoal::tagging
