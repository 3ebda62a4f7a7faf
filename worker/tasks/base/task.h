// A loaded task: the model and the data that a job's config names.
#ifndef WORKER_TASKS_BASE_TASK_H_
#define WORKER_TASKS_BASE_TASK_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/config/config.h"
#include "models/model.h"
#include "worker/engine/dataset.h"
#include "worker/tasks/base/scorer.h"

namespace shoal {

struct Task {
  std::unique_ptr<Model> model;
  std::unique_ptr<Dataset> train;  // Null unless the job trains; else not empty.
  // From `data.eval` or `data.eval_fraction`; both null if the job has neither, else not empty.
  std::unique_ptr<Dataset> eval;
  std::unique_ptr<Scorer> scorer;

  // Fills the flat space with the weights of step 0: pretrained ones, and random ones from the seed
  // for the rest. Every worker gets the same. Names and shapes were checked by LoadTask.
  std::function<absl::Status(absl::Span<float>)> load_initial_weights;

  // The files that stand beside model.safetensors in an export, by name.
  std::map<std::string, std::string> export_files;

  // The commit that a hub name in `model.pretrained` resolved to; else empty.
  std::string revision;

  // Lines for start-up: what was read, guessed, loaded, new and unused.
  std::vector<std::string> notes;
};

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_TASK_H_
