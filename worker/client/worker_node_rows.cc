// The methods of WorkerNode that move the rows of tables.

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "worker/client/worker_node.h"

namespace shoal::worker {

bool WorkerNode::TrainsTables() const {
  return !std::ranges::all_of(offer_->manifest.parameters.tables(), &TableSpec::frozen);
}

void WorkerNode::RequestRows(std::vector<Payload> ids) {
  Work& work = *work_;
  CHECK(work.stage == Stage::kComputing && work.lease().kind != LeaseKind::kInitialize);
  CHECK_EQ(std::ssize(ids), work.shards);
  if (order_.lease != work.lease()) work.dropped = true;
  if (work.closed || work.dropped || outcome()) {
    work.lacks_rows = true;
  } else {
    CHECK(!work.row_puller);
    if (work.trains()) work.row_pull_span.emplace("pulling rows", work.lease().step, "row pulls");
    RowPuller::Request request{++row_pulls_, order_.min_version, std::move(ids)};
    // A shard drops a push that comes before its step is open there, and only the answer to a pull
    // shows that it is. The shards that have a trained chunk answer the pull of that.
    if (!std::exchange(work.requested_rows, true) && work.trains() && TrainsTables()) {
      request.always_asks_from = layout_.trained().size();
    }
    work.row_puller.emplace(layout_, offer_->manifest.parameters.tables(), std::move(request),
                            MakeTransfer(), awake());
  }
  if (!outcome()) Advance();
}

void WorkerNode::OnPulledRows(const PulledRows& rows) {
  if (!work_ || !work_->row_puller || !work_->row_puller->Take(rows, awake())) return;
  Work& work = *work_;
  if (rows.version > work.lease().newest_version()) {
    work.closed = work.lacks_rows = true;
    return;
  }
  work.oldest_rows_read = std::min(work.oldest_rows_read, rows.version);
  bytes_pulled_ += static_cast<int64_t>(rows.values.size());
}

void WorkerNode::ContinueRowPull() {
  Work& work = *work_;
  if (!work.row_puller) return;
  if (!work.row_puller->done()) {
    if (order_.lease != work.lease()) work.dropped = true;
    if (work.closed || work.dropped) work.lacks_rows = true;
  }
  if (work.lost()) {
    work.row_pull_span.reset();
    work.row_puller->Cancel();
    // The servers of an older term will not answer.
    if (work.lease().term != term_) work.row_puller.reset();
    return;
  }
  for (PullRows& pull : work.row_puller->TakeDue(awake())) {
    const PeerId server = ServerOf(pull.chunk);
    Send(server, std::move(pull));
  }
}

std::optional<std::vector<Payload>> WorkerNode::TakeRows() {
  Work& work = *work_;
  if (outcome()) work.lacks_rows = true;
  CHECK(work.lost() || work.row_puller);
  if (OwnerWaits(!work.lost() && !work.row_puller->done())) return std::nullopt;
  if (work.lost()) return std::vector<Payload>();
  std::vector<Payload> values = work.row_puller->TakeValues();
  work.row_puller.reset();
  if (work.row_pull_span) {
    double bytes = 0;
    for (const Payload& answer : values) bytes += static_cast<double>(answer.size());
    work.row_pull_span->Count("bytes", bytes);
    work.row_pull_span.reset();
  }
  return values;
}

void WorkerNode::SetRowGradients(std::vector<Payload> rows) {
  Work& work = *work_;
  CHECK(work.stage == Stage::kComputing && work.trains());
  if (!TrainsTables()) return;
  CHECK_EQ(std::ssize(rows), work.shards);
  work.row_gradients = std::move(rows);
}

bool WorkerNode::HasRoomForBucket() const {
  return !work_->row_pusher ||
         work_->row_pusher->kept_bytes() <= work_->shards * order_.credit_bytes;
}

void WorkerNode::PushBucket(int bucket, Payload rows) {
  Work& work = *work_;
  CHECK(work.stage == Stage::kComputing && work.lease().kind == LeaseKind::kInitialize);
  CHECK(0 <= bucket && bucket < layout_.buckets().size());
  if (work.closed || outcome()) return;
  if (!work.row_pusher) work.row_pusher.emplace(MakeTransfer());
  work.row_pusher->Add(Push{work.lease(), layout_.buckets().begin + bucket, 0, std::move(rows)},
                       awake());
  Advance();
}

void WorkerNode::ContinueRowPush() {
  Work& work = *work_;
  if (work.closed) return work.row_pusher.reset();
  // Gradients wait for Finish, which checks the weights that they were computed from.
  if (work.trains() && work.stage == Stage::kFinishing && work.pulled && !work.lost() &&
      !work.row_pusher && TrainsTables()) {
    CHECK(!work.row_gradients.empty()) << "a lease was finished without SetRowGradients";
    work.row_pusher.emplace(MakeTransfer());
    for (int shard = 0; shard < work.shards; ++shard) {
      work.row_pusher->Add(PushRows{work.lease(), layout_.RowsNumber(shard, work.shards),
                                    oldest_read(), std::move(work.row_gradients[shard])},
                           awake());
    }
  }
  if (!work.row_pusher) return;
  if (work.dropped || work.torn) work.row_pusher->DropUnsent();
  for (Body& push : work.row_pusher->TakeDue(awake())) {
    const PeerId server = ServerOf(*ChunkOf(push));
    bytes_pushed_ += static_cast<int64_t>(PayloadOf(push)->size());
    Send(server, std::move(push));
  }
}

}  // namespace shoal::worker
