// How transformers knows the heads of BERT, and whether a job can keep a stored one.
#ifndef WORKER_TASKS_ENCODER_BERT_HEAD_H_
#define WORKER_TASKS_ENCODER_BERT_HEAD_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "models/encoder/bert.h"
#include "worker/tasks/base/class_names.h"
#include "worker/tasks/base/model_config.h"

namespace shoal {

struct BertHeadNames {
  std::string_view architecture;
  std::string_view prefix;  // The names of the head's tensors begin with this.
  std::string_view problem_type;
};

BertHeadNames NamesOf(BertHead head);

// Finds out from the pretrained model's `file` whether its head means what the job's does. A head
// that does not is new in training, and an error in a job that does not train.
absl::StatusOr<HeadReuse> ChooseHeadReuse(const Config& config, const ModelConfigFile& file,
                                          BertHead head,
                                          const std::vector<std::string>& class_names);

}  // namespace shoal

#endif  // WORKER_TASKS_ENCODER_BERT_HEAD_H_
