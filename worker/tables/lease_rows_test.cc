#include "worker/tables/lease_rows.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <utility>

#include "common/tables/buckets.h"
#include "common/tables/row_forms.h"
#include "common/tensors/fixed_point.h"

namespace shoal::worker {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr ChunkRange kBuckets = {5, 12};
constexpr float kLimit = 1000;

using RowKey = std::pair<int, int64_t>;  // A table and an id.
// Each row's record, as numbers.
using Records = std::map<RowKey, std::vector<double>>;

float ValueOf(RowKey row, int column) {
  return static_cast<float>((row.second % 1000 * 7 + row.first * 3 + column) % 41) / 7 - 3;
}

int ShardOf(int64_t id, size_t shards) {
  return (kBuckets.begin + BucketOf(id, kBuckets.size())) % static_cast<int>(shards);
}

// A lookup that owns its arrays.
struct Call {
  Lookup lookup() const {
    Lookup lookup{table, ids, std::nullopt, mean, weights.empty() ? nullptr : weights.data()};
    if (offsets) lookup.offsets = *offsets;
    return lookup;
  }

  int table = 0;
  std::vector<int64_t> ids;
  std::optional<std::vector<int64_t>> offsets;
  bool mean = false;
  std::vector<float> weights;
  std::vector<float> out;
};

// LeaseRows, with shards whose rows are those of ValueOf.
class Harness {
 public:
  Harness(std::vector<TableSpec> specs, LeaseRows::Options options, int shards = 2)
      : tables(std::move(specs)),
        in_fixed_point(options.fixed_point),
        rows(tables, InBuckets(options)) {
    rows.Begin(shards, kLimit);
  }

  absl::StatusOr<std::vector<int64_t>> LookUp(const std::vector<Call*>& calls, bool keep) {
    std::vector<LeaseRows::Request> requests;
    for (Call* call : calls) {
      call->out.assign(call->lookup().outputs() * tables[call->table].width, NAN);
      requests.push_back({call->lookup(), call->out.data()});
    }
    return rows.LookUp(requests, keep,
                       [this](const std::vector<Payload>& ids) { return Pull(ids); });
  }

  // Looks `call` up, and gives every output the gradient `value` in every column.
  void Train(Call call, float value, bool only_finite = false) {
    const std::vector<float> gradient(tables[call.table].width, value);
    rows.AddGradient(LookUp({&call}, /*keep=*/true).value()[0],
                     {gradient.data(), 0, 1, only_finite});
  }

  Records Pushed() {
    Records records;
    const std::vector<Payload> blocks = rows.Gradients().value();
    for (int shard = 0; shard < std::ssize(blocks); ++shard) {
      const RowBlock block =
          RowBlock::Parse(blocks[shard], GradientsForm(tables, in_fixed_point)).value();
      for (int table = 0; table < std::ssize(tables); ++table) {
        const RowSection& section = block.sections()[table];
        for (int64_t i = 0; i < section.size(); ++i) {
          EXPECT_EQ(ShardOf(section.ids[i], blocks.size()), shard);
          const auto numbers = [&](const auto* first) {
            const size_t count = section.record_bytes / sizeof(*first);
            return std::vector<double>(first, first + count);
          };
          const void* record = section.record(i);
          EXPECT_TRUE(records
                          .emplace(RowKey(table, section.ids[i]),
                                   in_fixed_point ? numbers(static_cast<const int64_t*>(record))
                                                  : numbers(static_cast<const float*>(record)))
                          .second);
        }
      }
    }
    return records;
  }

  int64_t HeldAnswers() const {
    return std::ranges::count_if(answers_, [](const auto& answer) { return !answer.expired(); });
  }

  const std::vector<TableSpec> tables;
  const bool in_fixed_point;
  LeaseRows rows;
  int pulls = 0;
  std::multiset<RowKey> pulled;
  absl::Status failure;

 private:
  static LeaseRows::Options InBuckets(LeaseRows::Options options) {
    options.buckets = kBuckets;
    return options;
  }

  absl::StatusOr<std::vector<Payload>> Pull(const std::vector<Payload>& ids) {
    if (!failure.ok()) return failure;
    ++pulls;
    std::vector<Payload> answers;
    for (int shard = 0; shard < std::ssize(ids); ++shard) {
      const auto values = std::make_shared<std::vector<float>>();
      const RowBlock block = RowBlock::Parse(ids[shard], IdsForm(tables)).value();
      for (int table = 0; table < std::ssize(tables); ++table) {
        for (const int64_t id : block.sections()[table].ids) {
          EXPECT_EQ(ShardOf(id, ids.size()), shard);
          pulled.emplace(table, id);
          for (int at = 0; at < tables[table].width; ++at) {
            values->push_back(ValueOf({table, id}, at));
          }
        }
      }
      values->shrink_to_fit();
      answers.emplace_back(values, absl::MakeConstSpan(*values));
      answers_.push_back(values);
    }
    return answers;
  }

