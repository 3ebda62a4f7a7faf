// A tiny model and its export, for the tests of loaders.
#ifndef WORKER_TASKS_TESTING_TINY_BERT_H_
#define WORKER_TASKS_TESTING_TINY_BERT_H_

#include <string>
#include <vector>

#include "absl/log/check.h"
#include "common/config/config.h"
#include "common/tensors/safetensors_writer.h"
#include "worker/io/testing/fixtures.h"
#include "worker/tasks/base/task.h"
#include "worker/tasks/table/task_table.h"

namespace shoal {

// A job with random weights, whose words are "a" and "b".
inline Config TinyBertJob(const TaskSpec* task, const ScratchFolder& folder) {
  return {.task = task,
          .model = {.config = {{"hidden_size", "4"},
                               {"num_attention_heads", "2"},
                               {"num_hidden_layers", "1"},
                               {"intermediate_size", "8"}},
                    .vocab = folder.Write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\na\nb\n")}};
}

// Writes the initial model of `task` as an export, and returns the settings that use it.
inline ModelConfig ExportModel(const Task& task, const ScratchFolder& folder) {
  std::vector<float> weights(task.model->parameters().total_size());
  CHECK_OK(task.load_initial_weights(absl::MakeSpan(weights)));
  std::string file = SafetensorsHeader(task.model->parameters());
  file.append(reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float));
  folder.Write("model/model.safetensors", file);
  for (const auto& [name, content] : task.export_files) folder.Write("model/" + name, content);
  return {.pretrained = folder.path() + "/model"};
}

}  // namespace shoal

#endif  // WORKER_TASKS_TESTING_TINY_BERT_H_
