#include "worker/backend/conformance/store_comparison.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"
#include "common/protocol/packing.h"
#include "ps/shard/host_store.h"

namespace shoal::conformance {
namespace {

constexpr float kSmallestNormal = std::numeric_limits<float>::min();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Half of this rounds up to the smallest normal number, and yet x86 flushes it.
constexpr float kJustBelowTwiceSmallest = 0x1.fffffep-126F;

// Coefficients of one half meet kJustBelowTwiceSmallest in each kind of operation.
const std::array<TensorUpdate, 9> kRules = {{
    {0, AdamwCoefficients{0.3F, 0.999F, 0.1F, 0.999F, 0.001F, 0.01F, 3, 1e-8F, 0.1F}},
    {0, SgdCoefficients{0.3F, 0.01F, 0.9F, true, 0.1F}},
    {0, StatisticCoefficients{0.9F, 0.1F}},
    {0, AdamwCoefficients{0.5F, 0.5F, 0.5F, 0.5F, 0.5F, 1, 1, 2, 0.5F}},
    {0, NoUpdate()},
    {0, SgdCoefficients{1, 0, 0.5F, false, 0.5F}},
    {0, AdamwCoefficients{1, 1, 0.1F, 0.9F, 0.1F, 0.1F, 1, 1e-6F, 0}, {{0, 0.5F}}},
    {0, NoUpdate(), {{-0.25F, -0.0F}}},
    {0, SgdCoefficients{1e-3F, 0, 0, false, 1e-40F}, {{-kInfinity, 1e-39F}}},
}};

template <typename Number>
Payload Own(std::vector<Number> values) {
  const auto owner = std::make_shared<std::vector<Number>>(std::move(values));
  return {owner, absl::MakeConstSpan(*owner)};
}

std::vector<double> Flatten(const std::vector<TensorNorms>& parts) {
  std::vector<double> numbers;
  for (const TensorNorms& part : parts) {
    numbers.insert(numbers.end(), {static_cast<double>(part.chunk),
                                   static_cast<double>(part.tensor), part.weights, part.direction});
  }
  return numbers;
}

class StorePair {
 public:
  StorePair(const ps::StoreFactory& tested, const StoreTrial& trial)
      : trial_(trial),
        spec_{.layout = ChunkLayout(trial.parameters),
              .shard = trial.shard,
              .shards = trial.shards,
              .fixed_point = trial.fixed_point},
        random_(trial.seed),
        host_(ps::HostStoreFactory(1)(spec_)),
        tested_(tested(spec_)) {}

  absl::Status Compare() {
    for (int index = 0; index < spec_.chunks(); ++index) Fill(index);
    for (ps::ShardStore* store : both()) store->HoldState();
    for (int step = 1; step <= trial_.steps && spec_.trained_chunks() > 0; ++step) {
      RETURN_IF_ERROR(CompareStep(step));
    }
    for (int index = 0; index < spec_.chunks(); ++index) {
      RETURN_IF_ERROR(CompareChunk("the held state", index, &ps::ShardStore::ReadHeldState));
      const Packing packing = {.parts = DrawParts(Size(index))};
      RETURN_IF_ERROR(CompareChunk("the weights", index, [&](ps::ShardStore& store, int at) {
        return store.ReadWeights(at, packing);
      }));
    }
    return tested_->status();
  }

 private:
  std::array<ps::ShardStore*, 2> both() const { return {host_.get(), tested_.get()}; }
  int64_t Size(int index) const { return spec_.layout.Size(spec_.ChunkAt(index)); }
  int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }

  // A chunk keeps to one magnitude, since a large value would hide the others in its norms.
  std::vector<float> DrawFloats(int index, int64_t count) {
    constexpr std::array kMagnitudes = {1.0F, 0x1p-124F, 0x1p-62F, 1e-3F, 1e4F};
    constexpr std::array kAwkward = {0.0F, 1e-40F, kSmallestNormal, kJustBelowTwiceSmallest};
    const size_t kind = (index + trial_.seed) % kMagnitudes.size();
    std::vector<float> values(count);
    for (float& value : values) {
      const auto bits = static_cast<uint32_t>(random_());
      value = bits % 4 == 0 ? kAwkward[bits / 4 % kAwkward.size()]
                            : static_cast<float>(bits >> 8) * 0x1p-24F * kMagnitudes[kind];
      if ((bits & 16) != 0) value = -value;
    }
    if (kind == kMagnitudes.size() - 1) {
      for (const float extreme : {NAN, kInfinity, -3e38F}) values[Below(count)] = extreme;
    }
    return values;
  }

  std::vector<int64_t> DrawIntegers(int64_t count) {
    std::vector<int64_t> values(count);
    for (int64_t& value : values) {
      const uint64_t bits = random_();
      value = static_cast<int64_t>(bits) >> (3 + bits % 61);
    }
    return values;
  }

  Packing::Parts DrawParts(int64_t size) {
    if (Below(2) == 0) return std::nullopt;
    std::vector<FlatRange> parts;
    for (int64_t at = Below(size + 1); at < size; at = parts.back().end + Below(size / 4 + 1)) {
      parts.push_back({at, at + 1 + Below(size - at)});
    }
    return parts;
  }

