#include "common/config/file/unknown_key.h"

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"
#include "common/config/file/keys.h"

namespace shoal {
namespace {

using Words = std::vector<std::string_view>;

constexpr size_t kMaxComparedBytes = 100;
// Names that differ by more than this differ by words, whose lengths say nothing.
constexpr size_t kMostTypingErrors = 3;

// What other trainers call our keys. A name without a section counts in any section.
constexpr auto kForeignNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"adam_beta1", "optimizer.betas"},
    {"adam_beta2", "optimizer.betas"},
    {"adam_epsilon", "optimizer.eps"},
    {"batch_size", "train.global_batch_size"},
    {"bf16", "train.precision"},
    {"data.dev", "data.eval"},
    {"data.test", "data.eval"},
    {"data.val", "data.eval"},
    {"data.valid", "data.eval"},
    {"data.validation", "data.eval"},
    {"dataloader_drop_last", "train.drop_last"},
    {"early_stopping_patience", "train.patience"},
    {"early_stopping_threshold", "train.patience_threshold"},
    {"epsilon", "optimizer.eps"},
    {"fp16", "train.precision"},
    {"gradient_checkpointing", "train.recompute_activations"},
    {"greater_is_better", "train.best_is"},
    {"label_smoothing_factor", "train.label_smoothing"},
    {"learning_rate", "optimizer.lr"},
    {"lr_scheduler_type", "optimizer.schedule"},
    {"max_grad_norm", "optimizer.clip_norm"},
    {"max_seq_length", "data.max_length"},
    {"metric_for_best_model", "train.best_metric"},
    {"min_lr", "optimizer.lr_end"},
    {"min_lr_ratio", "optimizer.lr_end"},
    {"mixed_precision", "train.precision"},
    {"model.name", "model.pretrained"},
    {"model_name_or_path", "model.pretrained"},
    {"num_train_epochs", "train.epochs"},
    {"per_device_train_batch_size", "train.global_batch_size"},
    {"save_steps", "checkpoint.every_steps"},
    {"save_total_limit", "checkpoint.keep"},
    {"steps", "train.max_steps"},
});

// Words that people add to a key without changing its meaning, as in num_epochs or text_column.
constexpr auto kFillerWords = std::to_array<std::string_view>(
    {"col", "column", "columns", "file", "files", "n", "name", "num", "path", "use"});

std::string_view LastPart(std::string_view name) { return name.substr(name.rfind('.') + 1); }

std::string_view SectionOf(std::string_view name) {
  return absl::StrContains(name, '.') ? name.substr(0, name.find('.')) : std::string_view();
}

// Counts the letters that are added, left out or replaced, and the neighbours that are swapped.
size_t TypingErrors(std::string_view a, std::string_view b) {
  std::vector errors(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& fewest = errors[i][j];
      fewest = i + j;
      if (i == 0 || j == 0) continue;
      const size_t replaced = errors[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      fewest = std::min({replaced, errors[i - 1][j] + 1, errors[i][j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        fewest = std::min(fewest, errors[i - 2][j - 2] + 1);
      }
    }
  }
  return errors.back().back();
}

bool IsMisspelling(std::string_view theirs, std::string_view ours, size_t letters_per_error) {
  return TypingErrors(theirs, ours) <= std::max(theirs.size(), ours.size()) / letters_per_error;
}

// Whether `theirs` is like `ours`, as "optimiser", "optim" and "training" are like sections.
bool IsLikeSection(std::string_view theirs, std::string_view ours) {
  if (theirs.empty() || ours.empty()) return theirs == ours;
  return IsMisspelling(theirs, ours, 4) || theirs.starts_with(ours) ||
         (theirs.size() >= 3 && ours.starts_with(theirs));
}

// Whether the last part `theirs` may stand for `ours`. Outside its section a key must be closer.
bool IsLikeKey(std::string_view theirs, std::string_view ours, bool in_section) {
  Words words = absl::StrSplit(theirs, absl::ByAnyChar("_- "), absl::SkipEmpty());
  std::erase_if(words, [](std::string_view word) {
    return std::ranges::find(kFillerWords, word) != kFillerWords.end();
  });
  if (words.empty()) return false;
  const size_t letters_per_error = in_section ? 4 : 6;
  if (IsMisspelling(theirs, ours, letters_per_error) ||
      IsMisspelling(absl::StrJoin(words, "_"), ours, letters_per_error)) {
    return true;
  }
  // A name may also leave words out, as eval_steps does of eval_every_steps.
  const Words our_words = absl::StrSplit(ours, '_');
  const bool is_telling =
      words.size() > 1 || (words[0].size() >= 5 && (in_section || words[0] == our_words[0]));
  return is_telling && std::ranges::all_of(words, [&](std::string_view word) {
           return std::ranges::find(our_words, word) != our_words.end();
         });
}

std::optional<std::string_view> KeyOfForeignName(std::string_view name) {
  std::vector foreign(kForeignNames.begin(), kForeignNames.end());
  for (const TaskSpec* task : RegisteredTasks()) {
    foreign.insert(foreign.end(), task->foreign_names.begin(), task->foreign_names.end());
  }
  for (const auto& [theirs, ours] : foreign) {
    if (name == theirs || LastPart(name) == theirs) return ours;
  }
  return std::nullopt;
}

std::optional<std::string_view> NearSection(std::string_view name) {
  for (const ConfigKey& key : ConfigKeys()) {
    if (!name.empty() && IsLikeSection(name, SectionOf(key.name))) return SectionOf(key.name);
  }
  return std::nullopt;
}

std::optional<std::string_view> NearKey(std::string_view name) {
  // Among equals, the key that comes first in the table wins.
  std::vector<std::tuple<bool, bool, size_t, const ConfigKey*>> ranked;
  for (const ConfigKey& key : ConfigKeys()) {
    const bool in_section = IsLikeSection(SectionOf(name), SectionOf(key.name));
    if (!IsLikeKey(LastPart(name), LastPart(key.name), in_section)) continue;
    // The keys of `tables` have namesakes in `optimizer`, which are far more often meant.
    const bool is_unlikely = !in_section && SectionOf(key.name) == "tables";
    const size_t errors = TypingErrors(LastPart(name), LastPart(key.name));
    ranked.emplace_back(is_unlikely, !in_section, std::min(errors, kMostTypingErrors), &key);
  }
  if (ranked.empty()) return std::nullopt;
  return std::get<const ConfigKey*>(std::ranges::min(ranked))->name;
}

}  // namespace

std::string DescribeUnknownKey(std::string_view name, bool is_mapping) {
  const std::string wanted = absl::AsciiStrToLower(name.substr(0, kMaxComparedBytes));
  std::optional<std::string_view> meant = KeyOfForeignName(wanted);
  if (!meant && is_mapping && !absl::StrContains(wanted, '.')) meant = NearSection(wanted);
  if (!meant) meant = NearKey(wanted);
  return absl::StrCat(
      "unknown key ", Quoted(name), "; ",
      meant ? absl::StrCat("the nearest is ", *meant) : "docs/configuration.md lists the keys");
}

}  // namespace shoal
