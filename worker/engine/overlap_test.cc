#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <vector>

#include "gtest/gtest.h"
#include "worker/backend/cpu/cpu_device.h"
#include "worker/client/unused_rows.h"
#include "worker/engine/engine.h"
#include "worker/engine/testing/small_jobs.h"

namespace shoal {
namespace {

// Gives each weight at the last moment and unused ones never, and takes each gradient at the first.
class JustInTimeFlow final : public Flow {
 public:
  JustInTimeFlow(Engine& engine, absl::Span<const float> weights,
                 absl::Span<const FlatRange> unused)
      : engine_(engine),
        weights_(weights.begin(), weights.end()),
        unused_(unused),
        taken_(weights.size()),
        taken_from_(std::ssize(weights)) {
    std::ranges::fill(engine.weights(), NAN);
    FillUnused(weights_, NAN);
  }

  void AwaitWeights(FlatRange range) override {
    std::copy_n(weights_.begin(), range.end, engine_.weights().begin());
  }
  void Release(int64_t begin) override {
    for (; taken_from_ > begin; --taken_from_) {
      taken_[taken_from_ - 1] = engine_.gradient()[taken_from_ - 1];
    }
  }

  int64_t taken_from() const { return taken_from_; }
  std::vector<float> Finish() {
    Release(0);
    FillUnused(taken_, 0);
    return taken_;
  }

 private:
  void FillUnused(std::vector<float>& values, float value) const {
    for (const FlatRange& gap : unused_) std::fill_n(values.begin() + gap.begin, gap.size(), value);
  }

  Engine& engine_;
  std::vector<float> weights_;
  absl::Span<const FlatRange> unused_;
  std::vector<float> taken_;
  int64_t taken_from_;
};

std::vector<FlatRange> FindUnusedRows(const Problem& problem, absl::Span<const int32_t> samples) {
  const std::optional<LookupTable> table = problem.model->lookup_table();
  if (!table) return {};
  worker::UnusedRows rows(table->range, table->row_size);
  rows.MarkUsed(problem.data.BatchOf(samples).token_ids);
  return rows.Take();
}

TEST(OverlapTest, OverlapAndUnusedRowsChangeNoBit) {
  for (const BertHead head : kAllHeads) {
    SCOPED_TRACE(static_cast<int>(head));
    const Problem problem = BertProblem(TinyBert(0.1), head);
    const Engine::Options options{.micro_batch_size = 1};
    Trainer plain(problem, cpu::MakeDeviceGroup(1), options);
    const std::unique_ptr<DeviceGroup> devices = cpu::MakeDeviceGroup(1);
    const std::unique_ptr<Engine> engine = *Engine::Create(*problem.model, *devices, options);
    // Each lease meets what the one before left in the gradient.
    for (const std::vector<int32_t>& samples : {Samples(9), Samples(2), std::vector<int32_t>{7}}) {
      const Tally expected = plain.Train(samples);
      const std::vector<FlatRange> unused = FindUnusedRows(problem, samples);
      JustInTimeFlow flow(*engine, plain.weights(), unused);
      const Engine::Transfers transfers{&flow, unused, [] { return false; }};
      EXPECT_EQ(
          *engine->Train(problem.data, samples, 1, 0, problem.data.TotalsOf(samples), transfers),
          expected);
      EXPECT_LT(flow.taken_from(), std::ssize(plain.weights()));
      EXPECT_EQ(flow.Finish(), plain.gradient());
    }
    // The decoder of a masked LM reads and trains every row.
    EXPECT_EQ(FindUnusedRows(problem, {7}).empty(),
              head == BertHead::kMaskedLm || head == BertHead::kPretraining);
  }
}

}  // namespace
}  // namespace shoal
