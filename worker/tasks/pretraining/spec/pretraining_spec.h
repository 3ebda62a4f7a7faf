// The task pretraining: BERT's masked language model, with or without next-sentence prediction.
#ifndef WORKER_TASKS_PRETRAINING_SPEC_PRETRAINING_SPEC_H_
#define WORKER_TASKS_PRETRAINING_SPEC_PRETRAINING_SPEC_H_

#include "common/config/task_spec.h"

namespace shoal::pretraining {

struct Settings {
  double mask_probability = 0.15;
  bool next_sentence = false;
};

inline bool PredictsNextSentence(const Config& config) {
  return config.task_settings.Of<Settings>().next_sentence;
}

const TaskSpec& Spec();

extern const TaskLoader kLoader;

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_SPEC_PRETRAINING_SPEC_H_
