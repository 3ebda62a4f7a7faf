// Finds out what the weights that a job starts from were trained on.
#ifndef WORKER_TASKS_HOLDOUT_MODEL_HISTORY_H_
#define WORKER_TASKS_HOLDOUT_MODEL_HISTORY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/holdout/training_record.h"

namespace shoal::holdout {

struct ModelHistory {
  // What the job of a checkpoint trained and evaluated on.
  struct Checkpoint {
    Training training;
    uint64_t eval_fingerprint;
  };

  // There are no trainings for random weights, and for a model that Shoal did not train.
  std::vector<Training> trainings;
  std::optional<Checkpoint> resumed;  // The checkpoint that the job goes on from, if any.
};

// Reads the newest checkpoint in output_dir if the job trains and has one, and else the record of
// `model.pretrained`, whose hub commit is `revision`. An export with no record is described by the
// run that it lies in, and else as a training of which only the kind of input is known.
absl::StatusOr<ModelHistory> ReadModelHistory(const Config& config, const std::string& revision);

// Downloads what ReadModelHistory needs of a model on the hub.
absl::Status FetchModelHistory(const Config& config, const std::string& revision);

}  // namespace shoal::holdout

#endif  // WORKER_TASKS_HOLDOUT_MODEL_HISTORY_H_
