// A program that links this file can read the config of any task.

#include <algorithm>
#include <array>

#include "worker/tasks/table/task_table.h"

namespace shoal {
namespace {

consteval auto Specs() {
  std::array<decltype(TaskEntry::spec), TaskTable().size()> specs;
  std::ranges::transform(TaskTable(), specs.begin(), &TaskEntry::spec);
  return specs;
}

[[maybe_unused]] const bool kRegistered = [] {
  for (const auto spec : Specs()) RegisterTask(spec());
  return true;
}();

}  // namespace
}  // namespace shoal
