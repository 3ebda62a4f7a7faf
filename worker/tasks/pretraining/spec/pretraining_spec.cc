#include "worker/tasks/pretraining/spec/pretraining_spec.h"

#include "common/config/file/keys.h"

namespace shoal::pretraining {

const TaskSpec& Spec() {
  using enum KeyEffect;
  using config_value::Ends, config_value::Flag, config_value::Number;
  static const auto* const spec = new TaskSpec{
      .name = "pretraining",
      .formats = {"text", "parquet", "arrow"},
      .data_kind = "corpus",
      .cut_keys = {"next_sentence"},
      .reads_corpus = true,
      .joins_texts = PredictsNextSentence,
      .shared_keys = {"data.max_length", "data.encoding", "data.text"},
      .own_keys = {TaskKey("data.mask_probability", &Settings::mask_probability, kResult,
                           Number(0, 1, Ends::kAboveMin)),
                   TaskKey("data.next_sentence", &Settings::next_sentence, kResult, Flag())},
      .foreign_names = {{"mlm_probability", "data.mask_probability"}},
      .metrics = {{"accuracy"},
                  {.name = "masked_lm_loss", .better = Direction::kLower},
                  {.name = "next_sentence_accuracy", .applies = PredictsNextSentence}},
  };
  return *spec;
}

}  // namespace shoal::pretraining
