#ifndef WORKER_TASKS_ENCODER_BERT_SOURCE_H_
#define WORKER_TASKS_ENCODER_BERT_SOURCE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/files/model_folder.h"
#include "worker/io/tokenizer/spec_reader.h"
#include "worker/tasks/base/model_config.h"
#include "worker/tasks/encoder/bert_settings.h"

namespace shoal {

// All that the `model` section says about an encoder, whatever the task, short of its weights.
struct BertSource {
  std::unique_ptr<ModelFolder> pretrained;  // Null for random weights.
  // The classes that the pretrained model offers the job: its `id2label` in training, and
  // otherwise whatever names its head has.
  std::vector<std::string> class_names;
  ModelConfigFile config_file;  // The pretrained model's, if there is one.
  LoadedTokenizer tokenizer;
  BertSettings settings;
  // A task sets this if its data's metadata has put the classes in order, as `data.labels` would.
  bool data_orders_classes = false;
};

// Fetches and checks the small files, so that a model that will not do is refused before its
// weights are downloaded.
absl::StatusOr<BertSource> OpenBertSource(const Config& config);

}  // namespace shoal

#endif  // WORKER_TASKS_ENCODER_BERT_SOURCE_H_
