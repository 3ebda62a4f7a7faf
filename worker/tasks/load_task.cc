#include "worker/tasks/load_task.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/tensors/name_pattern.h"
#include "worker/io/files/input_error.h"
#include "worker/io/images/fashion_mnist.h"
#include "worker/tasks/holdout/holdout_check.h"
#include "worker/tasks/holdout/model_history.h"
#include "worker/tasks/table/task_table.h"

namespace shoal {
namespace {

// The files travel to the coordinator in one message.
constexpr int64_t kMaxExportBytes = 60'000'000;

const TaskLoader& LoaderOf(const Config& config) {
  static constexpr auto kTable = TaskTable();
  return *std::ranges::find(kTable, config.task, [](const TaskEntry& entry) {
            return &entry.spec();
          })->loader;
}

absl::Status CheckPartsFit(const Config& config) {
  if (config.model.is_external()) {
    return InputError(config.Place("model.type"),
                      "is external, so only its script can read the model and the data");
  }
  const TaskSpec& task = *config.task;
  const ModelFamily& family = config.model.family();
  const bool images = task.input == Modality::kImages;
  if (task.input != family.input) {
    return InputError(
        config.Place(config.origins.contains("task") ? "task" : "model.type"), "task ", task.name,
        " needs model.type ",
        images ? "convnet, or another for images" : "auto, or another for text", "; model.type ",
        family.name, " needs ",
        NameTasks([&](const TaskSpec& other) { return other.input == family.input; }));
  }
  if (config.data.format != "auto" && std::ranges::count(task.formats, config.data.format) == 0) {
    return InputError(config.Place("data.format"), "task ", task.name, " reads ",
                      Alternatives(task.formats));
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

// Whoever names the same rows under both keys may mean it, but may also have copied the wrong file.
void NoteEvaluationOnTrainingData(Task& task) {
  if (task.train && task.eval && task.train->size() == task.eval->size() &&
      task.train->Fingerprint() == task.eval->Fingerprint()) {
    task.notes.emplace_back(
        "data.eval has the same samples as data.train, so its scores will be too good; to hold "
        "some out, give data.eval= data.eval_fraction=0.1");
  }
}

}  // namespace

absl::StatusOr<std::string> FetchInputs(const Config& config) {
  RETURN_IF_ERROR(CheckPartsFit(config));
  ASSIGN_OR_RETURN(std::string revision, LoaderOf(config).fetch(config));
  RETURN_IF_ERROR(holdout::FetchModelHistory(config, revision));
  return revision;
}

absl::StatusOr<Task> LoadTask(const Config& config) {
  RETURN_IF_ERROR(CheckPartsFit(config));
  const TaskLoader& loader = LoaderOf(config);
  ASSIGN_OR_RETURN(Task task, loader.load(config));
  RETURN_IF_ERROR(Freeze(config, task));
  RETURN_IF_ERROR(holdout::CheckHoldout(config, loader, task));
  NoteEvaluationOnTrainingData(task);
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
