// A job's settings. docs/configuration.md describes each key, and file/ reads and writes them.
// In every section, an empty string or optional means unset, or `auto`. Paths are absolute.
#ifndef COMMON_CONFIG_CONFIG_H_
#define COMMON_CONFIG_CONFIG_H_

#include <any>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <typeindex>

#include "common/config/checkpoint_config.h"
#include "common/config/cluster_config.h"
#include "common/config/data_config.h"
#include "common/config/model_config.h"
#include "common/config/optimizer_config.h"
#include "common/config/purpose.h"
#include "common/config/tables_config.h"
#include "common/config/trace_config.h"
#include "common/config/train_config.h"

namespace shoal {

struct TaskSpec;

// The first registered task, or one without a name, keys or metrics if the program has none.
const TaskSpec& DefaultTask();

// The values of the tasks' own keys. Each task has a struct for them, which only it includes.
class TaskSettings {
 public:
  template <typename T>
  const T& Of() const {
    static const T* const defaults = new T();
    const auto found = values_.find(typeid(T));
    return found == values_.end() ? *defaults : std::any_cast<const T&>(found->second);
  }
  template <typename T>
  T& Of() {
    return std::any_cast<T&>(values_.try_emplace(typeid(T), T()).first->second);
  }

 private:
  std::map<std::type_index, std::any> values_;
};

struct Config {
  std::string output_dir;
  int64_t seed = 0;
  const TaskSpec* task = &DefaultTask();  // Never null.
  ModelConfig model;
  DataConfig data;
  TaskSettings task_settings;
  TrainConfig train;
  OptimizerConfig optimizer;
  TablesConfig tables;
  ClusterConfig cluster;
  CheckpointConfig checkpoint;
  TraceConfig trace;

  Purpose purpose = Purpose::kTrain;  // Set by the command, not by a key.
  // How many threads may tokenise a table. A worker sets it to its own; unset, it is all cores.
  std::optional<int> loading_threads;

  // Where each key that was set was set: "job.yaml:12" or "command line".
  std::map<std::string, std::string, std::less<>> origins;

  // How a message about `key` begins: "job.yaml:12: data.text", or "data.text" for a default.
  std::string Place(std::string_view key) const {
    const auto origin = origins.find(key);
    return (origin == origins.end() ? "" : origin->second + ": ") + std::string(key);
  }
};

}  // namespace shoal

#endif  // COMMON_CONFIG_CONFIG_H_