  std::vector<std::weak_ptr<const void>> answers_;
};

// The same arithmetic in plain loops, with one map for all rows.
struct Reference {
  // Calls visit(output, place of the id, rows in its bag) for all ids that count.
  void ForEachTerm(const Call& call, bool with_padding, const auto& visit) const {
    const Lookup lookup = call.lookup();
    for (int64_t output = 0; output < lookup.outputs(); ++output) {
      std::vector<int64_t> places;
      for (int64_t i = lookup.Begin(output); i < lookup.Begin(output + 1); ++i) {
        if (with_padding || call.ids[i] != tables[call.table].padding_id) places.push_back(i);
      }
      for (const int64_t i : places) {
        visit(output, i, call.mean ? static_cast<float>(places.size()) : 1);
      }
    }
  }

  std::vector<float> Forward(const Call& call) const {
    const int width = tables[call.table].width;
    std::vector<float> out(call.out.size());
    std::vector<float> divisors(call.lookup().outputs(), 1);
    ForEachTerm(call, !call.offsets, [&](int64_t output, int64_t i, float divisor) {
      divisors[output] = divisor;
      for (int at = 0; at < width; ++at) {
        out[output * width + at] += Weight(call, i) * ValueOf({call.table, call.ids[i]}, at);
      }
    });
    for (size_t i = 0; i < out.size(); ++i) out[i] /= divisors[i / width];
    return out;
  }

  // Returns the gradient of the weights.
  std::vector<double> Backward(const Call& call, const OutputGradient& gradient) {
    const TableSpec& table = tables[call.table];
    std::vector<double> of_weights(call.ids.size());
    ForEachTerm(call, false, [&](int64_t output, int64_t i, float divisor) {
      const RowKey row(call.table, call.ids[i]);
      const float* from = gradient.values + output * gradient.stride;
      for (int at = 0; at < table.width; ++at) of_weights[i] += from[at] * ValueOf(row, at);
      if (table.frozen) return;
      ++uses[row];
      sums[row].resize(table.width);
      for (int at = 0; at < table.width; ++at) {
        sums[row][at] += gradient.scale / divisor * Weight(call, i) * from[at];
      }
    });
    return of_weights;
  }

  void RoundSums() {
    for (const auto& [row, sum] : std::exchange(sums, {})) {
      records[row].resize(sum.size());
      for (size_t at = 0; at < sum.size(); ++at) {
        records[row][at] += std::nearbyint(sum[at] * kFixedPointUnitsPerOne);
      }
    }
  }

  Records Finish() {
    for (const auto& [row, sum] : sums) records[row].assign(sum.begin(), sum.end());
    for (auto& [row, record] : records) {
      if (tables[row.first].counts()) record.push_back(uses[row]);
    }
    return records;
  }

  static float Weight(const Call& call, int64_t i) {
    return call.weights.empty() ? 1 : call.weights[i];
  }

  const std::vector<TableSpec>& tables;
  std::map<RowKey, std::vector<float>> sums;
  std::map<RowKey, int> uses;
  Records records;
};

class RandomLeases : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  int Below(int end) { return static_cast<int>(random_() % end); }
  std::vector<float> Floats(size_t count) {
    std::vector<float> values(count);
    for (float& value : values) {
      value = std::ldexp(static_cast<float>(Below(2001) - 1000) / 999, -Below(24));
    }
    return values;
  }

  TableSpec Table() {
    TableSpec table{
        .name = "t", .width = 1 + Below(Below(2) == 0 ? 5 : 70), .frozen = Below(6) == 0};
    if (Below(2) == 0) table.rows = 30;
    if (!table.rows) table.min_count = 1 + Below(2);
    if (Below(2) == 0) table.padding_id = Below(3);
    return table;
  }

  Call RandomCall(const std::vector<TableSpec>& tables) {
    Call call{.table = Below(static_cast<int>(tables.size()))};
    for (int count = Below(25); count > 0; --count) {
      const int64_t id = Below(1 + Below(30));
      call.ids.push_back(tables[call.table].rows || Below(3) > 0 ? id : INT64_MIN + id);
    }
    if (Below(3) == 0) return call;
    std::vector<int64_t>& offsets = call.offsets.emplace(1 + Below(6));
    for (size_t bag = 1; bag < offsets.size(); ++bag) {
      offsets[bag] = Below(static_cast<int>(call.ids.size()) + 1);
    }
    std::ranges::sort(offsets);
    call.mean = Below(3) == 0;
    if (!call.mean && Below(2) == 0) call.weights = Floats(call.ids.size());
    return call;
  }

