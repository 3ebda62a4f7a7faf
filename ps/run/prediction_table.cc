#include "ps/run/prediction_table.h"

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/json_depth.h"

namespace shoal::ps {
namespace {

using Json = nlohmann::json;

// Without this mark, Excel reads a file in the system's old code page.
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
// Some locales' spreadsheets also begin a formula with the full-width forms.
constexpr auto kFormulaStarts =
    std::to_array<std::string_view>({"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"});

// Whether `text` is like -1 or -0.5, which is a common name of a class and no formula.
bool IsNegativeNumber(std::string_view text) {
  return text.size() > 1 && text.front() == '-' && text.back() != '.' &&
         text.find_first_not_of("0123456789.", 1) == std::string_view::npos &&
         std::ranges::count(text, '.') <= 1;
}

bool MayPassForFormula(std::string_view text) {
  if (IsNegativeNumber(text)) return false;
  // Text that has apostrophes there already gets one more, so that the added one can be told.
  text.remove_prefix(std::min(text.find_first_not_of("' \t\r\n"), text.size()));
  return std::ranges::any_of(kFormulaStarts,
                             [text](std::string_view start) { return text.starts_with(start); });
}

std::string TextCell(std::string_view text) {
  std::string cell = absl::StrCat(MayPassForFormula(text) ? "'" : "", text);
  // A spreadsheet may split at any of the usual delimiters, whichever the file has.
  if (cell.find_first_of(",;\t\"\r\n") == std::string::npos) return cell;
  return absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
}

// One prediction, in which all but `lists` is ready to be written.
struct Prediction {
  std::optional<std::string> id;
  std::vector<std::string> columns;
  std::vector<std::string> cells;  // One for each of `columns`.
  // The members that are lists of texts, by name.
  std::map<std::string, std::vector<std::string>> lists;
};

// Reads a prediction by events, because a parsed object would lose the order of the classes, any
// two of one name, and the spelling of the numbers.
class PredictionReader final : public Json::json_sax_t {
 public:
  static std::optional<Prediction> Read(std::string_view line) {
    PredictionReader reader;
    if (!line.starts_with('{') || !Json::sax_parse(line, &reader)) return std::nullopt;
    if (reader.has_compound_id_) {
      const nlohmann::ordered_json whole = ParseOrderedJson(line);
      if (!whole.contains("id")) return std::nullopt;
      reader.prediction_.id = TextCell(whole["id"].dump());
    }
    return std::move(reader.prediction_);
  }

