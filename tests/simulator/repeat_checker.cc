#include "tests/simulator/repeat_checker.h"

#include "common/protocol/transfer.h"
#include "tests/simulator/describe.h"

namespace shoal::simulator {

void RepeatChecker::OnSent(const Message& message) {
  const Body& body = message.body;
  const auto* report = std::get_if<WorkerReport>(&body);
  const bool has_scores = report != nullptr && report->last_result &&
                          report->last_result->lease.kind == LeaseKind::kEvaluate;
  bool is_new = true;
  if (std::holds_alternative<Pull>(body) || std::holds_alternative<FetchState>(body)) {
    is_new = unanswered_
                 .emplace(message.term, message.from, message.to, *ChunkOf(body),
                          std::holds_alternative<FetchState>(body))
                 .second;
  } else if (std::holds_alternative<Push>(body) || std::holds_alternative<Offer>(body) ||
             std::holds_alternative<PullRows>(body) || std::holds_alternative<PulledRows>(body) ||
             std::holds_alternative<PushRows>(body) || has_scores) {
    is_new = sent_.insert(Describe(message)).second;
  }
  if (!is_new) world_.Fail("nothing was lost, yet this is sent twice: " + Describe(message));
}

void RepeatChecker::OnArrived(const Message& message) {
  const bool is_state = std::holds_alternative<ChunkState>(message.body);
  if (!is_state && !std::holds_alternative<Weights>(message.body)) return;
  if (unanswered_.erase(
          {message.term, message.to, message.from, *ChunkOf(message.body), is_state}) == 0) {
    world_.Fail("nothing was lost, yet this is answered twice: " + Describe(message));
  }
}

}  // namespace shoal::simulator
