// The file in which an export says what its weights were trained on. docs/data.md#held-out-rows
// describes it.
#ifndef WORKER_TASKS_HOLDOUT_TRAINING_RECORD_H_
#define WORKER_TASKS_HOLDOUT_TRAINING_RECORD_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/task_spec.h"
#include "worker/io/files/json_file.h"
#include "worker/tasks/holdout/key_filter.h"

namespace shoal::holdout {

inline constexpr char kTrainingRecordFile[] = "trained_on.json";
inline constexpr int64_t kMaxTrainingRecordBytes = 32 << 20;

// The values of the keys that cut a job's data into samples. Those that a task does not read are 0.
struct Cut {
  int64_t max_length = 0;
  // The values of TaskSpec::cut_keys. The record's format has these three for every task.
  Json task_keys = {{"max_question_length", 0}, {"doc_stride", 0}, {"next_sentence", false}};

  static Cut Of(const Config& config);
  // `config` must be a job on the same kind of data.
  Config AppliedTo(Config config) const;
  // Lists the keys of `task`, as in "data.max_length 128, data.next_sentence true".
  std::string Describe(const TaskSpec& task) const;

  bool operator==(const Cut&) const = default;
};

// One data set that a model was trained on.
struct Training {
  // A TaskSpec::data_kind. Only data of one kind is compared: to have read a text is not to have
  // learnt its label.
  std::string_view kind = "table";
  Cut cut;
  std::optional<double> eval_fraction;
  int64_t seed = 0;  // The seed is 0 without `eval_fraction`.
  // The size and the fingerprint of Task::train, or 0 if they are unknown.
  int64_t samples = 0;
  uint64_t fingerprint = 0;

  // Holds the keys of `keyed_share` of the samples. It is unset if they are unknown.
  std::optional<KeyFilter> keys;
  double keyed_share = 1;

  // The job that trained on it, if that is at hand. It names the user's paths, and is not stored.
  std::optional<Config> job;

  // The result has no keys.
  static Training Of(const Config& config, int64_t samples, uint64_t fingerprint);

  bool HasSameSamples(const Training& other) const;
};

// Lists equal trainings once, and shrinks the filters of a long history to a bounded total.
std::string TrainingRecordText(std::vector<Training> trainings);

// A fault is InvalidArgument, and begins with `place`.
absl::StatusOr<std::vector<Training>> ParseTrainingRecord(std::string_view text,
                                                          std::string_view place);

}  // namespace shoal::holdout

#endif  // WORKER_TASKS_HOLDOUT_TRAINING_RECORD_H_