  bool null() override { return AddCell(""); }
  bool boolean(bool value) override { return AddCell(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return AddCell(absl::StrCat(value)); }
  bool number_unsigned(uint64_t value) override { return AddCell(absl::StrCat(value)); }
  bool number_float(double /*value*/, const std::string& text) override { return AddCell(text); }
  bool string(std::string& text) override {
    if (list_ == nullptr) return AddCell(TextCell(text));
    list_->push_back(text);
    return true;
  }
  bool binary(Json::binary_t& /*bytes*/) override { return false; }

  bool key(std::string& name) override {
    (depth_ == 1 ? member_ : class_name_) = name;
    return true;
  }
  bool start_object(size_t /*size*/) override {
    ++depth_;
    return depth_ == 1 || SkipsId() || (depth_ == 2 && member_ == "scores");
  }
  bool start_array(size_t /*size*/) override {
    ++depth_;
    if (SkipsId()) return true;
    list_ = &prediction_.lists[member_];
    return depth_ == 2;
  }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  // Whether the list or object that has just opened belongs to the id, which is written as JSON.
  bool SkipsId() {
    if (member_ == "id") has_compound_id_ = true;
    return member_ == "id";
  }

  bool Close() {
    --depth_;
    list_ = nullptr;
    return true;
  }

  bool AddCell(std::string cell) {
    if (member_ == "id") {
      prediction_.id = std::move(cell);
    } else {
      prediction_.columns.push_back(depth_ == 1 ? member_ : "score_" + class_name_);
      prediction_.cells.push_back(std::move(cell));
    }
    return list_ == nullptr;
  }

  Prediction prediction_;
  int depth_ = 0;
  std::string member_;
  std::string class_name_;
  std::vector<std::string>* list_ = nullptr;  // The list that is open, if one is.
  bool has_compound_id_ = false;
};

// Joins classes as a cell of training data does. JSON serves where the separator would be unclear.
std::string JoinClasses(const std::vector<std::string>& names, const std::string& separator) {
  const auto has_separator = [&](const std::string& name) {
    return absl::StrContains(name, separator);
  };
  return std::ranges::any_of(names, has_separator) ? Json(names).dump()
                                                   : absl::StrJoin(names, separator);
}

// The columns of a prediction after `row` and `id`, and the cells of each of its lines.
struct Lines {
  std::vector<std::string> columns;
  std::vector<std::vector<std::string>> cells;
};

// A sentence has a line for each word. One without words keeps a line, so that no row is missing.
std::optional<Lines> LinesOfSentence(const std::vector<std::string>& words,
                                     const std::vector<std::string>& tags) {
  if (words.size() != tags.size()) return std::nullopt;
  Lines lines = {.columns = {"position", "word", "tag"}};
  for (size_t i = 0; i < words.size(); ++i) {
    lines.cells.push_back({absl::StrCat(i + 1), TextCell(words[i]), TextCell(tags[i])});
  }
  if (words.empty()) lines.cells.emplace_back(lines.columns.size());
  return lines;
}

std::optional<Lines> LinesOf(Prediction prediction, const std::string& label_separator) {
  if (prediction.lists.contains("words")) {
    return LinesOfSentence(prediction.lists["words"], prediction.lists["tags"]);
  }
  for (const auto& [name, classes] : prediction.lists) {
    prediction.columns.insert(prediction.columns.begin(), name);
    prediction.cells.insert(prediction.cells.begin(),
                            TextCell(JoinClasses(classes, label_separator)));
  }
  Lines lines = {.columns = std::move(prediction.columns)};
  lines.cells.push_back(std::move(prediction.cells));
  return lines;
}

// Each sentence and question may bring an id or not, so the first one does not speak for the rest.
bool IdsMayFollow(const std::vector<std::string>& columns) {
  return !columns.empty() && (columns.front() == "position" || columns.front() == "answer");
}

absl::Status DoesNotFit(int64_t row) {
  return absl::DataLossError(absl::StrCat("the prediction for row ", row,
                                          " does not fit a table; give --output a .jsonl file"));
}

}  // namespace

std::optional<char> TableDelimiterOf(std::string_view path) {
  if (absl::EndsWithIgnoreCase(path, ".csv")) return ',';
  if (absl::EndsWithIgnoreCase(path, ".tsv")) return '\t';
  return std::nullopt;
}

absl::StatusOr<std::string> PredictionTable::Format(std::string_view predictions, int64_t end) {
  const std::vector<std::string_view> texts = absl::StrSplit(predictions, '\n', absl::SkipEmpty());
  const std::string_view delimiter(&delimiter_, 1);
  std::string table;
  const auto add_line = [&](std::string_view row, std::string_view id,
                            const std::vector<std::string>& cells) {
    absl::StrAppend(&table, row, delimiter);
    if (has_ids_) absl::StrAppend(&table, id, delimiter);
    absl::StrAppend(&table, absl::StrJoin(cells, delimiter), "\n");
  };
  int64_t row = end - std::ssize(texts);
  for (const std::string_view text : texts) {
    ++row;
    std::optional<Prediction> prediction = PredictionReader::Read(text);
    if (!prediction) return DoesNotFit(row);
    const std::optional<std::string> id = prediction->id;
    const std::optional<Lines> lines = LinesOf(*std::move(prediction), label_separator_);
    if (!lines || lines->columns.empty()) return DoesNotFit(row);
    if (row == 1) {
      columns_ = lines->columns;
      has_ids_ = id.has_value() || IdsMayFollow(columns_);
      std::vector<std::string> headings(columns_.size());
      std::ranges::transform(columns_, headings.begin(), TextCell);
      add_line(absl::StrCat(kByteOrderMark, "row"), "id", headings);
    }
    if (lines->columns != columns_ || (id && !has_ids_)) return DoesNotFit(row);
    for (const std::vector<std::string>& cells : lines->cells) {
      add_line(absl::StrCat(row), id.value_or(""), cells);
    }
  }
  return table;
}

}  // namespace shoal::ps
