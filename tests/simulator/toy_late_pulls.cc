#include "tests/simulator/toy_late_pulls.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/protocol/packing.h"

namespace shoal::simulator {

void ToyLatePulls::Clear() {
  pulls_.clear();
  planned_ = requested_ = false;
}

std::vector<FlatRange> ToyLatePulls::Plan(const Lease& lease, bool cuts_chunks) {
  const ChunkLayout& layout = model_.layout();
  const int chunks = layout.trained().end;
  const bool all = world_.random().Chance(0.2);
  const auto first = static_cast<int>(all ? 0 : world_.random().Between(0, chunks - 1));
  const auto last = static_cast<int>(all ? chunks - 1 : world_.random().Between(first, chunks - 1));
  const FlatRange late = {layout.Offset(first), layout.Offset(last) + layout.Size(last)};
  const int64_t cut = cuts_chunks
                          ? world_.random().Between(late.begin, late.end)
                          : layout.Offset(static_cast<int>(world_.random().Between(first, last)));

  std::vector<FlatRange> unused = model_.Unused(lease);
  for (const FlatRange& half : {FlatRange{cut, late.end}, FlatRange{late.begin, cut}}) {
    if (half.size() == 0) continue;
    std::vector<FlatRange> wanted =
        UsedParts(half, unused).value_or(std::vector{FlatRange{0, half.size()}});
    for (FlatRange& part : wanted) part = {half.begin + part.begin, half.begin + part.end};
    pulls_.push_back(std::move(wanted));
  }
  planned_ = true;
  early_ = world_.random().Chance(0.5);

  // No unused range crosses the edge of a chunk.
  std::erase_if(unused, [&](const FlatRange& range) {
    return late.begin <= range.begin && range.begin < late.end;
  });
  unused.insert(std::ranges::upper_bound(unused, late.begin, {}, &FlatRange::begin), late);
  return unused;
}

PullProgress ToyLatePulls::Continue(absl::Span<const float> weights, absl::Span<float> read) {
  if (!std::exchange(requested_, true)) node_.RequestWeights(pulls_.front());
  const std::optional<bool> came = node_.TakeRequestedWeights();
  if (!came) return PullProgress::kWaiting;
  requested_ = false;
  if (!*came) {
    world_.Count("lease: lost in a late pull");
    return PullProgress::kLost;
  }
  for (const FlatRange& range : pulls_.front()) {
    for (int64_t i = range.begin; i < std::min(range.end, std::ssize(read)); ++i) {
      read[i] = weights[i];
    }
  }
  pulls_.pop_front();
  world_.Count("lease: pulls weights late");
  return PullProgress::kArrived;
}

}  // namespace shoal::simulator