  void Fill(int index) {
    const int64_t size = Size(index);
    const int arrays = Below(4) == 0 ? 1 : spec_.layout.StateArrays(spec_.ChunkAt(index));
    std::vector<float> state = DrawFloats(index, arrays * size);
    // Second moments are never negative.
    for (int64_t i = 2 * size; i < std::ssize(state); ++i) state[i] = std::abs(state[i]);
    const Payload values = Own(std::move(state));
    for (ps::ShardStore* store : both()) store->Fill(index, values);
  }

  void Sum(int64_t step, int index) {
    const int64_t size = Size(index);
    const int64_t leases = 1 + Below(3);
    for (int64_t lease = 0; lease < leases; ++lease) {
      const bool halves = !spec_.fixed_point && Below(3) == 0;
      const Packing packing = {halves ? WireFormat::kBf16 : WireFormat::kFp32, DrawParts(size)};
      const Payload values = spec_.fixed_point
                                 ? Pack(packing, Own(DrawIntegers(size)), sizeof(int64_t))
                                 : Pack(packing, Own(DrawFloats(index, size)));
      for (ps::ShardStore* store : both()) {
        store->Add(step, {{index, values, packing, lease == 0, lease == leases - 1}});
      }
    }
  }

  absl::Status CompareStep(int64_t step) {
    UpdatePlan plan;
    for (const Parameter& tensor : trial_.parameters.tensors()) {
      plan.push_back(kRules[(plan.size() + step + trial_.seed) % kRules.size()]);
      plan.back().end = tensor.offset + tensor.size;
    }
    for (int index = 0; index < spec_.trained_chunks(); ++index) Sum(step, index);
    for (int index = 0; index < spec_.trained_chunks(); ++index) {
      RETURN_IF_ERROR(CompareChunk("the gradient's sum", index, [&](ps::ShardStore& store, int at) {
        return store.ReadSum(step, at);
      }));
    }
    RETURN_IF_ERROR(CompareNumbers<double>("the gradient's norms", host_->SquaredNorms(step),
                                           tested_->SquaredNorms(step)));
    RETURN_IF_ERROR(CompareNumbers<double>("LAMB's norms", Flatten(host_->Measure(step, plan)),
                                           Flatten(tested_->Measure(step, plan))));
    for (ps::ShardStore* store : both()) {
      store->Update(step, plan);
      store->DropSums(step);
    }
    for (int index = 0; index < spec_.trained_chunks(); ++index) {
      RETURN_IF_ERROR(CompareChunk("the updated state", index, &ps::ShardStore::ReadState));
    }
    return absl::OkStatus();
  }

  template <typename Read>
  absl::Status CompareChunk(std::string_view what, int index, const Read& read) const {
    const Payload expected = std::invoke(read, *host_, index);
    const Payload found = std::invoke(read, *tested_, index);
    return CompareNumbers(absl::StrCat(what, " of chunk ", spec_.ChunkAt(index)),
                          expected.As<float>(), found.As<float>());
  }

  template <typename Number>
  absl::Status CompareNumbers(std::string_view what, absl::Span<const Number> expected,
                              absl::Span<const Number> found) const {
    RETURN_IF_ERROR(tested_->status());
    if (found.size() != expected.size()) {
      return absl::InternalError(absl::StrFormat("%s: %d numbers, but %d on the host", what,
                                                 found.size(), expected.size()));
    }
    const auto [wrong, right] = std::ranges::mismatch(found, expected, [](Number a, Number b) {
      return (a == b && std::signbit(a) == std::signbit(b)) || (std::isnan(a) && std::isnan(b));
    });
    if (wrong == found.end()) return absl::OkStatus();
    return absl::InternalError(absl::StrFormat("%s: number %d is %a, but %a on the host", what,
                                               wrong - found.begin(), *wrong, *right));
  }

  const StoreTrial& trial_;
  ps::StoreSpec spec_;
  std::mt19937_64 random_;
  std::unique_ptr<ps::ShardStore> host_;
  std::unique_ptr<ps::ShardStore> tested_;
};

// Each rule meets chunks of each magnitude. A chunk is longer than what one block of a GPU takes.
ParameterList RaggedModel() {
  ParameterList parameters;
  for (int i = 0; i < 160; ++i) {
    parameters.Add(absl::StrCat("t", i), {i % 16 == 0 ? 6007 : 1 + i * 389 % 691}, true);
    if (i == 41) parameters.Freeze(i);
    if (i == 102) parameters.SetUpdateRule(i, UpdateRule::kMovingAverage);
  }
  return parameters;
}

}  // namespace

absl::Status CompareStores(const ps::StoreFactory& tested, const StoreTrial& trial) {
  return StorePair(tested, trial).Compare();
}

absl::Status CompareStores(const ps::StoreFactory& tested) {
  const ParameterList model = RaggedModel();
  RETURN_IF_ERROR(CompareStores(tested, {.parameters = model, .shards = 2, .steps = 2}));
  return CompareStores(tested, {.parameters = model, .shard = 3, .shards = 4, .fixed_point = true});
}

}  // namespace shoal::conformance
