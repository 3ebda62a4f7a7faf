#include "ps/run/evaluation.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace shoal::ps {
namespace {

TEST(EvaluationFile, HasALineForEachRowOfTheConfusionMatrix) {
  ConfusionMatrix first = ConfusionMatrix::Of({"no", "\"yes\"", "\xFF"});
  ConfusionMatrix second = first;
  first.Count(/*actual=*/1, /*predicted=*/0);
  first.Count(0, 0);
  second.Count(1, 0);
  ConfusionMatrix sum;
  sum += first;
  sum += second;
  EXPECT_EQ(EvaluationFileText({{"samples", 3}, {"loss", 0.5}}, sum), R"({
  "samples": 3,
  "loss": 0.5,
  "confusion_matrix": {
    "rows": "actual",
    "columns": "predicted",
    "classes": ["no","\"yes\"","�"],
    "counts": [
      [1, 0, 0],
      [2, 0, 0],
      [0, 0, 0]
    ]
  }
}
)");
}

TEST(EvaluationFile, HasNoMatrixOfTooManyClasses) {
  const Evaluation evaluation = {{"samples", 1}, {"loss", 0.5}};
  for (const int classes : {1000, 1001}) {
    ConfusionMatrix matrix = ConfusionMatrix::Of(std::vector<std::string>(classes, "class"));
    matrix.Count(999, 0);
    EXPECT_EQ(matrix.counts.empty(), classes > 1000);
    if (classes > 1000) {
      EXPECT_EQ(Evaluation::parse(EvaluationFileText(evaluation, matrix)), evaluation);
    }
  }
}

}  // namespace
}  // namespace shoal::ps
