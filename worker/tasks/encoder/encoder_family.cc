#include "worker/tasks/encoder/encoder_family.h"

#include <algorithm>

#include "common/config/task_spec.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

EncoderFamily Roberta(ModelType type, std::string_view title, std::string_view class_prefix) {
  return {.type = type,
          .title = title,
          .class_prefix = class_prefix,
          .variant = BertVariant::kRoberta,
          .defaults = {{"bos_token_id", 0}, {"pad_token_id", 1}, {"eos_token_id", 2}},
          .decoder_weight = "lm_head.decoder.weight",
          .decoder_bias = "lm_head.decoder.bias"};
}

template <typename Predicate>
const EncoderFamily* FindFamily(Predicate predicate) {
  const auto family = std::ranges::find_if(EncoderFamilies(), predicate);
  return family == EncoderFamilies().end() ? nullptr : &*family;
}

// The earliest config.json files have no model_type, but may name a class.
const EncoderFamily* FamilyOfClass(const Json& architectures) {
  if (!architectures.is_array() || architectures.empty() || !architectures.front().is_string()) {
    return nullptr;
  }
  const std::string name = architectures.front().get<std::string>();
  return FindFamily([&](const EncoderFamily& each) { return name.starts_with(each.class_prefix); });
}

absl::Status NoFamily(const Config& config, const Json& type) {
  std::vector<std::string_view> names;
  for (const EncoderFamily& family : EncoderFamilies()) names.push_back(family.name());
  return InputError(config.Place("model.pretrained"), Printable(config.model.pretrained),
                    " has the model_type ", ShowJson(type), ", but a built-in text model is ",
                    Alternatives(names), kOtherModelsAdvice);
}

}  // namespace

std::string_view EncoderFamily::name() const { return ModelConfig{.type = type}.family().name; }

std::string EncoderFamily::FieldName(std::string_view key) const {
  const auto own = field_names.find(key);
  return std::string(own == field_names.end() ? key : own->second);
}

const std::vector<EncoderFamily>& EncoderFamilies() {
  static const auto* const families = new std::vector<EncoderFamily>{
      {.type = ModelType::kBert,
       .title = "BERT",
       .class_prefix = "Bert",
       .variant = BertVariant::kBert,
       .decoder_weight = "cls.predictions.decoder.weight",
       .decoder_bias = "cls.predictions.decoder.bias"},
      Roberta(ModelType::kRoberta, "RoBERTa", "Roberta"),
      Roberta(ModelType::kXlmRoberta, "XLM-R", "XLMRoberta"),
      {.type = ModelType::kDistilBert,
       .title = "DistilBERT",
       .class_prefix = "DistilBert",
       .variant = BertVariant::kDistilBert,
       .field_names = {{"hidden_size", "dim"},
                       {"num_hidden_layers", "n_layers"},
                       {"num_attention_heads", "n_heads"},
                       {"intermediate_size", "hidden_dim"},
                       {"hidden_act", "activation"},
                       {"hidden_dropout_prob", "dropout"},
                       {"attention_probs_dropout_prob", "attention_dropout"},
                       {"classifier_dropout", "seq_classif_dropout"},
                       {"type_vocab_size", ""},
                       {"layer_norm_eps", ""}},
       .defaults = {{"n_layers", 6},
                    {"seq_classif_dropout", 0.2},
                    {"qa_dropout", 0.1},
                    {"sinusoidal_pos_embds", false}},
       .decoder_weight = "vocab_projector.weight",
       .decoder_bias = "vocab_projector.bias"}};
  return *families;
}

absl::StatusOr<const EncoderFamily*> ChooseEncoderFamily(const Config& config,
                                                         const ModelConfigFile& pretrained) {
  const EncoderFamily* const stated =
      FindFamily([&](const EncoderFamily& each) { return each.type == config.model.type; });
  const Json& type = Member(pretrained.fields, "model_type");
  const EncoderFamily* const stored =
      type.is_null()
          ? FamilyOfClass(Member(pretrained.fields, "architectures"))
          : FindFamily([&](const EncoderFamily& each) { return type == Json(each.name()); });
  if (stored == nullptr) {
    if (!type.is_null()) return NoFamily(config, type);
    return stated != nullptr ? stated : &EncoderFamilies().front();
  }
  if (stated == nullptr || stated == stored) return stored;
  return InputError(config.Place("model.type"), "is ", stated->name(), ", but model.pretrained, ",
                    Printable(config.model.pretrained), ", is of the type ", stored->name(),
                    "; remove model.type, which then follows model.pretrained");
}

}  // namespace shoal
