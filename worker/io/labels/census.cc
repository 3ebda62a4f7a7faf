#include "worker/io/labels/census.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "worker/io/files/utf8.h"
#include "worker/io/labels/spelling.h"

namespace shoal {
namespace {

bool IsOneCharacter(std::string_view label) {
  if (!label.empty()) PopCodePoint(label);
  return label.empty();
}

}  // namespace

void LabelCensus::Add(std::string_view label, absl::FunctionRef<std::string()> place) {
  auto entry = entries_.find(label);
  if (entry == entries_.end()) {
    // This many labels are enough for Classes to refuse them, if a text column was named in error.
    if (std::ssize(entries_) > 2 * Classes::kMaxClasses) return;
    entry = entries_.emplace(label, Entry{place()}).first;
  }
  ++entry->second.count;
  ++total_;
}

SeenLabels LabelCensus::Labels() const {
  std::map<std::string, const decltype(entries_)::value_type*> commonest;
  for (const auto& entry : entries_) {
    const auto& [label, seen] = entry;
    auto& best = commonest[IsOneCharacter(label) ? label : LooseLabelKey(label)];
    // A tie goes to the shorter spelling, and then to lower case.
    if (best == nullptr || seen.count > best->second.count ||
        (seen.count == best->second.count && label.size() <= best->first.size())) {
      best = &entry;
    }
  }
  SeenLabels labels;
  for (const auto& [key, entry] : commonest) labels.emplace(entry->first, entry->second.place);
  return labels;
}

void LabelCensus::AddNotes(const Classes& classes, std::vector<std::string>& notes) const {
  std::vector<int64_t> counts(classes.size());
  std::string respelled;
  int64_t others = 0;
  for (const auto& [label, seen] : entries_) {
    const std::optional<int32_t> index = classes.Find(label);
    if (!index) continue;
    counts[*index] += seen.count;
    const std::string& name = classes.names()[*index];
    if (!classes.FindName(label) || LabelKey(label) == LabelKey(name)) continue;
    if (respelled.empty()) {
      respelled = absl::StrCat(Printable(seen.place), ": label ", Quoted(label), " is read as ",
                               Quoted(name));
    } else {
      ++others;
    }
  }
  if (others > 0) absl::StrAppend(&respelled, "; likewise ", Counted(others, "other spelling"));
  if (!respelled.empty()) notes.push_back(respelled);

  if (total_ < 5 * std::ssize(entries_)) return;
  for (const auto& [label, seen] : entries_) {
    const std::optional<int32_t> index = classes.Find(label);
    if (!index || counts[*index] != 1) continue;
    notes.push_back(
        absl::StrCat(Printable(seen.place), ": no other row has label ", Quoted(label)));
    return;
  }
}

}  // namespace shoal
