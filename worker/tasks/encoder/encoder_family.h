// The text models that Shoal has built in, as their config.json files describe them.
#ifndef WORKER_TASKS_ENCODER_ENCODER_FAMILY_H_
#define WORKER_TASKS_ENCODER_ENCODER_FAMILY_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "models/encoder/bert_config.h"
#include "worker/io/files/json_file.h"
#include "worker/tasks/base/model_config.h"

namespace shoal {

struct EncoderFamily {
  ModelType type;
  std::string_view title;         // The family's name in prose.
  std::string_view class_prefix;  // The names of its classes in transformers begin with this.
  BertVariant variant;
  // The family's own names for fields of BERT's config.json. An empty name says that it has no
  // such field.
  std::map<std::string_view, std::string_view> field_names;
  // The defaults of its config class, by its own names, where BERT has others or none.
  Json defaults = Json::object();
  // Stored names, without the base, of the decoder's tensors that are tied to the word embeddings
  // and to the head's bias.
  std::string_view decoder_weight;
  std::string_view decoder_bias;

  // The family's name in model.type, which is also its model_type in a config.json.
  std::string_view name() const;
  // The family's name for the field that BERT calls `key`; empty if it has no such field.
  std::string FieldName(std::string_view key) const;
};

const std::vector<EncoderFamily>& EncoderFamilies();

// Returns the family of the job's model: that of the `pretrained` model, or else that of
// model.type, or else BERT. Refuses a pretrained model of no family, or of another than model.type.
absl::StatusOr<const EncoderFamily*> ChooseEncoderFamily(const Config& config,
                                                         const ModelConfigFile& pretrained);

}  // namespace shoal

#endif  // WORKER_TASKS_ENCODER_ENCODER_FAMILY_H_
