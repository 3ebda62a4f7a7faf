// What every program knows of a task, though it may never load one: its keys, their rules and its
// metrics. The specs are in worker/tasks/*/spec, and worker/tasks/table registers them.
#ifndef COMMON_CONFIG_TASK_SPEC_H_
#define COMMON_CONFIG_TASK_SPEC_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/config/config.h"

namespace YAML {
class Node;
}  // namespace YAML

namespace shoal {

struct Scores;
struct TaskLoader;  // The half of a task that only workers link: see worker/tasks/base/task.h.

// What another value of a key changes, which decides whether a run may be resumed with it.
enum class KeyEffect {
  kResult,  // The job trains another model.
  kScores,  // Only the scores change, and with train.patience also the job's end.
  kSpeed,   // The same job runs another way.
};

// What another value of a key may alter in a run that is allowed to resume with it.
struct ChangeScope {
  bool samples = false;     // The training samples, as the model sees them.
  bool meaning = false;     // What the model's inputs and outputs stand for.
  bool evaluation = false;  // The scores by which the best model is chosen.
  bool split = false;       // Which samples data.eval_fraction holds out of unchanged data.
  bool length = false;      // Whether a run that has ended early is to go on.
};

struct ConfigKey {
  std::string_view name;  // "section.key", or "key" at the top.
  KeyEffect effect;
  bool verbatim;  // See config_value::Kind.
  std::function<absl::Status(const YAML::Node&, Config&)> read;
  std::function<std::string(const Config&)> write;  // Returns nothing for an unset key.
  std::function<void(Config&)> reset;               // Gives the key its default.
  std::optional<ChangeScope> scope;  // Unset if the key has the usual scope of its section.
};

// `keys` have an effect only in a job for which the condition holds.
struct KeyCondition {
  std::vector<std::string_view> keys;
  std::string_view deciding_key;  // A refusal names this key as the cause.
  std::string needs;              // The condition in words.
  std::function<bool(const Config&)> holds;
};

struct MetricSpec {
  std::string_view name;
  double (*compute)(const Scores&) = nullptr;  // Null for the entry of Scores::means of this name.
  bool (*applies)(const Config&) = nullptr;    // Null if every job of the task has the metric.
  Direction better = Direction::kHigher;
};

struct TaskSpec {
  std::string_view name;
  Modality input = Modality::kText;
  LabelKind label = LabelKind::kClass;
  std::vector<std::string_view> formats;  // The values of data.format, besides `auto`.

  // The name of the task's kind of data in trained_on.json. Tasks of one kind cut samples alike.
  std::string_view data_kind;
  // The task's own keys of `data` that decide, with max_length, how the data is cut into samples.
  std::vector<std::string_view> cut_keys;
  // Whether the samples are windows of one long text, whose fingerprint ignores the held-out part.
  bool reads_corpus = false;
  // Whether the task itself joins two texts into a sample. Null if it never does.
  bool (*joins_texts)(const Config&) = nullptr;

  // A key that some task lists in either of these is refused with a task that does not.
  std::vector<std::string_view> shared_keys;
  std::vector<ConfigKey> own_keys;  // All are in the section `data`.
  std::vector<KeyCondition> conditions;
  // What other trainers call an own key, and its name here.
  std::vector<std::pair<std::string_view, std::string_view>> foreign_names;

  // The metrics besides the loss, the most telling first.
  std::vector<MetricSpec> metrics;

  bool Reads(std::string_view key) const;
};

// Adds a task to those that a config may name. Call it before main begins; `spec` must never die.
void RegisterTask(const TaskSpec& spec);

const std::vector<const TaskSpec*>& RegisteredTasks();

// Names the `chosen` tasks, as in "task a, b or c". Returns nothing if there are none.
std::string NameTasks(absl::FunctionRef<bool(const TaskSpec&)> chosen);

// Joins `names`, as in "a, b or c".
std::string Alternatives(const std::vector<std::string_view>& names);

}  // namespace shoal

#endif  // COMMON_CONFIG_TASK_SPEC_H_
