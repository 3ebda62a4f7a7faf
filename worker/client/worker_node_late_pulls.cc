// The methods of WorkerNode that pull weights which a lease asks for only once it needs them.

#include <algorithm>
#include <limits>

#include "absl/log/check.h"
#include "worker/client/worker_node.h"

namespace shoal::worker {
namespace {

std::vector<FlatRange> AllBut(absl::Span<const FlatRange> ranges) {
  std::vector<FlatRange> others;
  int64_t begin = 0;
  for (const FlatRange& range : ranges) {
    CHECK(begin <= range.begin && range.begin < range.end);
    if (begin < range.begin) others.push_back({begin, range.begin});
    begin = range.end;
  }
  others.push_back({begin, std::numeric_limits<int64_t>::max()});
  return others;
}

}  // namespace

void WorkerNode::RequestWeights(absl::Span<const FlatRange> wanted) {
  Work& work = *work_;
  CHECK(work.stage == Stage::kComputing && work.trains() && !on_devices());
  CHECK(access_ == WeightsAccess::kCopy);
  if (order_.lease != work.lease()) work.dropped = true;
  if (work.closed || work.dropped || outcome()) {
    work.lacks_rows = true;
  } else {
    CHECK(!work.late_puller);
    work.late_puller.emplace(layout_, layout_.trained(), weights_);
    work.late_puller->Begin({.oldest_version = order_.min_version,
                             .newest_version = work.lease().newest_version(),
                             .format = format(),
                             .unused = AllBut(wanted),
                             .keeps_unused = true},
                            MakeTransfer(), awake());
  }
  if (!outcome()) Advance();
}

bool WorkerNode::OnRequestedWeights(const Weights& weights) {
  if (!work_ || !work_->late_puller || !work_->late_puller->transfer()->Awaits(weights.chunk)) {
    return false;
  }
  Work& work = *work_;
  if (weights.version > work.lease().newest_version()) {
    work.closed = work.lacks_rows = true;
    work.late_puller->Cancel();
  }
  bytes_pulled_ += work.late_puller->Take(weights, awake());
  return true;
}

void WorkerNode::ContinueLatePull() {
  Work& work = *work_;
  if (!work.late_puller) return;
  if (!work.late_puller->done()) {
    if (order_.lease != work.lease()) work.dropped = true;
    if (work.closed || work.dropped) work.lacks_rows = true;
  }
  if (work.lost()) {
    work.late_puller->Cancel();
    // The servers of an older term will not answer.
    if (work.lease().term != term_) work.late_puller.reset();
  } else if (!work.late_puller->done() && !trained_->probing()) {
    SendPulls(*work.late_puller);
  }
}

std::optional<bool> WorkerNode::TakeRequestedWeights() {
  Work& work = *work_;
  if (outcome()) work.lacks_rows = true;
  CHECK(work.lost() || work.late_puller);
  if (OwnerWaits(!work.lost() && !work.late_puller->done())) return std::nullopt;
  if (work.lost()) return false;
  work.oldest_rows_read = std::min(work.oldest_rows_read, work.late_puller->oldest_read());
  work.late_puller.reset();
  return true;
}

}  // namespace shoal::worker
