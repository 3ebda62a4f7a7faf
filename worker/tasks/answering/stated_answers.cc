#include "worker/tasks/answering/stated_answers.h"

#include <algorithm>
#include <utility>

#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/utf8.h"

namespace shoal::answering {
namespace {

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

}  // namespace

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

}  // namespace shoal::answering
