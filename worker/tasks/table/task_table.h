// The one list of tasks.
#ifndef WORKER_TASKS_TABLE_TASK_TABLE_H_
#define WORKER_TASKS_TABLE_TASK_TABLE_H_

#include <array>

#include "worker/tasks/answering/spec/answering_spec.h"
#include "worker/tasks/image/spec/image_spec.h"
#include "worker/tasks/pretraining/spec/pretraining_spec.h"
#include "worker/tasks/tagging/spec/tagging_spec.h"
#include "worker/tasks/text/spec/text_spec.h"

namespace shoal {

struct TaskEntry {
  const TaskSpec& (*spec)();
  const TaskLoader* loader;
};

// A model's default task is the first that takes its input, and a config lists the tasks' keys in
// this order. The table exists only at compile time, so that a program that uses just the specs,
// such as the server, links no loader.
consteval auto TaskTable() {
  return std::to_array<TaskEntry>({
      {text::ClassificationSpec, &text::kLoader},
      {text::MultiLabelSpec, &text::kLoader},
      {text::RegressionSpec, &text::kLoader},
      {tagging::Spec, &tagging::kLoader},
      {answering::Spec, &answering::kLoader},
      {pretraining::Spec, &pretraining::kLoader},
      {image::Spec, &image::kLoader},
  });
}

}  // namespace shoal

#endif  // WORKER_TASKS_TABLE_TASK_TABLE_H_
