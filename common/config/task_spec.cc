#include "common/config/task_spec.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace shoal {
namespace {

std::vector<const TaskSpec*>& Registry() {
  static auto* const tasks = new std::vector<const TaskSpec*>();
  return *tasks;
}

}  // namespace

bool TaskSpec::Reads(std::string_view key) const {
  return std::ranges::count(shared_keys, key) +
             std::ranges::count(own_keys, key, &ConfigKey::name) >
         0;
}

void RegisterTask(const TaskSpec& spec) { Registry().push_back(&spec); }

const std::vector<const TaskSpec*>& RegisteredTasks() { return Registry(); }

const TaskSpec& DefaultTask() {
  static const auto* const nameless = new TaskSpec();
  return Registry().empty() ? *nameless : *Registry().front();
}

std::string NameTasks(absl::FunctionRef<bool(const TaskSpec&)> chosen) {
  std::vector<std::string_view> names;
  for (const TaskSpec* task : Registry()) {
    if (chosen(*task)) names.push_back(task->name);
  }
  return names.empty() ? "" : "task " + Alternatives(names);
}

std::string Alternatives(const std::vector<std::string_view>& names) {
  if (names.size() < 2) return absl::StrJoin(names, "");
  return absl::StrCat(absl::StrJoin(names.begin(), names.end() - 1, ", "), " or ", names.back());
}

}  // namespace shoal
