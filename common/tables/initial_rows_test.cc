#include "common/tables/initial_rows.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

namespace shoal {
namespace {

using testing::Each;
using testing::ElementsAre;

TableSpec Table(int width, double init_std = 1, std::string name = "user.weight") {
  return {.name = std::move(name), .width = width, .init_std = init_std};
}

// The rows of `count` ids, back to back.
std::vector<float> Rows(int64_t seed, const TableSpec& table, int64_t first_id, int64_t count = 1,
                        int64_t stride = 1) {
  const InitialRows initial(seed, table);
  std::vector<float> rows(count * table.width, NAN);
  for (int64_t i = 0; i < count; ++i) initial.Write(first_id + i * stride, &rows[i * table.width]);
  return rows;
}

// The Box-Muller transform in doubles, with the standard library's functions.
std::pair<double, double> NormalPair(uint32_t radius_word, uint32_t angle_word) {
  const double radius = std::sqrt(-2 * std::log(static_cast<float>(radius_word >> 1 | 1) / 0x1p31));
  const double angle = (static_cast<int32_t>(angle_word) >> 7 | 1) * std::numbers::pi / 0x1p26;
  const double x = radius * std::cos(angle) * ((angle_word & 1) != 0 ? -1 : 1);
  const double y = radius * std::sin(angle);
  return (angle_word & 2) != 0 ? std::pair(y, x) : std::pair(x, y);
}

class InitialRowsOnEachTarget : public testing::TestWithParam<int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};
INSTANTIATE_TEST_SUITE_P(Highway, InitialRowsOnEachTarget,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()));

// Stored checkpoints depend on these values. If the test fails, the code is wrong.
TEST_P(InitialRowsOnEachTarget, KeepTheirBits) {
  EXPECT_THAT(Rows(7, Table(5, 0.02), 3),
              ElementsAre(0x1.502462p-5F, 0x1.1d74fep-5F, -0x1.602edap-9F, -0x1.704124p-6F,
                          0x1.f884f2p-6F));
  EXPECT_THAT(Rows(-1, Table(3, 1, "été"), INT64_MIN),
              ElementsAre(0x1.34b21ap+0F, 0x1.3e3bf4p-3F, -0x1.19a86cp-4F));
  constexpr int64_t kStride = 1'000'000'007;
  uint64_t digest = 0;
  for (const float value : Rows(7, Table(100, 0.02), -1000 * kStride, 2000, kStride)) {
    digest = digest * 1099511628211 + std::bit_cast<uint32_t>(value);
  }
  EXPECT_EQ(digest, 0x90e0ba336b84a590);
}

TEST_P(InitialRowsOnEachTarget, FillExactlyTheirWidth) {
  const std::vector<float> widest = Rows(1, Table(70), 5);
  for (int width = 1; width < 70; ++width) {
    std::vector<float> expected(128, 9);
    std::vector<float> written = expected;
    std::copy_n(widest.begin(), width, expected.begin() + 1);
    InitialRows(1, Table(width)).Write(5, &written[1]);
    ASSERT_EQ(written, expected) << width;
  }
}

TEST(InitialRowsTest, AreTheBoxMullerTransformOfPhilox) {
  const PhiloxBlock named = Philox(KeyFor(3, RandomPurpose::kInitialRows), {'w', 1, 0, 0});
  for (int64_t id = -500; id < 500; ++id) {
    const std::vector<float> row = Rows(3, Table(40, 1, "w"), id);
    for (uint32_t column = 0; column < row.size(); column += 2) {
      const PhiloxBlock words =
          Philox({named[0], named[1]},
                 {column / 4, 0, static_cast<uint32_t>(id), static_cast<uint32_t>(id >> 32)});
      const auto [first, second] = NormalPair(words[column % 4], words[column % 4 + 1]);
      ASSERT_NEAR(row[column], first, 1e-6);
      ASSERT_NEAR(row[column + 1], second, 1e-6);
    }
  }
}

TEST(InitialRowsTest, AreZerosForPaddingAndWithoutADeviation) {
  TableSpec padded = Table(9);
  padded.padding_id = -4;
  EXPECT_THAT(Rows(1, padded, -4), Each(0));
  EXPECT_EQ(Rows(1, padded, 0), Rows(1, Table(9), 0));
  for (const double deviation : {0.0, 1e-38}) {
    for (const float value : Rows(1, Table(9, deviation), 0, 10)) {
      EXPECT_EQ(std::bit_cast<uint32_t>(value), 0);
    }
  }
}

// Each bound is four standard errors.
TEST(InitialRowsTest, AreNormalIntoTheTails) {
  constexpr double kDeviation = 0.25;
  const std::vector<float> values = Rows(11, Table(32, kDeviation), 0, 1 << 15);
  const auto count = static_cast<double>(values.size());
  double sum = 0;
  double squares = 0;
  std::vector<double> by_half_deviation(28);  // From -7 to 7 deviations.
  for (const float value : values) {
    const double standard = value / kDeviation;
    sum += standard;
    squares += standard * standard;
    ++by_half_deviation.at(static_cast<size_t>(2 * standard + 14));
  }
  EXPECT_NEAR(sum / count, 0, 4 / std::sqrt(count));
  EXPECT_NEAR(squares / count, 1, 4 * std::sqrt(2 / count));
  double below = 0;
  for (int bin = 0; bin < 22; ++bin) {
    below += by_half_deviation[bin];
    const double bound = (bin - 13) / 2.0;
    const double share = std::erfc(-bound / std::numbers::sqrt2) / 2;
    if (bound < -4) continue;
    EXPECT_NEAR(below, share * count, 4 * std::sqrt(count * share * (1 - share))) << bound;
  }
}

// Neither the values nor their squares may be correlated, within four standard errors.
void ExpectIndependent(const std::vector<float>& a, const std::vector<float>& b) {
  double products = 0;
  double products_of_squares = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    products += a[i] * b[i];
    products_of_squares += (a[i] * a[i] - 1) * (b[i] * b[i] - 1) / 2;
  }
  EXPECT_NEAR(products, 0, 4 * std::sqrt(a.size()));
  EXPECT_NEAR(products_of_squares, 0, 4 * std::sqrt(a.size()));
}

TEST(InitialRowsTest, AreIndependentBetweenIdsTablesAndSeeds) {
  constexpr int64_t kIds = 2000;
  const TableSpec table = Table(16, 1, "ab");
  const std::vector<float> rows = Rows(0, table, 0, kIds);
  for (const int64_t other : {int64_t{1}, int64_t{2}, int64_t{1} << 32, INT64_MIN}) {
    SCOPED_TRACE(other);
    ExpectIndependent(rows, Rows(0, table, other, kIds));
    ExpectIndependent(rows, Rows(other, table, 0, kIds));
  }
  for (const char* name : {"", "a", "ba", "ac", "abb"}) {
    SCOPED_TRACE(name);
    ExpectIndependent(rows, Rows(0, Table(16, 1, name), 0, kIds));
  }
}

TEST(InitialRowsTest, AreIndependentBetweenColumns) {
  constexpr int kWidth = 33;
  const std::vector<float> rows = Rows(0, Table(kWidth), 0, 10'000);
  std::vector<std::vector<float>> columns(kWidth);
  for (size_t i = 0; i < rows.size(); ++i) columns[i % kWidth].push_back(rows[i]);
  for (int column = 1; column < kWidth; ++column) {
    SCOPED_TRACE(column);
    ExpectIndependent(columns[0], columns[column]);
    ExpectIndependent(columns[column - 1], columns[column]);
  }
}

}  // namespace
}  // namespace shoal
