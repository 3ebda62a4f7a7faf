#include "worker/tasks/answering/question_reader.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "worker/io/columnar/records.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/json_records.h"
#include "worker/io/files/utf8.h"
#include "worker/io/spill/distinct_strings.h"
#include "worker/io/tokenizer/tokenizer.h"
#include "worker/tasks/base/holdout.h"

namespace shoal::answering {
namespace {

// An answer that a file gives for a question.
struct StatedAnswer {
  std::string text;              // The text is never blank.
  std::optional<int64_t> start;  // An offset in code points.
};

struct FoundAnswer {
  TextRange range;  // The range leaves out spaces around the answer.
  bool as_stated = false;
};

constexpr size_t kNowhere = std::string_view::npos;

absl::Status AddAnswer(const Json& text, const Json& start, std::string_view place,
                       std::vector<StatedAnswer>& answers) {
  if (!text.is_string()) {
    return InputError(place, "an answer's text is ", ShowJson(text), ", not a string");
  }
  if (!start.is_null() && !start.is_number()) {
    return InputError(place, "answer_start is ", ShowJson(start), ", not a number");
  }
  StatedAnswer answer = {text.get<std::string>()};
  if (start.is_number()) {
    answer.start = static_cast<int64_t>(std::clamp<double>(start.get<double>(), -1, INT32_MAX));
  }
  if (!Trimmed(answer.text).empty()) answers.push_back(std::move(answer));
  return absl::OkStatus();
}

absl::Status AddItem(const Json& item, std::string_view place, std::vector<StatedAnswer>& answers) {
  if (!item.is_object()) return AddAnswer(item, Json(), place, answers);
  const Json& text = Member(item, "text");
  const Json& start = Member(item, "answer_start");
  if (!text.is_array()) return AddAnswer(text, start, place, answers);
  if (!start.is_null() && (!start.is_array() || start.size() != text.size())) {
    return InputError(place, "answer_start is ", ShowJson(start), ", not a list of ",
                      Counted(std::ssize(text), "number"), ", one for each text");
  }
  for (size_t i = 0; i < text.size(); ++i) {
    RETURN_IF_ERROR(AddAnswer(text[i], start.is_null() ? start : start[i], place, answers));
  }
  return absl::OkStatus();
}

size_t BytesOf(std::string_view text, int64_t code_points) {
  std::string_view rest = text;
  for (; code_points > 0 && !rest.empty(); --code_points) PopCodePoint(rest);
  return text.size() - rest.size();
}

// Takes SQuAD's list of objects, the `datasets` library's object of lists, or bare texts. A blank
// text is no answer.
absl::StatusOr<std::vector<StatedAnswer>> ParseAnswers(const Json& answers,
                                                       std::string_view place) {
  std::vector<StatedAnswer> parsed;
  if (answers.is_array()) {
    for (const Json& item : answers) RETURN_IF_ERROR(AddItem(item, place, parsed));
  } else {
    RETURN_IF_ERROR(AddItem(answers, place, parsed));
  }
  return parsed;
}

// The occurrence of the answer that is nearest to its stated start, or else the first.
std::optional<FoundAnswer> FindAnswer(const StatedAnswer& answer, std::string_view context) {
  const std::string_view text = Trimmed(answer.text);
  const size_t stated =
      BytesOf(context, answer.start.value_or(0)) + (text.data() - answer.text.data());
  const size_t before = context.rfind(text, stated);
  const size_t after = context.find(text, answer.start ? stated : 0);
  const bool take_before =
      after == kNowhere || (answer.start && before != kNowhere && stated - before < after - stated);
  const size_t at = take_before ? before : after;
  if (at == kNowhere) return std::nullopt;
  return FoundAnswer{{static_cast<int32_t>(at), static_cast<int32_t>(at + text.size())},
                     answer.start.value_or(-1) >= 0 && at == stated};
}

// Returns nothing for a version that is not one of SQuAD's.
std::optional<bool> IsVersion2(const Json& version) {
  const std::string text = version.is_string() ? version.get<std::string>() : JsonText(version);
  const std::string_view number = absl::StripPrefix(text, "v");
  if (number == "2.0" || number == "2") return true;
  if (number == "1.1") return false;
  return std::nullopt;
}

// Visits the objects in the list `name` of `parent`.
absl::Status ForEachIn(const Record& parent, std::string_view name, std::string_view separator,
                       absl::FunctionRef<absl::Status(const Record&)> visit) {
  const Json& list = Member(parent.fields, name);
  if (!list.is_array()) return InputError(parent.place, "has no list \"", name, "\"");
  for (size_t i = 0; i < list.size(); ++i) {
    const Record item = {list[i], absl::StrCat(parent.place, separator, name, "[", i, "]")};
    if (!item.fields.is_object()) return InputError(item.place, "is not a JSON object, in { }");
    RETURN_IF_ERROR(visit(item));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> Passage(const Record& record,
                                         const std::vector<std::string>& names) {
  ASSIGN_OR_RETURN(const Json* const value, FindField(record, names, "data.text"));
  if (!value->is_string()) {
    return InputError(record.place, Quoted(names.front()), " is ", ShowJson(*value),
                      ", not a string");
  }
  const std::string_view text = value->get_ref<const std::string&>();
  if (std::ssize(text) > kMaxPassageBytes) {
    return InputError(record.place, Quoted(names.front()), " is longer than the limit of ",
                      kMaxPassageBytes >> 20, " MiB");
  }
  return text;
}

class QuestionReader {
 public:
  explicit QuestionReader(const Config& config)
      : config_(config), answer_fields_(LabelFields(config.data, {"answers", "answer"})) {
    if (config.data.text.size() == 2) {
      question_fields_ = {config.data.text[0]};
      context_fields_ = {config.data.text[1]};
    }
    if (labeled()) set_.allows_no_answer = false;
  }

  absl::StatusOr<std::string> ReadJson(std::string_view text, const std::string& path) {
    std::string format = "JSON records";
    RETURN_IF_ERROR(ForEachRecord(text, path, [&](const Record& record) {
      if (!Member(record.fields, "data").is_array()) return AddItem(record, ": ");
      format = "SQuAD";
      if (const std::optional<bool> is_2 = IsVersion2(Member(record.fields, "version"))) {
        format += *is_2 ? " 2.0" : " 1.1";
        set_.allows_no_answer = *is_2 || set_.allows_no_answer.value_or(false);
      }
      return ForEachIn(record, "data", ": ",
                       [&](const Record& item) { return AddItem(item, "."); });
    }));
    return format;
  }

  absl::StatusOr<std::string> ReadColumnar(const ColumnarFile& file) {
    ASSIGN_OR_RETURN(const std::vector<int> columns, ColumnsInUse(file));
    RETURN_IF_ERROR(shards_.Add(file, columns));
    RETURN_IF_ERROR(
        ForEachRecord(file, columns, [this](const Record& row) { return AddItem(row, ": "); }));
    return std::string(file.format_name());
  }

  QuestionSet Finish(std::vector<std::string>& notes) && {
    if (moved_ > 0) {
      notes.push_back(absl::StrCat("Located ", Counted(moved_, "answer"),
                                   " by text, as answer_start is missing or does not ",
                                   "point there; the first is at ", Printable(first_moved_)));
    }
    set_.contexts = std::move(contexts_).TakeStrings();
    return std::move(set_);
  }

 private:
  bool labeled() const { return config_.purpose != Purpose::kPredict; }

  absl::StatusOr<std::vector<int>> ColumnsInUse(const ColumnarFile& file) const {
    if (const std::optional<int> articles = file.FindColumn("paragraphs")) {
      return std::vector{*articles};
    }
    std::vector<int> columns;
    ASSIGN_OR_RETURN(columns.emplace_back(), ChooseColumn(file, question_fields_, "data.text"));
    ASSIGN_OR_RETURN(columns.emplace_back(), ChooseColumn(file, context_fields_, "data.text"));
    if (labeled()) {
      ASSIGN_OR_RETURN(columns.emplace_back(), ChooseColumn(file, answer_fields_, "data.label"));
      if (const std::optional<int> flag = file.FindColumn("is_impossible")) {
        columns.push_back(*flag);
      }
    }
    RETURN_IF_ERROR(AddIdColumn(config_, file, columns));
    return columns;
  }

  // Adds one of SQuAD's articles, or a question with its own context.
  absl::Status AddItem(const Record& item, std::string_view separator) {
    if (!item.fields.contains("paragraphs")) {
      ASSIGN_OR_RETURN(const std::string_view context, Passage(item, context_fields_));
      return AddQuestion(item, question_fields_, answer_fields_, context, Intern(context));
    }
    return ForEachIn(item, "paragraphs", separator,
                     [this](const Record& paragraph) { return AddParagraph(paragraph); });
  }

  absl::Status AddParagraph(const Record& paragraph) {
    ASSIGN_OR_RETURN(const std::string_view context, Passage(paragraph, {"context"}));
    const Json& questions = Member(paragraph.fields, "qas");
    if (questions.is_array() && questions.empty()) return absl::OkStatus();
    const int32_t index = Intern(context);
    return ForEachIn(paragraph, "qas", ".", [&](const Record& record) {
      return AddQuestion(record, {"question"}, {"answers"}, context, index);
    });
  }

  // Every context has a question, and AddQuestion bounds their number.
  int32_t Intern(std::string_view context) {
    return static_cast<int32_t>(contexts_.Intern(context));
  }

  absl::Status AddQuestion(const Record& record, const std::vector<std::string>& question_fields,
                           const std::vector<std::string>& answer_fields, std::string_view context,
                           int32_t context_index) {
    Question question = {.context = context_index};
    ASSIGN_OR_RETURN(question.text, Passage(record, question_fields));
    ASSIGN_OR_RETURN(question.id, IdOf(config_, record));
    if (labeled() && Member(record.fields, "is_impossible") != true) {
      ASSIGN_OR_RETURN(const Json* const answers, FindField(record, answer_fields, "data.label"));
      RETURN_IF_ERROR(AddAnswers(*answers, record.place, context, question));
    }
    if (labeled() && question.answers.empty()) set_.allows_no_answer = true;
    if (set_.questions.size() == INT32_MAX) {
      return InputError(record.place, "is beyond the limit of ", Counted(INT32_MAX, "question"));
    }
    set_.questions.push_back(question);
    return SpillSpace::OfProcess().Check();
  }

  absl::Status AddAnswers(const Json& value, const std::string& place, std::string_view context,
                          Question& question) {
    ASSIGN_OR_RETURN(std::vector<StatedAnswer> answers, ParseAnswers(value, place));
    if (answers.empty()) return absl::OkStatus();
    const std::optional<FoundAnswer> found = FindAnswer(answers.front(), context);
    if (!found) {
      return InputError(place, "answer ", Quoted(answers.front().text), " is not in its context");
    }
    if (!found->as_stated && moved_++ == 0) first_moved_ = place;
    question.first_answer = found->range;
    question.answers.reserve(answers.size());
    for (StatedAnswer& answer : answers) question.answers.push_back(std::move(answer.text));
    return absl::OkStatus();
  }

  const Config& config_;
  std::vector<std::string> question_fields_ = {"question"};
  std::vector<std::string> context_fields_ = {"context"};
  std::vector<std::string> answer_fields_;
  ShardCheck shards_;
  QuestionSet set_;
  DistinctStrings contexts_;
  int64_t moved_ = 0;
  std::string first_moved_;
};

// Returns the questions of `all` whose unit has `flag` in `held_out`, with their contexts.
QuestionSet SideOf(const QuestionSet& all, const SpillArray<bool>& held_out, bool by_context,
                   bool flag) {
  QuestionSet side = {.allows_no_answer = all.allows_no_answer};
  // Each context has its index on this side plus one, or 0 while no question has used it.
  SpillArray<int32_t> places(all.contexts.size());
  for (int64_t index = 0; index < all.questions.size(); ++index) {
    const int32_t context = all.questions.ContextOf(index);
    if (held_out[by_context ? context : index] != flag) continue;
    if (places[context] == 0) {
      side.contexts.push_back(all.contexts[context]);
      places[context] = static_cast<int32_t>(side.contexts.size());
    }
    Question question = all.questions[index];
    question.context = places[context] - 1;
    side.questions.push_back(question);
  }
  return side;
}

}  // namespace

absl::StatusOr<QuestionSet> ReadQuestions(const Config& config, DataKey key,
                                          std::vector<std::string>& notes) {
  if (config.data.text.size() == 1) {
    return InputError(config.Place("data.text"),
                      "question_answering takes two fields, the question's and the context's");
  }
  QuestionReader reader(config);
  RETURN_IF_ERROR(ReadDataFiles(
      config, key,
      [&](std::string_view text, const std::string& path) { return reader.ReadJson(text, path); },
      [&](const ColumnarFile& file) { return reader.ReadColumnar(file); }, notes));
  QuestionSet set = std::move(reader).Finish(notes);
  if (set.questions.empty()) return InputError(DataPattern(config, key), "has no questions");
  return set;
}

absl::StatusOr<QuestionSplit> HoldOutQuestions(const Config& config, const QuestionSet& all) {
  const bool by_context = all.contexts.size() > 1;
  ASSIGN_OR_RETURN(const Holdout holdout,
                   by_context ? Holdout::Create(config, all.contexts.size(), "context")
                              : Holdout::Create(config, all.questions.size(), "question"));
  const SpillArray<bool> held_out = holdout.Flags();
  return QuestionSplit{.train = SideOf(all, held_out, by_context, false),
                       .eval = SideOf(all, held_out, by_context, true)};
}

}  // namespace shoal::answering
