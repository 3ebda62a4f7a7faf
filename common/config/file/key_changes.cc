#include "common/config/file/key_changes.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace shoal {
namespace {

struct Row {
  std::string_view name;  // A key, or with a final dot every other key of that section.
  ChangeScope scope;
};

constexpr auto kRows = std::to_array<Row>({
    {"seed", {.split = true}},
    {"model.vocab", {.samples = true, .meaning = true, .evaluation = true}},
    {"model.lowercase", {.samples = true, .meaning = true, .evaluation = true}},
    {"model.", {.meaning = true}},
    {"data.labels", {.samples = true, .meaning = true, .evaluation = true}},
    {"data.eval", {.evaluation = true}},
    {"data.shuffle", {}},
    {"data.cache_dir", {}},
    {"data.", {.samples = true, .evaluation = true}},
    {"train.best_metric", {.evaluation = true}},
    {"train.epochs", {.length = true}},
    {"train.max_steps", {.length = true}},
    {"train.patience", {.length = true}},
});

}  // namespace

ChangeScope ScopeOfChanges(absl::Span<const std::string> keys) {
  ChangeScope all;
  for (const std::string& key : keys) {
    const auto* row = std::ranges::find_if(kRows, [&key](const Row& row) {
      return row.name.ends_with('.') ? key.starts_with(row.name) : key == row.name;
    });
    if (row == kRows.end()) continue;
    all.samples |= row->scope.samples;
    all.meaning |= row->scope.meaning;
    all.evaluation |= row->scope.evaluation;
    all.split |= row->scope.split;
    all.length |= row->scope.length;
  }
  return all;
}

}  // namespace shoal
