#include "worker/tasks/task_table.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "common/tensors/name_pattern.h"
#include "worker/io/files/input_error.h"
#include "worker/io/images/fashion_mnist.h"
#include "worker/tasks/answering/answering_task.h"
#include "worker/tasks/encoder/bert_task.h"
#include "worker/tasks/holdout/holdout_check.h"
#include "worker/tasks/holdout/model_history.h"
#include "worker/tasks/image/image_task.h"
#include "worker/tasks/pretraining/pretraining_task.h"
#include "worker/tasks/tagging/tagging_task.h"
#include "worker/tasks/text/text_task.h"

namespace shoal {
namespace {

// The files travel to the coordinator in one message.
constexpr int64_t kMaxExportBytes = 60'000'000;

struct Loader {
  absl::StatusOr<Task> (*load)(const Config&);
  std::vector<DataFormat> formats;
  std::string_view format_names;
};

Loader LoaderOf(TaskKind task) {
  using enum DataFormat;
  switch (task) {
    case TaskKind::kImageClassification:
      return {LoadImageTask, {kIdx, kCifar, kPictures}, "idx, cifar or pictures"};
    case TaskKind::kTokenClassification:
      return {LoadTaggingTask, {kConll, kConllu, kJsonLines}, "conll, conllu or jsonl"};
    case TaskKind::kQuestionAnswering:
      return {LoadAnsweringTask, {kSquad, kJsonLines}, "squad or jsonl"};
    case TaskKind::kPretraining:
      return {LoadPretrainingTask, {kText}, "text"};
    case TaskKind::kClassification:
    case TaskKind::kMultiLabel:
    case TaskKind::kRegression:
      break;
  }
  return {LoadTextTask, {kTsv, kCsv, kJsonLines}, "tsv, csv or jsonl"};
}

absl::Status CheckPartsFit(const Config& config) {
  if (config.model.is_external()) {
    return InputError(config.Place("model.type"),
                      "is external, so only its script can read the model and the data");
  }
  const bool images = config.task == TaskKind::kImageClassification;
  const std::string task = TaskName(config.task);
  if (images != config.model.reads_images()) {
    return InputError(config.Place(config.origins.contains("task") ? "task" : "model.type"),
                      "task ", task, " needs model.type ",
                      images ? "convnet, or another for images" : "bert", "; model.type ",
                      ModelTypeName(config.model.type), " needs ",
                      images ? "a task on text" : "task image_classification");
  }
  const Loader loader = LoaderOf(config.task);
  if (config.data.format != DataFormat::kAuto &&
      std::ranges::count(loader.formats, config.data.format) == 0) {
    return InputError(config.Place("data.format"), "task ", task, " reads ", loader.format_names);
  }
  if (config.purpose == Purpose::kTrain && config.data.train.empty()) {
    return InputError(config.Place("data.train"), "is not set");
  }
  if (!images && (config.data.train == kFashionMnist || config.data.eval == kFashionMnist)) {
    return InputError(config.Place(config.data.train == kFashionMnist ? "data.train" : "data.eval"),
                      "fashion_mnist needs task image_classification and a model.type for images");
  }
  return absl::OkStatus();
}

absl::Status Freeze(const Config& config, Task& task) {
  if (config.model.freeze.empty()) return absl::OkStatus();
  const ParameterList& parameters = task.model->parameters();
  const std::string place = config.Place("model.freeze");
  ASSIGN_OR_RETURN(const std::vector<size_t> frozen,
                   FindMatches(config.model.freeze, place, parameters));
  for (const size_t tensor : frozen) task.model->Freeze(tensor);
  if (config.purpose != Purpose::kTrain) return absl::OkStatus();
  const ParameterList trained = parameters.Trained();
  if (trained.tensors().empty()) return InputError(place, "leaves no tensor to train");
  task.notes.push_back(absl::StrCat(
      "Frozen: ",
      Counted(std::ssize(parameters.tensors()) - std::ssize(trained.tensors()), "tensor"),
      "; left to train: ", Counted(std::ssize(trained.tensors()), "tensor"), ", ",
      Counted(trained.total_size(), "parameter")));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> FetchInputs(const Config& config) {
  RETURN_IF_ERROR(CheckPartsFit(config));
  ASSIGN_OR_RETURN(std::string revision, config.task == TaskKind::kImageClassification
                                             ? FetchImageInputs(config)
                                             : FetchBert(config));
  RETURN_IF_ERROR(FetchModelHistory(config, revision));
  if (config.task == TaskKind::kPretraining) RETURN_IF_ERROR(PrepareCorpora(config));
  return revision;
}

absl::StatusOr<Task> LoadTask(const Config& config) {
  RETURN_IF_ERROR(CheckPartsFit(config));
  const auto load = [](const Config& job) { return LoaderOf(job.task).load(job); };
  ASSIGN_OR_RETURN(Task task, load(config));
  RETURN_IF_ERROR(Freeze(config, task));
  RETURN_IF_ERROR(CheckHoldout(config, load, task));
  if (config.purpose != Purpose::kTrain) task.export_files.clear();
  int64_t bytes = 0;
  for (const auto& [name, content] : task.export_files) bytes += std::ssize(content);
  if (bytes > kMaxExportBytes) {
    return InputError(config.Place("model"), "the vocabulary and class names take ",
                      Counted(bytes, "byte"), " in an export; the limit is ",
                      Counted(kMaxExportBytes, "byte"));
  }
  return task;
}

}  // namespace shoal
