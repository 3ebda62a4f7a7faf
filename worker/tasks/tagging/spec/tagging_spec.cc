#include "worker/tasks/tagging/spec/tagging_spec.h"

#include "common/scoring/metrics.h"

namespace shoal::tagging {

const TaskSpec& Spec() {
  static const auto* const spec = new TaskSpec{
      .name = "token_classification",
      .formats = {"conll", "conllu", "jsonl", "parquet", "arrow"},
      .data_kind = "sentences",
      .shared_keys = {"data.max_length", "data.encoding", "data.text", "data.label", "data.id",
                      "data.labels", "data.first_label", "data.skip_lines", "train.label_smoothing",
                      "train.class_weights"},
      // The accuracy counts words, and the others count entities.
      .metrics = {{"f1", [](const Scores& s) { return MicroAverage(s).f1; }},
                  {"precision", [](const Scores& s) { return MicroAverage(s).precision; }},
                  {"recall", [](const Scores& s) { return MicroAverage(s).recall; }},
                  {"accuracy"},
                  {"micro_f1", [](const Scores& s) { return MicroAverage(s).f1; }},
                  {"macro_f1",
                   [](const Scores& s) { return MacroAverage(s, std::ssize(s.classes)).f1; }}},
  };
  return *spec;
}

}  // namespace shoal::tagging
