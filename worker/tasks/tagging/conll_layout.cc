#include "worker/tasks/tagging/conll_layout.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/table/layout.h"

namespace shoal::tagging {
namespace {

using Names = std::vector<std::string_view>;

constexpr std::array<std::string_view, 10> kConlluNames = {
    "ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"};

// What the lines of a file have in common.
struct Survey {
  int64_t columns = 0;  // The commonest number of cells, which `example_line` is the first to have.
  int64_t example_line = 0;
  Names declared;  // The columns that the first line of CoNLL-U Plus names.

  // The counts below are of the lines that do not start with "#".
  int64_t lines = 0;
  int64_t with_number = 0;
  int64_t with_next_number = 0;
  std::map<int64_t, int64_t> with_entity_tag;  // The count for each column.

  bool HasEntityTags(int64_t column) const {
    const auto count = with_entity_tag.find(column);
    return count != with_entity_tag.end() && 2 * count->second > lines;
  }
};

Survey SurveyLines(const ConllLines& lines) {
  Survey survey;
  // Maps a number of cells to its lines without "#", its lines with "#", and minus its first line.
  std::map<int64_t, std::tuple<int64_t, int64_t, int64_t>> widths;
  int64_t previous = 0;
  lines.ForEach([&](const ConllLine& line) {
    if (std::string_view names = line.text; absl::ConsumePrefix(&names, "# global.columns =")) {
      survey.declared = Names(absl::StrSplit(names, absl::ByAnyChar(" \t"), absl::SkipEmpty()));
    }
    if (IsPlainlyAComment(line, lines)) return;
    auto& width = widths.try_emplace(std::ssize(line.cells), 0, 0, -line.number).first->second;
    ++(line.starts_with_hash() ? std::get<1>(width) : std::get<0>(width));
    if (line.starts_with_hash() || IsRangeOrEmptyNode(line.cells.front())) return;
    ++survey.lines;
    for (int64_t column = 0; column < std::ssize(line.cells); ++column) {
      if (IsEntityTag(line.cells[column])) ++survey.with_entity_tag[column];
    }
    int32_t number;
    if (!IsDigits(line.cells.front()) || !absl::SimpleAtoi(line.cells.front(), &number)) return;
    ++survey.with_number;
    if (number == previous + 1 || (number == 1 && (previous != 1 || line.follows_break))) {
      ++survey.with_next_number;
    }
    previous = number;
  });
  if (widths.empty()) return survey;
  const auto commonest =
      std::ranges::max_element(widths, {}, [](const auto& width) { return width.second; });
  survey.columns = commonest->first;
  survey.example_line = -std::get<2>(commonest->second);
  return survey;
}

// The names of the columns if the file is CoNLL-U, and else none.
Names ConlluNames(const Config& config, const Survey& survey, const std::string& path) {
  if (std::ssize(survey.declared) == survey.columns) return survey.declared;
  if (survey.columns != std::ssize(kConlluNames)) return {};
  // Entity tags in the last column show another format with ten columns.
  const bool looks_so =
      2 * survey.with_next_number > survey.lines && !survey.HasEntityTags(survey.columns - 1);
  if (config.data.format == "conllu" || HasExtension(path, ".conllu") || looks_so) {
    return {kConlluNames.begin(), kConlluNames.end()};
  }
  return {};
}

class ColumnChooser {
 public:
  ColumnChooser(const Config& config, int64_t count, const Names& names, std::string_view place)
      : config_(config), count_(count), names_(names), place_(place) {}

  std::optional<int64_t> Named(std::string_view name) const {
    const auto found = std::ranges::find_if(
        names_, [name](std::string_view other) { return absl::EqualsIgnoreCase(other, name); });
    return found == names_.end() ? std::nullopt : std::optional<int64_t>(found - names_.begin());
  }

  // The column that `value`, of `key`, gives by number or by its name in CoNLL-U, if any.
  absl::StatusOr<std::optional<int64_t>> Given(std::string_view key, std::string_view value) const {
    int64_t column;
    if (!absl::SimpleAtoi(value, &column)) return Named(value);
    if (column >= 0 && column < count_) return std::optional(column);
    return InputError(place_, "has ", Counted(count_, "column"), ", counted from 0, but ",
                      Printable(config_.Place(key)), " is ", column);
  }

  absl::Status Nameless(std::string_view key, std::string_view value) const {
    return InputError(place_, "CoNLL columns have numbers, from 0",
                      names_.empty() ? "" : ", or names such as FORM and UPOS", ", but ",
                      Printable(config_.Place(key)), " is ", Quoted(value));
  }

