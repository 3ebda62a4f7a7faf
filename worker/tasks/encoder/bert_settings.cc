#include "worker/tasks/encoder/bert_settings.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/task_spec.h"
#include "worker/io/files/input_error.h"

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
  double fallback;
  bool is_dropout;
};

constexpr FractionField kFractions[] = {
    {"hidden_dropout_prob", &BertConfig::hidden_dropout_prob, 0.1, true},
    {"attention_probs_dropout_prob", &BertConfig::attention_probs_dropout_prob, 0.1, true},
    {"classifier_dropout", &BertConfig::classifier_dropout, 0.1, true},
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

// Fields that say where a config.json is from. They ask for nothing, and so may be pasted into
// `model.config` with the rest. AddBert checks `architectures`.
constexpr std::string_view kDescriptions[] = {"_name_or_path", "architectures",
                                              "transformers_version"};

// Fields that BERT's arithmetic does not use. Those of `model.config` go into the export.
constexpr std::string_view kForExport[] = {"bos_token_id", "eos_token_id", "use_cache"};

// Fields of which one value alone is supported.
Json FixedFields() {
  return {{"model_type", "bert"},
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

// config.json fields, each with the place that set it.
class Fields {
 public:
  explicit Fields(const TokenizerSpec& tokenizer) {
    for (const SizeField& field : kSizes) values_[field.key] = BertConfig().*field.member;
    for (const FractionField& field : kFractions) values_[field.key] = field.fallback;
    values_["classifier_dropout"] = nullptr;
    values_["hidden_act"] = "gelu";
    values_["vocab_size"] = tokenizer.size();
    values_["pad_token_id"] =
        tokenizer.pad_token.empty() ? Json() : Json(tokenizer.AddedId(tokenizer.pad_token));
  }

  const Json& values() const { return values_; }
  const Json& operator[](std::string_view key) const { return Member(values_, key); }

  // Takes the fields that the model has, and ignores the others unless they are unsupported.
  absl::Status Set(const std::string& key, const Json& value, const std::string& place) {
    const Json fixed = FixedFields();
    if (fixed.contains(key) && !value.is_null() && value != fixed[key]) {
      return InputError(place, ShowJson(value), " is not supported",
                        fixed[key].is_string() ? "; only " + ShowJson(fixed[key]) + " is" : "");
    }
    if (!values_.contains(key)) return absl::OkStatus();
    values_[key] = value;
    places_[key] = place;
    // YAML 1.1 writers, and people, quote numbers such as 1e-12.
    double number;
    if (value.is_string() && absl::SimpleAtod(value.get<std::string>(), &number) &&
        std::isfinite(number)) {
      values_[key] = number;
    }
    return absl::OkStatus();
  }

  // Adds a field that only the export has.
  void Keep(const std::string& key, const Json& value) { values_[key] = value; }

  bool WasSet(const std::string& key) const { return places_.contains(key); }

  template <typename... Parts>
  absl::Status Error(const std::string& key, const Parts&... parts) const {
    return InputError(WasSet(key) ? places_.at(key) : "model.config." + key, ShowJson((*this)[key]),
                      " ", parts...);
  }

  absl::StatusOr<int> WholeNumber(const std::string& key, int min, int max) {
    const double value = values_[key].is_number() ? values_[key].get<double>() : NAN;
    if (!(value >= min && value <= max) || value != std::floor(value)) {
      return Error(key, "must be a whole number from ", min, " to ", max);
    }
    values_[key] = static_cast<int>(value);
    return static_cast<int>(value);
  }

  absl::StatusOr<float> Fraction(const std::string& key) {
    const double value = values_[key].is_number() ? values_[key].get<double>() : NAN;
    if (!(value >= 0 && value <= 1) || static_cast<float>(value) == 1) {
      return Error(key, "must be a number from 0 to below 1");
    }
    values_[key] = value;  // transformers refuses an integer here.
    return static_cast<float>(value);
  }

 private:
  Json values_;
  std::map<std::string, std::string> places_;
};

absl::Status ApplyOverrides(const Config& config, Fields& fields) {
  for (const auto& [key, text] : config.model.config) {
    const std::string full_key = "model.config." + key;
    const std::string place = config.origins.contains(full_key)
                                  ? config.Place(full_key)
                                  : absl::StrCat(config.Place("model.config"), ".", key);
    if (key == "num_labels" || key == "id2label" || key == "label2id") {
      return InputError(place, "the classes follow from the data; data.labels can list them");
    }
    ASSIGN_OR_RETURN(const Json value, ParseJson(text, place));
    if (const std::optional<DecidedField> decided = FindDecidedField(config, key, value)) {
      if (decided->agrees || value.is_null()) continue;
      return InputError(place, ShowJson(value), " has no effect; ", decided->advice);
    }
    if (std::ranges::count(kForExport, key) > 0) {
      fields.Keep(key, value);
    } else if (fields.values().contains(key) || FixedFields().contains(key)) {
      RETURN_IF_ERROR(fields.Set(key, value, place));
    } else if (std::ranges::count(kDescriptions, key) == 0) {
      std::vector<std::string> known;
      for (const auto& field : fields.values().items()) known.push_back(field.key());
      return InputError(place, "is not one of: ", Listed(known, known.size()));
    }
  }
  for (const FractionField& field : kFractions) {
    if (!field.is_dropout || !config.model.dropout) continue;
    RETURN_IF_ERROR(fields.Set(field.key, *config.model.dropout, config.Place("model.dropout")));
  }
  return absl::OkStatus();
}

absl::StatusOr<Activation> ReadActivation(const Fields& fields) {
  std::vector<std::string> known;
  for (const auto& [name, activation] : kActivations) {
    if (fields["hidden_act"] == name) return activation;
    known.emplace_back(name);
  }
  return fields.Error("hidden_act", "is not one of: ", Listed(known));
}

absl::StatusOr<BertConfig> ReadBertConfig(Fields& fields) {
  BertConfig bert;
  for (const SizeField& field : kSizes) {
    ASSIGN_OR_RETURN(bert.*field.member, fields.WholeNumber(field.key, 1, field.max));
  }
  for (const FractionField& field : kFractions) {
    if (field.member == &BertConfig::classifier_dropout && fields[field.key].is_null()) {
      bert.classifier_dropout = bert.hidden_dropout_prob;
    } else {
      ASSIGN_OR_RETURN(bert.*field.member, fields.Fraction(field.key));
    }
  }
  bert.pad_token_id = -1;
  if (!fields["pad_token_id"].is_null()) {
    ASSIGN_OR_RETURN(bert.pad_token_id, fields.WholeNumber("pad_token_id", 0, bert.vocab_size - 1));
  }
  ASSIGN_OR_RETURN(bert.hidden_act, ReadActivation(fields));
  if (bert.hidden_size % bert.num_attention_heads != 0) {
    return fields.Error("hidden_size", "must be a multiple of num_attention_heads, which is ",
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

absl::Status CheckInputsFit(const Config& config, const TokenizerSpec& tokenizer,
                            const BertConfig& bert, const Fields& fields) {
  if (tokenizer.size() > bert.vocab_size) {
    return fields.Error("vocab_size", "is too small for the tokenizer's ",
                        Counted(tokenizer.size(), "token"));
  }
  const bool needs_types = config.task->joins_texts != nullptr && config.task->joins_texts(config);
  if (needs_types && !tokenizer.has_token_types) {
    return InputError(config.Place(config.model.vocab.empty() ? "model.pretrained" : "model.vocab"),
                      "its tokenizer gives no token types, which this task needs; list ",
                      "token_type_ids under model_input_names in its tokenizer_config.json");
  }
  const bool pair = needs_types || config.data.text.size() == 2;
  if (pair && tokenizer.has_token_types && bert.type_vocab_size < 2) {
    return fields.Error("type_vocab_size", "is too small for the two texts of a sample");
  }
  const int64_t length = config.data.max_length;
  if (length > bert.max_position_embeddings) {
    return InputError(config.Place("data.max_length"), length, " is more than the model's ",
                      bert.max_position_embeddings, " positions (max_position_embeddings)");
  }
  if (const int min = pair ? 5 : 3; length < min) {
    return InputError(config.Place("data.max_length"), length,
                      " leaves no room for text beside the special tokens; the least is ", min);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<BertSettings> ResolveBertSettings(const Config& config,
                                                 const ModelConfigFile& pretrained,
                                                 const TokenizerSpec& tokenizer) {
  Fields fields(tokenizer);
  for (const auto& [key, value] : pretrained.fields.items()) {
    RETURN_IF_ERROR(fields.Set(key, value, absl::StrCat(pretrained.path, ": ", key)));
  }
  if (!pretrained.path.empty() && !fields.WasSet("hidden_size")) {
    return InputError(pretrained.path, "has no hidden_size, so it is not a BERT config");
  }
  RETURN_IF_ERROR(ApplyOverrides(config, fields));
  ASSIGN_OR_RETURN(const BertConfig bert, ReadBertConfig(fields));
  RETURN_IF_ERROR(CheckInputsFit(config, tokenizer, bert, fields));
  BertSettings settings = {bert, fields.values()};
  settings.fields["model_type"] = "bert";
  return settings;
}

}  // namespace shoal
