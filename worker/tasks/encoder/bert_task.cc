#include "worker/tasks/encoder/bert_task.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/io/files/input_error.h"
#include "worker/io/tokenizer/spec_writer.h"
#include "worker/tasks/base/initial_weights.h"
#include "worker/tasks/base/model_config.h"
#include "worker/tasks/base/weight_files.h"
#include "worker/tasks/encoder/bert_head.h"

namespace shoal {
namespace {

// The task decides the architecture, so `model.config` may only repeat it.
absl::Status CheckStatedArchitecture(const Config& config, const Json& architectures) {
  const auto stated = config.model.config.find("architectures");
  if (stated == config.model.config.end()) return absl::OkStatus();
  const std::string place = config.Place("model.config.architectures");
  ASSIGN_OR_RETURN(const Json value, ParseJson(stated->second, place));
  if (value.is_null() || value == architectures) return absl::OkStatus();
  return InputError(place, ShowJson(value), " has no effect, because the job's task makes it ",
                    ShowJson(architectures), "; remove it, or set task");
}

}  // namespace

absl::StatusOr<std::string> FetchBert(const Config& config) {
  ASSIGN_OR_RETURN(const BertSource source, OpenBertSource(config));
  if (source.pretrained == nullptr) return "";
  RETURN_IF_ERROR(OpenWeightFiles(*source.pretrained).status());
  return source.pretrained->commit();
}

absl::Status AddBert(const Config& config, BertSource source, BertHead head,
                     const std::vector<std::string>& class_names, Task& task) {
  const BertHeadNames names = NamesOf(head);
  const Json architectures = Json::array({names.architecture});
  RETURN_IF_ERROR(CheckStatedArchitecture(config, architectures));
  ASSIGN_OR_RETURN(const HeadReuse reuse,
                   ChooseHeadReuse(config, source.config_file, head, class_names));
  const BertConfig& bert = source.settings.bert;
  task.notes.push_back(source.tokenizer.note);
  task.model = MakeBert(bert, head, static_cast<int>(class_names.size()));
  task.notes.push_back(absl::StrCat("Model: BERT, ", Counted(bert.num_hidden_layers, "layer"),
                                    " of width ", bert.hidden_size, ", ",
                                    Counted(task.model->parameters().total_size(), "parameter")));
  RETURN_IF_ERROR(
      SetInitialWeights({.seed = static_cast<uint64_t>(config.seed),
                         .folder = source.pretrained.get(),
                         .rules = {.base = "bert.",
                                   .optional = {"bert.pooler.", "cls.seq_relationship."},
                                   .head = std::string(names.prefix),
                                   .head_reuse = reuse},
                         .needs_head = config.purpose != Purpose::kTrain},
                        task));

  Json& fields = source.settings.fields;
  fields["architectures"] = architectures;
  task.export_files = TokenizerFiles(source.tokenizer.spec, bert.max_position_embeddings);
  task.export_files["config.json"] =
      ClassifierConfigText(std::move(fields), class_names, names.problem_type);
  return absl::OkStatus();
}

}  // namespace shoal
