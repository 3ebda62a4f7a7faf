#ifndef COMMON_SCORING_SCORES_H_
#define COMMON_SCORING_SCORES_H_

#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/scoring/confusion.h"
#include "common/scoring/mean.h"

namespace shoal {

// What some rows of the evaluation data came to. Appending the scores of consecutive runs of rows
// gives the same bits however the rows were divided. metrics.h turns them into metrics.
struct Scores {
  // How many rows, labels or entities have a class.
  struct ClassCounts {
    int64_t actual = 0;
    int64_t predicted = 0;
    int64_t correct = 0;  // How many are both actual and predicted.

    bool operator==(const ClassCounts&) const = default;
  };

  // The metrics that are plain means, by name.
  Means means;

  // How many classes, or types of entity, there are; and by name, those that occur.
  int32_t class_count = 0;
  std::map<std::string, ClassCounts, std::less<>> classes;
  std::string positive_class;  // Set only in a classification with two classes.

  // A regression has a pair of these for each row.
  std::vector<float> predicted;
  std::vector<float> actual;

  // When predicting, a line of JSON for each row, and all else is empty.
  std::string predictions;

  ConfusionMatrix confusion;  // Empty unless each target has one class.

  // Counts one term of the mean `name`. It is rounded to a multiple of 2^-30, so that sums are
  // exact up to 2^23, and those of whole numbers up to 2^53.
  void AddTerm(std::string_view name, double value) {
    auto mean = means.find(name);
    if (mean == means.end()) mean = means.emplace(name, Mean()).first;
    mean->second.sum += std::rint(value * 0x1p30) / 0x1p30;
    ++mean->second.count;
  }

  // Adds the scores of the rows that follow, but for their predictions.
  void Append(const Scores& later) {
    for (const auto& [name, mean] : later.means) means[name] += mean;
    class_count = later.class_count;
    positive_class = later.positive_class;
    for (const auto& [name, counts] : later.classes) {
      ClassCounts& total = classes[name];
      total.actual += counts.actual;
      total.predicted += counts.predicted;
      total.correct += counts.correct;
    }
    predicted.insert(predicted.end(), later.predicted.begin(), later.predicted.end());
    actual.insert(actual.end(), later.actual.begin(), later.actual.end());
    confusion += later.confusion;
  }

  bool operator==(const Scores&) const = default;
};

}  // namespace shoal

#endif  // COMMON_SCORING_SCORES_H_