  void RunBatch(Harness& harness, Reference& reference) {
    std::deque<Call> calls;
    std::vector<std::pair<const Call*, int64_t>> kept;
    for (int round = 1 + Below(3); round > 0; --round) {
      std::vector<Call*> together(1 + Below(3));
      for (Call*& call : together) call = &calls.emplace_back(RandomCall(harness.tables));
      const int pulls = harness.pulls;
      const std::vector<int64_t> handles = harness.LookUp(together, Below(3) > 0).value();
      EXPECT_LE(harness.pulls, pulls + 1);
      for (const Call* call : together) EXPECT_EQ(call->out, reference.Forward(*call));
      for (size_t i = 0; i < handles.size(); ++i) kept.emplace_back(together[i], handles[i]);
    }
    std::ranges::shuffle(kept, random_);
    for (const auto& [call, handle] : kept) {
      if (Below(5) == 0) continue;
      const int width = harness.tables[call->table].width;
      const int stride = Below(4) == 0 ? 0 : width + Below(3);
      const std::vector<float> values =
          Floats(std::max<int64_t>(0, call->lookup().outputs() - 1) * stride + width);
      const OutputGradient gradient{values.data(), stride, Below(2) == 0 ? 1 : 0.3F};
      harness.rows.AddGradient(handle, gradient);
      const std::vector<double> expected = reference.Backward(*call, gradient);
      std::vector<float> of_weights(call->weights.size(), NAN);
      if (!of_weights.empty()) {
        harness.rows.WriteWeightsGradient(handle, gradient, of_weights.data());
      }
      for (size_t i = 0; i < of_weights.size(); ++i) EXPECT_NEAR(of_weights[i], expected[i], 1e-5);
    }
    harness.rows.EndBatch();
    for (const auto& [call, handle] : kept) EXPECT_FALSE(harness.rows.Has(handle));
  }

  std::mt19937 random_{1};
};

INSTANTIATE_TEST_SUITE_P(Highway, RandomLeases,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()));

TEST_P(RandomLeases, GiveTheBitsOfPlainLoops) {
  for (int trial = 0; trial < 24 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const bool fixed_point = trial % 2 == 0;
    const bool forgets = trial % 3 == 0;
    Harness harness({Table(), Table(), Table()},
                    {.fixed_point = fixed_point, .spare_bytes = forgets ? 1000 : 1 << 20});
    for (int lease = 0; lease < 3; ++lease) {
      harness.rows.Begin(1 + Below(9), kLimit);
      Reference reference{harness.tables};
      for (int batch = 1 + Below(3); batch > 0; --batch) {
        RunBatch(harness, reference);
        if (fixed_point) reference.RoundSums();
      }
      EXPECT_EQ(harness.Pushed(), reference.Finish());
      EXPECT_FALSE(harness.rows.overflowed());
      for (const RowKey& row : harness.pulled) {
        EXPECT_TRUE(forgets || harness.pulled.count(row) == 1);
      }
      harness.pulled.clear();
      harness.rows.End();
      EXPECT_EQ(harness.HeldAnswers(), 0);
    }
  }
}

const TableSpec kItems{.name = "items.weight", .rows = 100, .width = 2, .padding_id = 0};

TEST(LeaseRows, ABatchOfPaddingReachesItsTableAndTouchesNoRow) {
  TableSpec frozen = kItems;
  frozen.frozen = true;
  Harness harness({kItems, kItems, frozen, kItems}, {});
  harness.Train({.table = 1, .ids = {0, 0}}, 1);
  Call unreached{.table = 3, .ids = {4}};
  ASSERT_TRUE(harness.LookUp({&unreached}, /*keep=*/true).ok());
  EXPECT_THAT(harness.rows.UnusedTables(), ElementsAre(0, 3));
  EXPECT_THAT(harness.Pushed(), IsEmpty());
  harness.rows.End();
  EXPECT_THAT(harness.rows.UnusedTables(), ElementsAre(0, 1, 3));
}

TEST(LeaseRows, AZeroGradientTouchesItsRow) {
  Harness harness({kItems}, {});
  harness.Train({.ids = {5}}, 0);
  harness.Train({.ids = {6}}, NAN, /*only_finite=*/true);
  EXPECT_EQ(harness.Pushed(), (Records{{{0, 5}, {0, 0}}, {{0, 6}, {0, 0}}}));
}

TEST(LeaseRows, NotesASumThatDoesNotFitInFixedPoint) {
  Harness harness({kItems}, {.fixed_point = true});
  for (const float value : {kLimit / 2, -kLimit / 2, NAN, INFINITY, kLimit / 3}) {
    harness.Train({.ids = {5, 5}}, value);
    harness.rows.EndBatch();
    harness.Train({.ids = {5, 6}}, 1);
    harness.rows.EndBatch();
    EXPECT_EQ(harness.rows.overflowed(), value != kLimit / 3) << value;
    harness.rows.End();
  }
}

