#include "common/scoring/scores.h"

#include <gtest/gtest.h>

#include <random>

namespace shoal {
namespace {

TEST(Scores, AddUpToTheSameBitsHoweverTheRowsAreDivided) {
  std::mt19937 random(1);
  Scores whole;
  Scores appended;
  for (int lease = 0; lease < 100; ++lease) {
    Scores part;
    for (size_t rows = random() % 20; rows > 0; --rows) {
      const double term = std::exponential_distribution<double>()(random);
      part.AddTerm("f1", term);
      whole.AddTerm("f1", term);
    }
    appended.Append(part);
  }
  EXPECT_EQ(appended, whole);
}

}  // namespace
}  // namespace shoal
