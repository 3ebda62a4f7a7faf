#include "tests/simulator/int8_checker.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "common/protocol/packing.h"
#include "common/protocol/weight_changes.h"

namespace shoal::simulator {

using absl::StrCat;

void Int8Checker::OnSent(const Message& message) {
  if (const auto* answer = std::get_if<Weights>(&message.body)) {
    if (answer->packing.format == WireFormat::kInt8) OnAnswer(message.term, *answer);
  } else if (const auto* push = std::get_if<Push>(&message.body)) {
    if (push->packing.format == WireFormat::kInt8) OnPush(*push);
  }
}

absl::Span<const float> Int8Checker::WeightsFor(const Lease& lease, const Version& version) const {
  const auto found = rounded_.find({lease.term, version.record.commit.position.step});
  if (found == rounded_.end() || lease.kind == LeaseKind::kEvaluate) return version.weights;
  return found->second.weights;
}

void Int8Checker::OnAnswer(uint64_t term, const Weights& answer) {
  const Version* version = history_.Find(answer.version);
  if (term != history_.live_term() || version == nullptr) return;
  const int64_t offset = model_.layout().Offset(answer.chunk);
  const int64_t size = model_.layout().Size(answer.chunk);
  const std::string what = StrCat("chunk ", answer.chunk, " of version ", answer.version);
  const Version* base = answer.base_version >= 0 ? history_.Find(answer.base_version) : version;
  if (base == nullptr) return world_.Fail(StrCat(what, " is a change from no version"));
  std::vector<float> values(base->weights.begin() + offset, base->weights.begin() + offset + size);
  if (answer.base_version < 0) {
    Unpack({.parts = answer.packing.parts}, answer.values, absl::MakeSpan(values));
  } else if (!ApplyChange(answer.values, absl::MakeSpan(values))) {
    return world_.Fail(StrCat(what, " is out of the reach of version ", answer.base_version));
  } else {
    world_.Count(answer.version - answer.base_version > 1 ? "int8: a change spans several versions"
                                                          : "int8: a change is sent");
  }

  Rounded& rounded = rounded_[{term, answer.version}];
  if (rounded.weights.empty()) {
    rounded = {version->weights, std::vector<bool>(version->weights.size())};
  }
  const float bound = ErrorBound(answer.version);
  ForEachPart(answer.packing, size, [&](int64_t first, int64_t /*carried*/, int64_t count) {
    for (int64_t i = offset + first; i < offset + first + count; ++i) {
      const float value = values[i - offset];
      if (rounded.sent[i] && rounded.weights[i] != value) world_.Fail(what + " is sent two ways");
      const bool is_near = std::abs(value - version->weights[i]) <= bound;
      if (!is_near) world_.Fail(what + " is far from the true weights");
      rounded.weights[i] = value;
      rounded.sent[i] = true;
    }
  });
}

// The toy's weights are below 2, and its staleness keeps at most 12 versions in reach.
float Int8Checker::ErrorBound(int64_t version) const {
  float largest_move = 0;
  for (int64_t step = 1; step <= version; ++step) {
    const std::vector<float>& before = history_.Find(step - 1)->weights;
    const std::vector<float>& after = history_.Find(step)->weights;
    for (size_t i = 0; i < after.size(); ++i) {
      largest_move = std::max(largest_move, std::abs(after[i] - before[i]));
    }
  }
  return std::max(largest_move / 8, 0x1p-21F);
}

void Int8Checker::OnPush(const Push& push) {
  // Two computations of a stale lease may have read different versions.
  if (scenario_.config.cluster.staleness_bound() > 0) return;
  const Lease& lease = push.lease;
  const auto [first, is_new] =
      pushes_.try_emplace({lease.term, lease.step, lease.begin, push.chunk}, push.values.bytes());
  if (is_new) return;
  world_.Count("int8: a push is repeated");
  if (first->second != push.values.bytes()) {
    world_.Fail(StrCat("a lease of step ", lease.step, " pushes chunk ", push.chunk, " two ways"));
  }
}

}  // namespace shoal::simulator
