#include "worker/tasks/encoder/bert_settings.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/task_spec.h"
#include "models/encoder/bert_variants.h"
#include "worker/io/files/input_error.h"
#include "worker/tasks/encoder/config_fields.h"

namespace shoal {
namespace {

constexpr double kMaxParameters = 2e9;

struct SizeField {
  const char* key;
  int BertConfig::* member;
  int max;
};

constexpr SizeField kSizes[] = {
    {"vocab_size", &BertConfig::vocab_size, 1 << 22},
    {"hidden_size", &BertConfig::hidden_size, 1 << 14},
    {"num_hidden_layers", &BertConfig::num_hidden_layers, 256},
    {"num_attention_heads", &BertConfig::num_attention_heads, 1 << 10},
    {"intermediate_size", &BertConfig::intermediate_size, 1 << 16},
    {"max_position_embeddings", &BertConfig::max_position_embeddings, 1 << 16},
    {"type_vocab_size", &BertConfig::type_vocab_size, 1 << 10},
};

// A field whose value is at least 0 and below 1.
struct FractionField {
  const char* key;
  float BertConfig::* member;
  std::optional<double> fallback;  // Unset if BERT has no such field.
  bool is_dropout;
};

constexpr FractionField kFractions[] = {
    {"hidden_dropout_prob", &BertConfig::hidden_dropout_prob, 0.1, true},
    {"attention_probs_dropout_prob", &BertConfig::attention_probs_dropout_prob, 0.1, true},
    {"classifier_dropout", &BertConfig::classifier_dropout, 0.1, true},
    {"qa_dropout", &BertConfig::qa_dropout, std::nullopt, true},
    {"layer_norm_eps", &BertConfig::layer_norm_eps, 1e-12, false},
    {"initializer_range", &BertConfig::initializer_range, 0.02, false},
};

constexpr std::pair<const char*, Activation> kActivations[] = {
    {"gelu", Activation::kGelu},
    {"gelu_python", Activation::kGelu},
    {"gelu_new", Activation::kGeluTanh},
    {"gelu_fast", Activation::kGeluTanh},
    {"gelu_pytorch_tanh", Activation::kGeluTanh},
    {"relu", Activation::kRelu},
    {"tanh", Activation::kTanh},
};

constexpr std::string_view kSinusoids = "sinusoidal_pos_embds";

// transformers takes these of BERT's names in any config.json, and ignores the others where a
// family has its own.
constexpr std::string_view kCommonNames[] = {"hidden_size", "num_attention_heads",
                                             "num_hidden_layers"};

// Fields that say where a config.json is from. They ask for nothing, and so may be pasted into
// `model.config` with the rest. AddBert checks `architectures`.
constexpr std::string_view kDescriptions[] = {"_name_or_path",   "architectures",
                                              "finetuning_task", "output_past",
                                              "tie_weights_",    "transformers_version"};

// Fields that the model's arithmetic does not use. Those of `model.config` go into the export.
constexpr std::string_view kForExport[] = {"bos_token_id", "eos_token_id", "use_cache"};

// Fields of which one value alone is supported.
Json FixedFields(const EncoderFamily& family) {
  return {{"model_type", family.name()},
          {"position_embedding_type", "absolute"},
          {"is_decoder", false},
          {"is_causal", false},
          {"add_cross_attention", false},
          {"auto_map", Json::object()},
          {"per_layer_config", Json::object()},
          {"pruned_heads", Json::object()},
          {"quantization_config", nullptr},
          {"transformers_weights", "model.safetensors"}};
}

// A field that `model.config` cannot change. It may only repeat what the job does.
struct DecidedField {
  std::string_view key;
  bool agrees;
  std::string_view advice;
};

std::optional<DecidedField> FindDecidedField(const Config& config, std::string_view key,
                                             const Json& value) {
  constexpr std::string_view kPrecision =
      "weights are kept and exported as float32, and train.precision sets the arithmetic";
  const DecidedField decided[] = {
      {"dtype", value == "float32", kPrecision},
      {"torch_dtype", value == "float32", kPrecision},
      {"gradient_checkpointing", value == false || config.train.recompute_activations,
       "set train.recompute_activations"},
      {"tie_word_embeddings", value == true,
       "only pre-training has a decoder, and that is always tied to the word embeddings"}};
  for (const DecidedField& field : decided) {
    if (field.key == key) return field;
  }
  return std::nullopt;
}

// The defaults of transformers' BertConfig, but for the vocabulary, which is the tokenizer's.
Json BertDefaults(const TokenizerSpec& tokenizer) {
  Json values;
  for (const SizeField& field : kSizes) values[field.key] = BertConfig().*field.member;
  for (const FractionField& field : kFractions) {
    if (field.fallback) values[field.key] = *field.fallback;
  }
  values["classifier_dropout"] = nullptr;
  values["hidden_act"] = "gelu";
  values["vocab_size"] = tokenizer.size();
  values["pad_token_id"] = tokenizer.pad_id() < 0 ? Json() : Json(tokenizer.pad_id());
  return values;
}

// Refuses a value that asks for what the model cannot compute.
absl::Status CheckSupported(const EncoderFamily& family, const std::string& key, const Json& value,
                            const std::string& place) {
  const Json fixed = FixedFields(family);
  if (!fixed.contains(key) || value.is_null() || value == fixed[key]) return absl::OkStatus();
  return InputError(place, ShowJson(value), " is not supported",
                    fixed[key].is_string() ? "; only " + ShowJson(fixed[key]) + " is" : "",
                    key == "model_type" ? "; model.type chooses the family" : kOtherModelsAdvice);
}

absl::Status ApplyPretrained(const ModelConfigFile& pretrained, ConfigFields& fields) {
  const EncoderFamily& family = fields.family();
  for (const auto& [key, value] : pretrained.fields.items()) {
    const std::string place = absl::StrCat(pretrained.path, ": ", key);
    RETURN_IF_ERROR(CheckSupported(family, key, value, place));
    if (family.FieldName(key) == key || std::ranges::count(kCommonNames, key) > 0) {
      fields.Set(key, value, place);
    }
  }
  if (fields.WasSet("hidden_size")) return absl::OkStatus();
  return InputError(pretrained.path, "has no ", family.FieldName("hidden_size"),
                    ", so it is not a ", family.title,
                    " config; a network for images needs model.type", kOtherModelsAdvice);
}

absl::Status ApplyOverride(const Config& config, const std::string& key, const std::string& text,
                           ConfigFields& fields) {
  const EncoderFamily& family = fields.family();
  const std::string full_key = "model.config." + key;
  const std::string place = config.origins.contains(full_key)
                                ? config.Place(full_key)
                                : absl::StrCat(config.Place("model.config"), ".", key);
  if (key == "num_labels" || key == "id2label" || key == "label2id") {
    return InputError(place, "the classes follow from the data; data.labels can list them");
  }
  ASSIGN_OR_RETURN(const Json value, ParseJson(text, place));
  if (const std::optional<DecidedField> decided = FindDecidedField(config, key, value)) {
    if (decided->agrees || value.is_null()) return absl::OkStatus();
    return InputError(place, ShowJson(value), " has no effect; ", decided->advice);
  }
  if (const auto twin = config.model.config.find(family.FieldName(key));
      twin != config.model.config.end() && twin->second != text) {
    return InputError(place, "is ", family.title, "'s ", twin->first,
                      ", which model.config gives another value; remove one of the two");
  }
  RETURN_IF_ERROR(CheckSupported(family, key, value, place));
  if (std::ranges::count(kForExport, key) > 0) {
    fields.Keep(key, value);
  } else if (fields.Has(key)) {
    fields.Set(key, value, place);
  } else if (!FixedFields(family).contains(key) && std::ranges::count(kDescriptions, key) == 0) {
    std::vector<std::string> known;
    for (const auto& field : fields.values().items()) known.push_back(field.key());
    return InputError(place, "is not one of: ", Listed(known, known.size()));
  }
  return absl::OkStatus();
}

absl::Status ApplyOverrides(const Config& config, ConfigFields& fields) {
  for (const auto& [key, text] : config.model.config) {
    RETURN_IF_ERROR(ApplyOverride(config, key, text, fields));
  }
  for (const FractionField& field : kFractions) {
    if (!field.is_dropout || !config.model.dropout) continue;
    fields.Set(field.key, *config.model.dropout, config.Place("model.dropout"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Activation> ReadActivation(const ConfigFields& fields) {
  std::vector<std::string> known;
  for (const auto& [name, activation] : kActivations) {
    if (fields["hidden_act"] == name) return activation;
    known.emplace_back(name);
  }
  return fields.Error("hidden_act", "is not one of: ", Listed(known), kOtherModelsAdvice);
}

bool PositionsFollowPad(const BertConfig& bert) {
  return encoder::TraitsOf(bert.variant).positions_follow_pad;
}

// Returns -1 if the model has no pad token. `bert` has its sizes.
absl::StatusOr<int> ReadPadToken(const BertConfig& bert, ConfigFields& fields) {
  if (!fields["pad_token_id"].is_null()) {
    return fields.WholeNumber("pad_token_id", 0, bert.vocab_size - 1);
  }
  if (!PositionsFollowPad(bert)) return -1;
  return fields.Error("pad_token_id", "must be a token's id, since ", fields.family().title,
                      " counts positions from there");
}

absl::StatusOr<BertConfig> ReadBertConfig(ConfigFields& fields) {
  BertConfig bert = {.type_vocab_size = 0, .variant = fields.family().variant};
  for (const SizeField& field : kSizes) {
    if (!fields.Has(field.key)) continue;
    ASSIGN_OR_RETURN(bert.*field.member, fields.WholeNumber(field.key, 1, field.max));
  }
  for (const FractionField& field : kFractions) {
    if (!fields.Has(field.key)) continue;
    // Only under BERT's name may the classifier's dropout be null.
    if (field.member == &BertConfig::classifier_dropout && fields.values().contains(field.key) &&
        fields[field.key].is_null()) {
      bert.classifier_dropout = bert.hidden_dropout_prob;
    } else {
      ASSIGN_OR_RETURN(bert.*field.member, fields.Fraction(field.key));
    }
  }
  if (fields.Has(kSinusoids) && !fields[kSinusoids].is_boolean()) {
    return fields.Error(kSinusoids, "must be true or false");
  }
  bert.sinusoidal_pos_embds = fields[kSinusoids] == true;
  ASSIGN_OR_RETURN(bert.pad_token_id, ReadPadToken(bert, fields));
  ASSIGN_OR_RETURN(bert.hidden_act, ReadActivation(fields));
  if (bert.hidden_size % bert.num_attention_heads != 0) {
    return fields.Error("hidden_size", "must be a multiple of ",
                        fields.family().FieldName("num_attention_heads"), ", which is ",
                        bert.num_attention_heads);
  }
  const double width = bert.hidden_size;
  if (width * (bert.vocab_size + bert.max_position_embeddings +
               bert.num_hidden_layers * (4 * width + 2 * bert.intermediate_size)) >
      kMaxParameters) {
    return fields.Error("hidden_size", "with the other sizes exceeds the limit of ",
                        Counted(kMaxParameters, "parameter"));
  }
  return bert;
}

absl::Status CheckLength(const Config& config, const BertConfig& bert, int least) {
  const int64_t length = config.data.max_length;
  if (const int most = MaxTokensOf(bert); length > most) {
    const int unused = bert.max_position_embeddings - most;
    return InputError(config.Place("data.max_length"), length, " is more than the model's ", most,
                      " positions (max_position_embeddings",
                      unused == 0 ? "" : absl::StrCat(", less the ", unused, " up to pad_token_id"),
                      ")");
  }
  if (length < least) {
    return InputError(config.Place("data.max_length"), length,
                      " leaves no room for text beside the special tokens; the least is ", least);
  }
  return absl::OkStatus();
}

absl::Status CheckInputsFit(const Config& config, const TokenizerSpec& tokenizer,
                            const BertConfig& bert, const ConfigFields& fields) {
  if (tokenizer.size() > bert.vocab_size) {
    return fields.Error("vocab_size", "is too small for the tokenizer's ",
                        Counted(tokenizer.size(), "token"));
  }
  const TaskSpec& task = *config.task;
  const bool joins_texts = task.joins_texts != nullptr && task.joins_texts(config);
  if (joins_texts && task.reads_corpus && bert.variant != BertVariant::kBert) {
    return InputError(config.Place("data.next_sentence"), "needs BERT, since ",
                      fields.family().title,
                      " has no head that predicts the next sentence; set it to false");
  }
  const bool pair = joins_texts || config.data.text.size() == 2;
  if (pair && tokenizer.has_token_types && bert.type_vocab_size == 1) {
    return fields.Error("type_vocab_size", "is too small for the two texts of a sample");
  }
  return CheckLength(config, bert, tokenizer.SpecialTokens(pair) + (pair ? 2 : 1));
}

}  // namespace

int MaxTokensOf(const BertConfig& bert) {
  const int first_position = PositionsFollowPad(bert) ? bert.pad_token_id + 1 : 0;
  return std::max(0, bert.max_position_embeddings - first_position);
}

absl::StatusOr<BertSettings> ResolveBertSettings(const Config& config, const EncoderFamily& family,
                                                 const ModelConfigFile& pretrained,
                                                 const TokenizerSpec& tokenizer) {
  const Json defaults = BertDefaults(tokenizer);
  ConfigFields fields(family, defaults);
  if (pretrained.path.empty()) {
    fields.Keep("pad_token_id", defaults["pad_token_id"]);
  } else {
    RETURN_IF_ERROR(ApplyPretrained(pretrained, fields));
  }
  RETURN_IF_ERROR(ApplyOverrides(config, fields));
  ASSIGN_OR_RETURN(const BertConfig bert, ReadBertConfig(fields));
  RETURN_IF_ERROR(CheckInputsFit(config, tokenizer, bert, fields));
  fields.Keep("model_type", family.name());
  return BertSettings{&family, bert, fields.values()};
}

}  // namespace shoal
