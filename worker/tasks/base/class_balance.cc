#include "worker/tasks/base/class_balance.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/scoring/confusion.h"
#include "worker/engine/class_weights.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

using Counts = std::vector<int64_t>;
using Weights = std::vector<double>;

constexpr char kKey[] = "train.class_weights";
// Classes are very uneven if the commonest has this many times the targets of the rarest.
constexpr int64_t kUnevenRatio = 9;

absl::StatusOr<Counts> CountAll(const Dataset& data, int classes) {
  constexpr int64_t kSamplesAtOnce = 4096;
  Counts counts(classes);
  Batch scratch;
  std::vector<int32_t> samples;
  for (int64_t first = 0; first < data.size(); first += kSamplesAtOnce) {
    samples.resize(std::min(kSamplesAtOnce, data.size() - first));
    std::iota(samples.begin(), samples.end(), static_cast<int32_t>(first));
    RETURN_IF_ERROR(CountClasses(data, samples, scratch, absl::MakeSpan(counts)));
  }
  return counts;
}

// These are scikit-learn's weights for the classes that occur. Any other class gets 0, which
// matters only to label smoothing.
Weights BalancedWeights(const Counts& counts) {
  const auto total = static_cast<double>(std::reduce(counts.begin(), counts.end()));
  const int64_t occurring = std::ssize(counts) - std::ranges::count(counts, 0);
  Weights weights(counts.size());
  std::ranges::transform(counts, weights.begin(), [&](int64_t count) {
    return count == 0 ? 0 : total / static_cast<double>(occurring * count);
  });
  return weights;
}

// The mapping names a class in any way that the data's labels may.
absl::StatusOr<Weights> ListedWeights(const Config& config, const Classes& classes,
                                      const Counts& counts) {
  Weights weights(counts.size(), 1);
  std::map<int32_t, std::string> spellings;
  for (const auto& [name, weight] : config.train.class_weights.by_class) {
    const std::optional<int32_t> index = classes.Find(name);
    if (!index) return classes.Unknown(name, config.Place(kKey));
    if (const auto [other, is_new] = spellings.emplace(*index, name); !is_new) {
      return InputError(config.Place(kKey), Quoted(other->second), " and ", Quoted(name),
                        " are both class ", Quoted(classes.names()[*index]), "; remove one");
    }
    weights[*index] = weight;
  }
  for (size_t index = 0; index < counts.size(); ++index) {
    if (counts[index] > 0 && weights[index] > 0) return weights;
  }
  return InputError(config.Place(kKey), "every class of the training data has a weight of 0, so ",
                    "there is nothing to learn; give one of them a weight above 0");
}

// Lists a few classes in their order. Of many, it lists the commonest and the rarest.
std::string DescribeCounts(const Classes& classes, const Counts& counts, const Weights& weights) {
  constexpr int kMostListed = 12;
  constexpr int kListedAtEachEnd = 4;
  std::vector<int> order(classes.size());
  std::iota(order.begin(), order.end(), 0);
  const int left_out = classes.size() > kMostListed ? classes.size() - 2 * kListedAtEachEnd : 0;
  if (left_out > 0) {
    std::ranges::stable_sort(order, std::greater(), [&](int index) { return counts[index]; });
    order.erase(order.begin() + kListedAtEachEnd, order.end() - kListedAtEachEnd);
  }
  std::string note = "Class counts in training: ";
  for (int position = 0; const int index : order) {
    if (position > 0) note += ", ";
    if (position++ == kListedAtEachEnd && left_out > 0) {
      absl::StrAppend(&note, left_out, " more classes, ");
    }
    absl::StrAppend(&note, Quoted(classes.names()[index]), " ", counts[index]);
    if (!weights.empty()) absl::StrAppendFormat(&note, " (weight %.4g)", weights[index]);
  }
  return note;
}

// A class that never occurs is left aside, because no weight would help it.
bool AreVeryUneven(Counts counts) {
  std::erase(counts, 0);
  const auto [rarest, commonest] = std::ranges::minmax(counts);
  return commonest >= kUnevenRatio * rarest;
}

// A model that neglects a class loses nothing on data that lacks it, not even in macro_f1.
absl::Status NoteUnscoredClasses(const Classes& classes, Task& task) {
  ASSIGN_OR_RETURN(const Counts counts, CountAll(*task.eval, classes.size()));
  std::vector<std::string> absent;
  for (int index = 0; index < classes.size(); ++index) {
    if (counts[index] == 0) absent.push_back(classes.names()[index]);
  }
  if (!absent.empty()) {
    task.notes.push_back("Classes that the evaluation data lacks, and so cannot judge: " +
                         Listed(absent));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AddClassBalance(const Config& config, const Classes& classes, Task& task) {
  if (config.purpose == Purpose::kEvaluate && classes.size() > ConfusionMatrix::kMaxClasses) {
    task.notes.push_back(absl::StrCat("eval.json gets no confusion matrix, whose limit is ",
                                      ConfusionMatrix::kMaxClasses, " classes"));
  }
  if (task.eval && config.purpose != Purpose::kPredict) {
    RETURN_IF_ERROR(NoteUnscoredClasses(classes, task));
  }
  if (!task.train) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Counts counts, CountAll(*task.train, classes.size()));
  if (config.train.class_weights.balanced) {
    task.class_weights = BalancedWeights(counts);
  } else if (config.train.class_weights.is_set()) {
    ASSIGN_OR_RETURN(task.class_weights, ListedWeights(config, classes, counts));
  }
  task.notes.push_back(DescribeCounts(classes, counts, task.class_weights));
  // Tags get no hint: O outnumbers the others in nearly all data, which models learn unweighted.
  const bool has_one_class_a_sample =
      std::reduce(counts.begin(), counts.end()) == task.train->size();
  if (task.class_weights.empty() && has_one_class_a_sample && AreVeryUneven(counts)) {
    task.notes.emplace_back(
        "The classes are very uneven; if the model neglects the rare ones, try "
        "train.class_weights=balanced in a new output_dir");
  }
  return absl::OkStatus();
}

}  // namespace shoal
