#ifndef WORKER_TASKS_ENCODER_BERT_SETTINGS_H_
#define WORKER_TASKS_ENCODER_BERT_SETTINGS_H_

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "models/encoder/bert.h"
#include "worker/io/files/json_file.h"
#include "worker/io/tokenizer/spec.h"
#include "worker/tasks/base/model_config.h"
#include "worker/tasks/encoder/encoder_family.h"

namespace shoal {

struct BertSettings {
  const EncoderFamily* family = nullptr;
  BertConfig bert;
  Json fields;  // The same settings, for an export's config.json.
};

// The most tokens that a sample of the model may have.
int MaxTokensOf(const BertConfig& bert);

// Starts from the defaults of the family's config class, with the tokenizer's size, and applies the
// pretrained model's config.json, `model.config` and `model.dropout`, in that order. Refuses what
// the model cannot compute, and a tokenizer, `data.max_length` or pair of texts that its tables
// cannot hold.
absl::StatusOr<BertSettings> ResolveBertSettings(const Config& config, const EncoderFamily& family,
                                                 const ModelConfigFile& pretrained,
                                                 const TokenizerSpec& tokenizer);

}  // namespace shoal

#endif  // WORKER_TASKS_ENCODER_BERT_SETTINGS_H_
