#ifndef WORKER_TASKS_ENCODER_BERT_SETTINGS_H_
#define WORKER_TASKS_ENCODER_BERT_SETTINGS_H_

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "models/encoder/bert.h"
#include "worker/io/files/json_file.h"
#include "worker/io/tokenizer/spec.h"
#include "worker/tasks/base/model_config.h"

namespace shoal {

struct BertSettings {
  BertConfig bert;
  Json fields;  // The same settings, for an export's config.json.
};

// Starts from BERT-base with the tokenizer's size, and applies the pretrained model's config.json,
// `model.config` and `model.dropout`, in that order. Refuses what the model cannot compute, and a
// tokenizer, `data.max_length` or pair of texts that its tables cannot hold.
absl::StatusOr<BertSettings> ResolveBertSettings(const Config& config,
                                                 const ModelConfigFile& pretrained,
                                                 const TokenizerSpec& tokenizer);

}  // namespace shoal

#endif  // WORKER_TASKS_ENCODER_BERT_SETTINGS_H_