 private:
  const Config& config_;
  int64_t count_;
  const Names& names_;
  std::string_view place_;
};

absl::Status ChooseTags(const Config& config, const Survey& survey, const ColumnChooser& chooser,
                        std::string_view place, ConllLayout& layout) {
  if (layout.columns == 1) {
    return InputError(place, "has one column; it needs a word and its tag, with a tab or a space ",
                      "between them, or else data.format: jsonl");
  }
  const std::string& name = config.data.label.front();
  ASSIGN_OR_RETURN(layout.tag, chooser.Given("data.label", name));
  // Another name may be that of a field in the job's JSON files, but not of just any column here.
  constexpr std::array kUsualNames = {"label", "labels", "tags", "ner_tags"};
  if (!layout.tag && layout.columns > 2 && std::ranges::count(kUsualNames, name) == 0) {
    return chooser.Nameless("data.label", name);
  }
  if (!layout.tag) layout.tag = chooser.Named("UPOS");
  const int64_t last = layout.columns - 1;
  for (int64_t column = 1; !layout.tag && column < last; ++column) {
    if (survey.HasEntityTags(column) && !survey.HasEntityTags(last)) {
      return InputError(place, "column ", column, " has entity tags and the last does not; set ",
                        "data.label to the column of the tags, counted from 0");
    }
  }
  if (!layout.tag) layout.tag = last;
  layout.tags_are_upos = layout.tag == chooser.Named("UPOS");
  if (layout.tag != layout.word) return absl::OkStatus();
  return InputError(place, "column ", layout.word, " cannot hold both the words and the tags; ",
                    "set data.text and data.label");
}

}  // namespace

absl::StatusOr<ConllLayout> FindConllLayout(const Config& config, const ConllLines& lines,
                                            const std::string& path) {
  const DataConfig& data = config.data;
  const Survey survey = SurveyLines(lines);
  ConllLayout layout = {.columns = survey.columns, .example_line = survey.example_line};
  if (layout.columns == 0) return layout;
  const std::string place = FileLine(path, layout.example_line);
  const Names names = ConlluNames(config, survey, path);
  const bool predicts = config.purpose == Purpose::kPredict;
  layout.is_conllu = !names.empty();
  // A prediction's input need not be like the job's data.
  if (data.format == "conllu" && !layout.is_conllu && !predicts) {
    return InputError(place, "has ", Counted(layout.columns, "column"), ", but CoNLL-U, which ",
                      Printable(config.Place("data.format")), " names, has 10");
  }
  const ColumnChooser chooser(config, layout.columns, names, place);
  std::optional<int64_t> word;
  if (layout.columns > 1 && !data.text.empty()) {
    ASSIGN_OR_RETURN(word, chooser.Given("data.text", data.text.front()));
  }
  if (!word) word = chooser.Named("FORM");
  layout.word = word.value_or(0);
  layout.words_are_given = word.has_value();
  const bool has_numbers = 2 * survey.with_number > survey.lines;
  layout.numbered = layout.word != 0 && (has_numbers || chooser.Named("ID") == 0);
  if (has_numbers && !word && layout.columns > (predicts ? 1 : 2)) {
    return InputError(place, "column 0 has numbers, so cannot tell where the words are; set ",
                      predicts ? "data.text to their column"
                               : "data.text and data.label to the columns of the words and tags",
                      ", counted from 0");
  }
  if (!predicts) {
    RETURN_IF_ERROR(ChooseTags(config, survey, chooser, place, layout));
  } else if (!data.id.empty()) {
    ASSIGN_OR_RETURN(layout.id, chooser.Given("data.id", data.id));
    if (!layout.id) return chooser.Nameless("data.id", data.id);
  }
  return layout;
}

bool HoldsPlainSentences(const Config& config, const ConllLines& lines, const std::string& path) {
  constexpr int64_t kTellingLines = 6;
  const DataConfig& data = config.data;
  if (config.purpose != Purpose::kPredict || data.format != "auto" || !data.text.empty() ||
      !data.id.empty() || lines.has_tabs() || HasExtension(path, ".conllu")) {
    return false;
  }
  std::optional<bool> ends_with_tag;
  std::map<size_t, int64_t> lines_by_width;
  int64_t groups = 0;
  lines.ForEach([&](const ConllLine& line) {
    if (line.follows_break) ++groups;
    if (IsPlainlyAComment(line, lines)) return;
    ++lines_by_width[line.cells.size()];
    if (!ends_with_tag.has_value() && line.cells.size() > 1) {
      ends_with_tag = IsEntityTag(line.cells.back());
    }
  });
  if (ends_with_tag.value_or(true)) return false;
  // Sentences are not all of one length and in groups, as lines of words and tags are.
  const int64_t count = lines_by_width.begin()->second;
  return lines_by_width.size() > 1 || count < kTellingLines || groups == 1 || groups == count;
}

bool IsPlainlyAComment(const ConllLine& line, const ConllLines& lines) {
  if (!line.starts_with_hash()) return false;
  if (absl::StrContains(line.text, " = ")) return true;
  const bool has_cells = absl::StrContains(absl::StripTrailingAsciiWhitespace(line.text), '\t');
  return lines.has_tabs() && !has_cells && line.text.starts_with("# ") &&
         !(line.cells.size() == 2 && IsEntityTag(line.cells.back()));
}

bool IsDigits(std::string_view cell) {
  return !cell.empty() && std::ranges::all_of(cell, absl::ascii_isdigit);
}

bool IsRangeOrEmptyNode(std::string_view cell) {
  const size_t mark = cell.find_first_of("-.");
  return mark != std::string_view::npos && IsDigits(cell.substr(0, mark)) &&
         IsDigits(cell.substr(mark + 1));
}

bool IsEntityTag(std::string_view cell) {
  return cell == "O" ||
         (cell.size() > 2 && cell[1] == '-' && absl::StrContains("BIESLUM", cell[0]));
}

}  // namespace shoal::tagging
