#include "ps/shard/rounded_weights.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "common/protocol/packing.h"
#include "common/protocol/weight_changes.h"

namespace shoal::ps {
namespace {

// With n versions in reach, the error stays under n / (126 - 2n) of the largest move that one step
// gives a block: a thirteenth at the least reach, and about a half at the greatest.
constexpr int64_t kLeastReach = 8;
constexpr int64_t kGreatestReach = 32;

}  // namespace

RoundedWeights::RoundedWeights(int64_t open_steps)
    : versions_in_reach_(std::clamp(2 * open_steps, kLeastReach, kGreatestReach)) {}

Weights RoundedWeights::Answer(const Pull& pull, int64_t version,
                               absl::FunctionRef<Payload()> read) {
  Weights answer{pull.chunk, version, {}, pull.packing};
  const Packing floats{.parts = pull.packing.parts};
  if (floats.parts && floats.parts->empty()) return answer;
  if (!floats.parts) chunks_[pull.chunk].last_pulled_whole = version;
  const auto found = chunks_.find(pull.chunk);
  if (found == chunks_.end() || found->second.last_pulled_whole < version - versions_in_reach_) {
    // A later pull of this whole version begins a history, and so gets the true weights too.
    chunks_.erase(pull.chunk);
    if (const Payload weights = read(); weights.size() > 0) answer.values = Pack(floats, weights);
    return answer;
  }
  Chunk& chunk = found->second;
  if (!chunk.distances.contains(version)) {
    const Payload weights = read();
    if (weights.size() == 0) return answer;
    Round(weights.As<float>(), version, chunk);
  }
  if (!floats.parts && chunk.change.size() > 0 && chunk.distances.contains(pull.base_version)) {
    answer.values = chunk.change;
    answer.base_version = pull.base_version;
  } else {
    answer.values = Pack(floats, chunk.Values());
  }
  return answer;
}

void RoundedWeights::Round(absl::Span<const float> weights, int64_t version, Chunk& chunk) const {
  auto& distances = chunk.distances;
  distances.erase(distances.begin(), distances.lower_bound(version - versions_in_reach_));
  chunk.size = weights.size();
  chunk.change = {};
  // Weights that are on their way to a slow reader stay as they are.
  const bool is_writable = chunk.rounded != nullptr && !IsLent(chunk.rounded);
  const std::shared_ptr<float[]> before = chunk.rounded;
  if (!is_writable) chunk.rounded.reset(new float[weights.size()]);
  std::optional<WeightChange> change;
  if (!distances.empty()) {
    // The oldest version is the farthest.
    change = MakeChange(weights, before.get(), distances.begin()->second, chunk.rounded.get());
  }
  if (!change) {
    std::ranges::copy(weights, chunk.rounded.get());
    distances = {{version, std::vector<float>(ChangeBlocks(weights.size()))}};
    return;
  }
  for (auto& [base, distance] : distances) {
    std::ranges::transform(distance, change->moves, distance.begin(), std::plus());
  }
  distances[version] = std::move(change->errors);
  chunk.change = std::move(change->payload);
}

}  // namespace shoal::ps
