#include "worker/io/labels/classes.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/utf8.h"
#include "worker/io/labels/class_file.h"
#include "worker/io/labels/spelling.h"

namespace shoal {
namespace {

constexpr int kMaxNameBytes = 200;

// What transformers calls the first class of a head whose classes have no names.
constexpr std::string_view kUnnamedClass = "LABEL_0";

// Orders labels so that numbers come first, by value.
std::tuple<bool, double, std::string_view> SortKey(std::string_view label) {
  double value;
  if (absl::SimpleAtod(label, &value) && std::isfinite(value)) return {false, value, label};
  return {true, 0, label};
}

bool IsWord(std::string_view label) { return std::get<0>(SortKey(label)); }

// Whether `names` only count their classes, as "0", "1" or "LABEL_0" do, and so show no order.
bool OnlyCount(const std::vector<std::string>& names) {
  const int64_t first = !names.empty() && WholeNumber(names.front()) == 1 ? 1 : 0;
  for (int64_t index = 0; index < std::ssize(names); ++index) {
    const std::string& name = names[index];
    if (WholeNumber(name) != first + index && name != absl::StrCat("LABEL_", index)) return false;
  }
  return true;
}

using Seen = SeenLabels::value_type;

// Calls `visit` with each two of `labels` that spell one number, until that fails.
template <typename Visitor>
absl::Status ForEachRespelledNumber(const SeenLabels& labels, const Visitor& visit) {
  std::map<std::string, std::vector<const Seen*>> spellings;
  for (const Seen& seen : labels) {
    const std::optional<std::string> key = NumberKey(seen.first);
    if (!key) continue;
    std::vector<const Seen*>& earlier = spellings[*key];
    for (const Seen* other : earlier) RETURN_IF_ERROR(visit(*other, seen));
    earlier.push_back(&seen);
  }
  return absl::OkStatus();
}

absl::Status TwoSpellings(const Seen& one, const Seen& other) {
  return InputError(other.second, "label ", Quoted(other.first), " is the same number as ",
                    Quoted(one.first), " at ", Printable(one.second),
                    "; if they are two classes, list both with the others in data.labels, and ",
                    WholeNumber(one.first) ? "if not, list one or " : "if not, ",
                    "use one spelling");
}

// With no list to check against, a slip in one cell would silently become a class.
absl::Status CheckForSlips(const SeenLabels& labels) {
  const int64_t words = std::ranges::count_if(std::views::keys(labels), IsWord);
  const int64_t numbers = std::ssize(labels) - words;
  std::map<std::string, const SeenLabels::value_type*> spellings;
  for (const auto& seen : labels) {
    const auto& [label, place] = seen;
    if (IsWord(label) && numbers >= std::max<int64_t>(words, 2)) {
      return InputError(place, "label ", Quoted(label), " is not a number, as most are; if it is ",
                        "a class, list the classes in data.labels");
    }
    const auto [other, is_new] = spellings.emplace(LooseLabelKey(label), &seen);
    if (!is_new && LabelKey(label) != LabelKey(other->second->first)) {
      return InputError(place, "label ", Quoted(label), " is spelled ",
                        Quoted(other->second->first), " at ", Printable(other->second->second),
                        "; use one spelling, or list both in data.labels");
    }
  }
  return ForEachRespelledNumber(labels, TwoSpellings);
}

// A job's file may have the key for the sake of its training data, which says nothing of this data.
bool ConfirmsOrder(const Config& config) {
  const auto origin = config.origins.find("data.first_label");
  return config.purpose != Purpose::kTrain && config.data.first_label == 0 &&
         origin != config.origins.end() && origin->second == kCommandLine;
}

}  // namespace

Classes::Classes(const Config& config)
    : first_label_(config.data.first_label),
      listed_(AreListed(config)),
      trains_(config.purpose == Purpose::kTrain),
      order_is_confirmed_(ConfirmsOrder(config)) {}

absl::StatusOr<Classes> Classes::Choose(const Config& config, const SeenLabels& labels,
                                        const std::vector<std::string>& model_names,
                                        const std::vector<std::string>& data_names) {
  const bool trains = config.purpose == Purpose::kTrain;
  ASSIGN_OR_RETURN(Classes classes, trains ? ForTraining(config, labels, model_names, data_names)
                                           : OfModel(config, model_names));
  if (trains) {
    RETURN_IF_ERROR(classes.CheckFirstLabel(config, labels));
    classes.RememberTrainingNames(data_names);
  }
  RETURN_IF_ERROR(classes.CheckSpellings(labels));
  for (const Seen& seen : labels) {
    if (NumberKey(seen.first)) classes.training_numbers_.insert(seen);
  }
  return classes;
}

absl::StatusOr<Classes> Classes::OfModel(const Config& config,
                                         const std::vector<std::string>& model_names) {
  const std::string model_place = config.Place("model.pretrained");
  // transformers leaves `id2label` out of a config.json where it is the default.
  const std::vector<std::string> defaults = {std::string(kUnnamedClass), "LABEL_1"};
  Classes model(config);
  model.source_ = "as the model names them";
  for (const std::string& name : model_names.empty() ? defaults : model_names) {
    RETURN_IF_ERROR(model.Add(name, model_place));
  }
  if (model.size() < 2) {
    return InputError(model_place, "the model has one output, and so is for task regression");
  }
  if (!AreListed(config)) return model;

  ASSIGN_OR_RETURN(Classes listed, ForTraining(config, {}, {}, {}));
  if (model_names.empty()) return listed;
  if (listed.size() == model.size()) {
    bool same = true;
    bool numbered = !listed.has_numeric_name_;
    for (int index = 0; index < model.size(); ++index) {
      same &= model.FindName(listed.names_[index]) == index;
      numbered &= WholeNumber(model.names_[index]) == index + config.data.first_label.value_or(0);
    }
    if (same) return model;
    if (numbered || model.unnamed()) return listed;
  }
  return InputError(config.Place("data.labels"), "lists ", Listed(listed.names_),
                    ", but the model's classes are, in order: ", Listed(model.names_));
}

absl::StatusOr<Classes> Classes::ForTraining(const Config& config, const SeenLabels& labels,
                                             const std::vector<std::string>& model_names,
                                             const std::vector<std::string>& data_names) {
  Classes classes(config);
  std::string place = config.Place("data.labels");
  if (!config.data.labels_file.empty()) {
    place = config.data.labels_file;
    classes.source_ = absl::StrCat("from ", Printable(place));
    ASSIGN_OR_RETURN(const std::vector<ListedClass> file, ReadClassFile(place));
    for (const ListedClass& listed : file) RETURN_IF_ERROR(classes.Add(listed.name, listed.place));
  } else if (!config.data.labels.empty()) {
    classes.source_ = "from data.labels";
    for (const std::string& name : config.data.labels) RETURN_IF_ERROR(classes.Add(name, place));
  } else {
    classes.source_ = "as the model or data set names them";
    const bool usable = std::ranges::all_of(
        model_names, [&](const std::string& name) { return classes.Add(name, place).ok(); });
    if (usable && classes.size() >= 2 && classes.Match(labels)) return classes;
    classes = Classes(config);
    classes.from_metadata_ = !data_names.empty();
    classes.source_ =
        classes.from_metadata_ ? "from the data's metadata" : "the training labels, sorted";
    place = config.Place("data.train");
    for (const std::string& name : data_names) RETURN_IF_ERROR(classes.Add(name, place));
    if (!classes.from_metadata_) RETURN_IF_ERROR(classes.AddSorted(labels));
  }
  if (classes.size() < 2) {
    return InputError(place, "needs at least two classes, and has ",
                      classes.size() == 0 ? "none" : "only " + Quoted(classes.names_.front()),
                      config.data.labels_file.empty()
                          ? ""
                          : "; give one name on each line of the file of data.labels");
  }
  return classes;
}

Classes Classes::ForFile(const std::vector<std::string>& data_names) const {
  Aliases by_name;
  Aliases by_number;
  bool all_by_name = true;
  const bool same_order = (!has_numeric_name_ && OnlyCount(data_names)) ||
                          (order_is_confirmed_ && std::ranges::any_of(data_names, IsWord));
  bool may_number =
      std::ssize(data_names) == size() && (same_order || unnamed() || has_numeric_name_);
  for (size_t number = 0; number < data_names.size(); ++number) {
    const std::string_view name = Trimmed(data_names[number]);
    const auto trained = training_aliases_.find(name);
    const bool was_trained = trained != training_aliases_.end();
    const std::optional<int32_t> named = was_trained ? trained->second : FindName(name);
    const std::optional<int32_t> numbered =
        same_order ? static_cast<int32_t>(number) : Find(absl::StrCat(number));
    all_by_name &= named.has_value();
    // A name that both have in different places shows that the orders differ.
    may_number &= numbered && (!named || named == numbered || (has_numeric_name_ && !was_trained));
    if (named) by_name.emplace(name, *named);
    if (numbered) by_number.emplace(name, *numbered);
  }
  Classes classes = *this;
  classes.aliases_ = all_by_name || !may_number ? std::move(by_name) : std::move(by_number);
  if (!all_by_name && !may_number) classes.unmatched_names_ = data_names;
  return classes;
}

void Classes::RememberTrainingNames(const std::vector<std::string>& data_names) {
  training_aliases_ = ForFile(data_names).aliases_;
  for (int64_t number = 0; number < std::ssize(data_names); ++number) {
    const std::string_view name = Trimmed(data_names[number]);
    const auto alias = training_aliases_.find(name);
    if ((alias != training_aliases_.end() && alias->second != number) ||
        WholeNumber(name).value_or(number) != number) {
      other_numbering_ = data_names;
      return;
    }
  }
}

bool Classes::AreListed(const Config& config) {
  return !config.data.labels.empty() || !config.data.labels_file.empty();
}

bool Classes::unnamed() const { return names_.front() == kUnnamedClass; }

std::optional<int32_t> Classes::FindName(std::string_view label) const {
  const auto exact = indices_.find(LabelKey(label));
  if (exact != indices_.end()) return exact->second;
  const auto loose = loose_indices_.find(LooseLabelKey(label));
  if (loose != loose_indices_.end()) return loose->second;
  const auto number = number_indices_.find(NumberKey(label).value_or(""));
  return number == number_indices_.end() ? std::nullopt : number->second;
}

std::optional<int32_t> Classes::Find(std::string_view label) const {
  if (const auto alias = aliases_.find(label); alias != aliases_.end()) return alias->second;
  if (const std::optional<int32_t> named = FindName(label)) return named;
  const std::optional<int64_t> number = WholeNumber(label);
  const int64_t first = first_label_.value_or(0);
  if (has_numeric_name_ || !other_numbering_.empty() || !number || *number < first ||
      *number >= first + size()) {
    return std::nullopt;
  }
  return static_cast<int32_t>(*number - first);
}

absl::Status Classes::CheckSpellings(const SeenLabels& labels) const {
  // Training data may have 1 where evaluation data has 1.0, but not 3.1 where that has 3.10.
  SeenLabels all = labels;
  for (const Seen& seen : training_numbers_) {
    if (!WholeNumber(seen.first)) all.insert(seen);
  }
  return ForEachRespelledNumber(all, [this](const Seen& one, const Seen& other) {
    const std::optional<int32_t> index = FindName(one.first);
    const bool merged = index && index == FindName(other.first);
    // Whoever lists one spelling of a whole number says that the data has no class for another.
    const bool allowed = listed_ && WholeNumber(one.first);
    return merged && !allowed ? TwoSpellings(one, other) : absl::OkStatus();
  });
}

absl::Status Classes::Unknown(std::string_view label, std::string_view place) const {
  const bool is_index = !has_numeric_name_ && WholeNumber(label);
  if (is_index && !other_numbering_.empty()) {
    return InputError(place, "cannot tell which class ", Quoted(label), " is: the training files ",
                      "number them from 0 as ", Listed(other_numbering_), ", but the job's are ",
                      Listed(names_), "; give the class's name, or list the files' own ",
                      "names in data.labels, in their order");
  }
  const int64_t first = first_label_.value_or(0);
  std::string advice;
  if (is_index && first == 0 && WholeNumber(label) == size()) {
    advice = "; if the labels count from 1, set data.first_label: 1";
  } else if (is_index && first == 1) {
    advice = ", as data.first_label is 1";
  }
  if (trains_ && !is_index && !unmatched_names_.empty()) {
    advice = absl::StrCat("; the file calls its classes ", Listed(unmatched_names_),
                          ", and data.labels and all of the job's files must use the same names");
  } else if (!trains_ && !order_is_confirmed_ && std::ssize(unmatched_names_) == size()) {
    advice = absl::StrCat("; if the file's classes (", Listed(unmatched_names_),
                          ") are these in this order, add data.first_label=0 to the command");
  }
  if (unnamed()) advice += "; list the model's classes, in order, in data.labels";
  return InputError(place, "label ", Quoted(label), " is not one of: ", Listed(names_),
                    is_index ? absl::StrCat(" (or ", first, " to ", first + size() - 1, ")") : "",
                    advice);
}

std::string Classes::Note() const {
  std::string note = absl::StrCat(size(), " classes (", source_, "): ", Listed(names_));
  std::vector<std::string> merged;
  ForEachRespelledNumber(training_numbers_, [&](const Seen& one, const Seen& other) {
    if (Find(one.first) == Find(other.first)) merged.push_back(one.first + " = " + other.first);
    return absl::OkStatus();
  }).IgnoreError();
  if (!merged.empty()) absl::StrAppend(&note, "; read as one label: ", Listed(merged));
  return note;
}

absl::Status Classes::Add(std::string_view name, std::string_view place) {
  name = Trimmed(name);
  if (name.empty()) return InputError(place, "a class name is empty");
  if (name.size() > kMaxNameBytes) {
    return InputError(place, "class name ", Quoted(name), " is longer than the limit of ",
                      kMaxNameBytes, " bytes");
  }
  if (size() == kMaxClasses) {
    return InputError(place, "there are more than the limit of ", kMaxClasses, " classes");
  }
  if (!indices_.emplace(LabelKey(name), size()).second) {
    return InputError(place, "class ", Quoted(name), " is listed twice");
  }
  const auto add_key = [this](SharedKeys& keys, const std::string& key) {
    const auto [entry, is_new] = keys.emplace(key, size());
    if (!is_new) entry->second.reset();
  };
  add_key(loose_indices_, LooseLabelKey(name));
  if (const std::optional<std::string> number = NumberKey(name)) add_key(number_indices_, *number);
  names_.emplace_back(name);
  has_numeric_name_ |= WholeNumber(name).has_value();
  return absl::OkStatus();
}

absl::Status Classes::AddSorted(const SeenLabels& labels) {
  RETURN_IF_ERROR(CheckForSlips(labels));
  std::map<std::tuple<bool, double, std::string>, std::string_view> sorted;
  for (const auto& [label, place] : labels) sorted.emplace(SortKey(ClassName(label)), place);
  for (const auto& [key, place] : sorted) RETURN_IF_ERROR(Add(std::get<2>(key), place));
  return absl::OkStatus();
}

absl::Status Classes::CheckFirstLabel(const Config& config, const SeenLabels& labels) const {
  if (has_numeric_name_ && first_label_ == 1) {
    return InputError(config.Place("data.first_label"),
                      "has no effect while the classes are named by numbers; list their names in ",
                      "data.labels");
  }
  if (has_numeric_name_ || first_label_) return absl::OkStatus();
  const Seen* example = nullptr;
  for (const Seen& seen : labels) {
    const std::optional<int64_t> number = WholeNumber(seen.first);
    // A 0 settles the question, and a label that fits no class has an error of its own.
    if (number == 0 || !Find(seen.first)) return absl::OkStatus();
    if (number && example == nullptr) example = &seen;
  }
  if (example == nullptr) return absl::OkStatus();
  const int64_t number = WholeNumber(example->first).value_or(1);
  return InputError(example->second, "no label is 0, so cannot tell whether ",
                    Quoted(example->first), " means ", Quoted(names_[number]), " or ",
                    Quoted(names_[number - 1]),
                    "; set data.first_label to 0 or 1, the number of the first class");
}

bool Classes::Match(const SeenLabels& labels) const {
  std::set<int32_t> found;
  bool all_by_name = true;
  for (const auto& [label, place] : labels) {
    const std::optional<int32_t> index = Find(label);
    if (!index) return false;
    found.insert(*index);
    all_by_name &= FindName(label).has_value();
  }
  // Small numbers fit any head, so they count only if they fill it.
  return all_by_name || (std::ssize(found) == size() && !unnamed());
}

}  // namespace shoal
