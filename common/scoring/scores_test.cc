#include "common/scoring/scores.h"

#include <gtest/gtest.h>

#include <random>

namespace shoal {
namespace {

TEST(Scores, AddUpToTheSameBitsHoweverTheRowsAreDivided) {
  std::mt19937 random(1);
  const Scores none = {.confusion = ConfusionMatrix::Of({"a", "b", "c"})};
  Scores whole = none;
  Scores appended;
  for (int lease = 0; lease < 100; ++lease) {
    Scores part = none;
    for (size_t rows = random() % 20; rows > 0; --rows) {
      const double term = std::exponential_distribution<double>()(random);
      part.AddTerm("f1", term);
      whole.AddTerm("f1", term);
      const auto cell = static_cast<int32_t>(random() % 9);
      part.confusion.Count(cell / 3, cell % 3);
      whole.confusion.Count(cell / 3, cell % 3);
    }
    appended.Append(part);
  }
  EXPECT_EQ(appended, whole);
}

}  // namespace
}  // namespace shoal
