#include "ps/shard/shard_ledger.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <utility>

namespace shoal::ps {
namespace {

Lease Samples(int64_t step, int64_t begin, int64_t end, int64_t total) {
  return {.step = step, .begin = begin, .end = end, .total = total};
}

ShardLedger FilledLedger(const ShardLedger::Options& options) {
  ShardLedger ledger(options);
  for (int part = 0; part < options.parts; ++part) ledger.Fill(part);
  return ledger;
}

TEST(ShardLedger, HasNoVersionUntilEachPartIsFilled) {
  ShardLedger ledger({.parts = 2, .sums = 1, .first_version = 7});
  EXPECT_TRUE(ledger.Fill(1));
  EXPECT_FALSE(ledger.Fill(1));
  EXPECT_EQ(ledger.version(), -1);
  EXPECT_FALSE(ledger.Accepts(0));
  EXPECT_FALSE(ledger.SetHold(-1, 0));
  EXPECT_TRUE(ledger.Fill(0));
  EXPECT_EQ(ledger.version(), 7);
  EXPECT_TRUE(ledger.Accepts(8));
  EXPECT_FALSE(ledger.Accepts(9));
}

TEST(ShardLedger, WithoutSumsEveryNextStepIsSummed) {
  ShardLedger ledger({.first_version = 3});
  EXPECT_EQ(ledger.oldest_read(), 3);
  EXPECT_FALSE(ledger.Commit(5));
  EXPECT_TRUE(ledger.Commit(4));
  EXPECT_TRUE(ledger.summed());
}

TEST(ShardLedger, LeasesThatDisagreeOnTheTotalCannotCompleteASumTwice) {
  ShardLedger ledger = FilledLedger({.parts = 2, .sums = 2});
  EXPECT_TRUE(ledger.Absorb(0, Samples(1, 0, 2, 3), 0));
  EXPECT_FALSE(ledger.Absorb(0, Samples(1, 1, 3, 3), 0));
  EXPECT_TRUE(ledger.Absorb(0, Samples(1, 2, 3, 3), 0));
  EXPECT_FALSE(ledger.Absorb(0, Samples(1, 3, 4, 4), 0));
  EXPECT_FALSE(ledger.summed());
}

TEST(ShardLedger, AHoldBeginsOnlyAtTheCurrentVersionAndOnlyShrinks) {
  ShardLedger ledger = FilledLedger({.parts = 3});
  EXPECT_FALSE(ledger.SetHold(1, 0));
  EXPECT_EQ(ledger.first_held_part(), 3);
  EXPECT_TRUE(ledger.SetHold(0, 0));
  ASSERT_TRUE(ledger.Commit(1));
  EXPECT_FALSE(ledger.SetHold(0, 2));
  EXPECT_FALSE(ledger.SetHold(0, 1));
  EXPECT_FALSE(ledger.IsHeld(1, 0));
  EXPECT_TRUE(ledger.IsHeld(2, 0));
  EXPECT_FALSE(ledger.IsHeld(2, 1));
  EXPECT_FALSE(ledger.SetHold(std::nullopt, 0));
  EXPECT_FALSE(ledger.SetHold(0, 0));
  EXPECT_FALSE(ledger.IsHeld(2, 0));
}

// Pushes come late, early and repeatedly, among commits of any step and new terms that cut the
// steps anew. The model is the set of samples that the ledger has told each sum to add.
TEST(ShardLedger, EachSampleCountsOnceInAnyHistory) {
  constexpr int kTotal = 6;
  int64_t commits = 0;
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    const int sums = 1 + below(3);
    const int window = 1 + below(3);
    int64_t version = below(5);
    ShardLedger ledger = FilledLedger({1 + below(4), sums, version, window});
    std::map<std::pair<int64_t, int>, std::set<int64_t>> added;  // The key is the step and the sum.
    std::map<int64_t, int64_t> oldest_reads;
    int lease_size = 1 + below(kTotal);

    for (int event = 0; event < 500; ++event) {
      bool summed = true;
      for (int sum = 0; sum < sums; ++sum) summed &= added[{version + 1, sum}].size() == kTotal;
      ASSERT_EQ(ledger.version(), version);
      ASSERT_EQ(ledger.summed(), summed);
      if (summed) {
        ASSERT_EQ(ledger.oldest_read(), oldest_reads.at(version + 1));
      }

      const int64_t step = version + below(window + 2);
      if (const int kind = below(200); kind == 0) {
        ledger.DiscardOpenSteps();
        added.clear();
        oldest_reads.clear();
        lease_size = 1 + below(kTotal);
      } else if (kind < 40) {
        const bool due = summed && step == version + 1;
        ASSERT_EQ(ledger.Commit(step), due);
        version += due ? 1 : 0;
        commits += due ? 1 : 0;
      } else {
        ASSERT_EQ(ledger.Accepts(step), step <= version + window);
        if (!ledger.Accepts(step)) continue;
        const int begin = below(kTotal) / lease_size * lease_size;
        const Lease lease = Samples(step, begin, std::min(begin + lease_size, kTotal), kTotal);
        const int sum = below(sums);
        const int64_t read = version - below(3);
        std::set<int64_t>& samples = added[{step, sum}];
        const auto arrival = ledger.Absorb(sum, lease, read);
        ASSERT_EQ(arrival.has_value(), step > version && !samples.contains(begin));
        if (!arrival) continue;
        ASSERT_EQ(arrival->first, samples.empty());
        for (int64_t sample = lease.begin; sample < lease.end; ++sample) samples.insert(sample);
        ASSERT_EQ(arrival->last, samples.size() == kTotal);
        int64_t& oldest = oldest_reads.try_emplace(step, read).first->second;
        oldest = std::min(oldest, read);
      }
    }
  }
  EXPECT_GT(commits, 500);
}

}  // namespace
}  // namespace shoal::ps