TEST(LeaseRows, RowsThatAreNotKeptTakeBoundedMemory) {
  Harness harness({{.name = "any", .width = 13}}, {.spare_bytes = 1000}, /*shards=*/1);
  int64_t kept = 0;
  for (int64_t id = 0; id < 200; ++id) {
    Call call{.ids = {id}};
    const bool keep = id % 4 == 3;
    ASSERT_TRUE(harness.LookUp({&call}, keep).ok());
    kept += keep ? 1 : 0;
    ASSERT_LE(harness.HeldAnswers(), kept + 10);
  }
}

TEST(LeaseRows, ARefusedLookupSaysWhyAndChangesNothing) {
  const std::vector<std::pair<Call, const char*>> cases = {
      {{.ids = {7, 100}}, "table items.weight: id 100 is out of range; its ids are 0 to 99"},
      {{.ids = {-1}}, "id -1 is out of range"},
      {{.ids = {7}, .offsets = {{1}}}, "offsets[0] is 1, and must be 0"},
      {{.ids = {7}, .offsets = {{0, 1, 0}}}, "offsets[2] is 0, which is less than the 1"},
      {{.ids = {7}, .offsets = {{0, 2}}}, "offsets[1] is 2, and the input has only 1 id"},
      {{.ids = {7}, .offsets = std::vector<int64_t>()}, "no bag holds the 1 id"},
      {{.ids = {7}, .offsets = {{0}}, .mean = true, .weights = {1}}, "per_sample_weights"},
      {{.ids = {7, 8, 9, 10, 11}}, "look up fewer ids at once"}};
  Harness harness({kItems}, {.message_bytes = 40}, /*shards=*/1);
  harness.Train({.ids = {5}}, 1);
  Call good{.ids = {5, 6}};
  for (auto [bad, message] : cases) {
    const absl::Status status = harness.LookUp({&good, &bad}, /*keep=*/true).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status));
    EXPECT_THAT(status.message(), HasSubstr(message));
  }
  harness.failure = absl::DeadlineExceededError("later");
  EXPECT_EQ(harness.LookUp({&good}, /*keep=*/true).status(), harness.failure);
  harness.failure = absl::OkStatus();
  harness.Train(good, 1);
  EXPECT_THAT(harness.pulled, ElementsAre(RowKey(0, 5), RowKey(0, 6)));
  EXPECT_EQ(harness.Pushed(), (Records{{{0, 5}, {2, 2}}, {{0, 6}, {1, 1}}}));
  harness.Train({.ids = {7}}, 1);
  EXPECT_THAT(harness.rows.Gradients().status().message(), HasSubstr("add servers"));
}

TEST(LeaseRows, WorksOnAfterFreeingTheBuffersOfAHugeLease) {
  Harness harness({{.name = "any", .width = 1}}, {});
  Call huge;
  for (int id = 0; id < 100; ++id) huge.ids.push_back(id);
  harness.Train(huge, 1);
  for (int lease = 0; lease < HighWaterMark::kPatience + 2; ++lease) {
    harness.rows.End();
    harness.Train({.ids = {lease}}, 3);
    EXPECT_EQ(harness.Pushed(), (Records{{{0, lease}, {3}}}));
  }
}

TEST(ReusedBlock, WritesOverABlockOnlyOnceNobodyReadsIt) {
  ReusedBlock memory;
  const auto write = [&](int64_t count, int64_t id) {
    const RowBlockWriter block = memory.Begin({0}, {count});
    std::ranges::fill(block.sections()[0].ids, id);
    return block.Finish();
  };
  const Payload lent = write(2, 7);
  const char* const second = write(2, 8).bytes().data();
  EXPECT_THAT(lent.As<int64_t>(), ElementsAre(2, 7, 7));
  EXPECT_TRUE(write(1, 9).bytes().data() == second);
  EXPECT_THAT(write(100, 100).As<int64_t>(), Each(100));
}

TEST(HighWaterMark, FreesOnlyAfterManySmallLeasesInARow) {
  HighWaterMark mark;
  const auto run = [&](int64_t size, int leases) {
    std::vector<bool> freed;
    for (int lease = 0; lease < leases; ++lease) {
      mark.Note(size);
      freed.push_back(mark.EndLease());
    }
    return freed;
  };
  for (const int64_t size : {100, 25}) {
    EXPECT_THAT(run(size, 20), Each(false));
    EXPECT_THAT(run(24, HighWaterMark::kPatience - 1), Each(false));
  }
  EXPECT_THAT(run(24, 1), ElementsAre(true));
  EXPECT_THAT(run(24, 20), Each(false));
}

}  // namespace
}  // namespace shoal::worker
