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
#include "common/config/task_spec.h"
#include "models/model.h"
#include "worker/engine/dataset.h"
#include "worker/io/spill/spill_array.h"
#include "worker/tasks/base/scorer.h"

namespace shoal {

// Hashes of what a model reads of the samples. holdout/sample_keys.h defines them.
struct SampleKeys {
  SpillArray<uint64_t> train;     // The keys of the training side, sorted and distinct.
  double train_share = 1;         // Only part of a large corpus is read.
  SpillArray<uint64_t> held_out;  // One for each sample, but none for a corpus.
};

struct Task {
  std::unique_ptr<Model> model;
  // The training data is null in a job that does not train. No data set is empty.
  std::unique_ptr<Dataset> train;
  // The evaluation data and its scorer are null without `data.eval` or `data.eval_fraction`.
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

  // Reads the samples' keys, in any order. If it is null, they are the hashes of their tokens.
  absl::StatusOr<SampleKeys> (*read_sample_keys)(const Config&, const Task&) = nullptr;

  // Each class's weight in the training loss. Empty without train.class_weights.
  std::vector<double> class_weights;
};

// The half of a task that reads files and builds a model. Its TaskSpec is the other half.
struct TaskLoader {
  // Puts what the config names into the cache, and returns Task::revision.
  absl::StatusOr<std::string> (*fetch)(const Config&);
  // Reads the model and the data, with every row that `data.eval_fraction` holds out.
  absl::StatusOr<Task> (*load)(const Config&);
};

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_TASK_H_
