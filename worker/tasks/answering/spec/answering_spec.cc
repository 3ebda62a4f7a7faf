#include "worker/tasks/answering/spec/answering_spec.h"

#include "common/config/file/keys.h"

namespace shoal::answering {

const TaskSpec& Spec() {
  using enum KeyEffect;
  using config_value::Flag, config_value::Integer, config_value::Number, config_value::Optional;
  static const auto* const spec = new TaskSpec{
      .name = "question_answering",
      .formats = {"squad", "jsonl", "parquet", "arrow"},
      .data_kind = "questions",
      .cut_keys = {"max_question_length", "doc_stride"},
      .joins_texts = [](const Config&) { return true; },
      .shared_keys = {"data.max_length", "data.encoding", "data.text", "data.label", "data.id"},
      .own_keys = {TaskKey("data.doc_stride", &Settings::doc_stride, kResult, Integer(0, 65535)),
                   TaskKey("data.max_question_length", &Settings::max_question_length, kResult,
                           Integer(1, 65535)),
                   TaskKey("data.max_answer_length", &Settings::max_answer_length, kScores,
                           Integer(1, 65535)),
                   TaskKey("data.allow_no_answer", &Settings::allow_no_answer, kScores,
                           Optional(Flag())),
                   TaskKey("data.no_answer_threshold", &Settings::no_answer_threshold, kScores,
                           Number(-1e9, 1e9))},
      .conditions = {{{"data.no_answer_threshold"},
                      "data.allow_no_answer",
                      "data.allow_no_answer true",
                      [](const Config& c) {
                        return c.task_settings.Of<Settings>().allow_no_answer.value_or(true);
                      }}},
      .metrics = {{"exact_match"}, {"f1"}},
  };
  return *spec;
}

}  // namespace shoal::answering
