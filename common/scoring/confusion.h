#ifndef COMMON_SCORING_CONFUSION_H_
#define COMMON_SCORING_CONFUSION_H_

#include <cstdint>
#include <iterator>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace shoal {

// How often each class was predicted for each actual class.
struct ConfusionMatrix {
  // The matrix is written in full, so its size grows with the square of this.
  static constexpr int kMaxClasses = 1000;

  std::vector<std::string> classes;  // In the model's order. Empty if there is no matrix.
  // The cells that are not 0, by the actual and then the predicted class's index in `classes`.
  std::map<std::pair<int32_t, int32_t>, int64_t> counts;

  // Returns a matrix of zeros or, for more than kMaxClasses, one that counts nothing.
  static ConfusionMatrix Of(const std::vector<std::string>& names) {
    if (std::ssize(names) > kMaxClasses) return {};
    return {.classes = names};
  }

  void Count(int32_t actual, int32_t predicted) {
    if (!classes.empty()) ++counts[{actual, predicted}];
  }

  // Keeps the longer list of classes, so every cell stays within it whatever workers have sent.
  ConfusionMatrix& operator+=(const ConfusionMatrix& other) {
    if (other.classes.size() > classes.size()) classes = other.classes;
    for (const auto& [cell, count] : other.counts) counts[cell] += count;
    return *this;
  }

  bool operator==(const ConfusionMatrix&) const = default;
};

}  // namespace shoal

#endif  // COMMON_SCORING_CONFUSION_H_
