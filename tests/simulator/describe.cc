#include "tests/simulator/describe.h"

#include <array>

#include "absl/strings/str_cat.h"

namespace shoal::simulator {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string Text(const Lease& lease) {
  constexpr std::array kKinds = {"initialize", "train", "evaluate", "collect", "check"};
  return StrCat(kKinds[static_cast<int>(lease.kind)], " ", lease.term, ".", lease.step, " [",
                lease.begin, ",", lease.end, ")");
}

std::string Text(const Hello&) { return "Hello"; }
std::string Text(const Welcome&) { return "Welcome"; }
std::string Text(const Probe&) { return "Probe"; }
std::string Text(const Rejoin&) { return "Rejoin"; }
std::string Text(const Stop& stop) { return "Stop " + stop.outcome.ToString(); }
std::string Text(const Goodbye& goodbye) { return "Goodbye " + goodbye.reason.ToString(); }
std::string Text(const Offer&) { return "Offer"; }
std::string Text(const StatusRequest&) { return "StatusRequest"; }
std::string Text(const StopRequest&) { return "StopRequest"; }
std::string Text(const ScaleRequest& body) { return StrCat("ScaleRequest ", body.servers); }
std::string Text(const Inquiry& body) { return StrCat("Inquiry chunk ", body.chunk); }
std::string Text(const InquiryReply& body) { return StrCat("InquiryReply chunk ", body.chunk); }
std::string Text(const StatusReply&) { return "StatusReply"; }

std::string Text(const WorkerReport& report) {
  if (!report.last_result) return "WorkerReport";
  return StrCat("WorkerReport ", report.last_result->abandoned ? "abandoned " : "finished ",
                Text(report.last_result->lease));
}

std::string Text(const WorkerOrder& order) {
  return StrCat("WorkerOrder #", order.sequence, " ",
                order.lease      ? Text(*order.lease)
                : order.admitted ? "idle"
                                 : "not admitted");
}

std::string Text(const ShardSetup& setup) {
  std::string text = StrCat("ShardSetup slot ", setup.slot, " at ", setup.start.position.step);
  for (const PeerId source : setup.sources) StrAppend(&text, " from ", source);
  for (const Endpoint& giver : setup.givers) StrAppend(&text, " giver ", giver.id);
  return StrCat(text, setup.from_former ? " from former" : "",
                setup.hands_over ? " hands over" : "");
}

std::string Text(const ShardReport& report) {
  std::string text = StrCat("ShardReport #", report.sequence, " placed ", report.placed_term,
                            " slot ", report.slot, " of ", report.shards);
  for (const CopyState& copy : report.copies) {
    StrAppend(&text, " v", copy.version, copy.summed ? "+sum" : "");
  }
  if (report.former) {
    StrAppend(&text, " former ", report.former->slot, " of ", report.former->shards);
  }
  return StrCat(text, report.sum ? " safe" : "", report.leaving ? " leaving" : "",
                report.shortage ? " short of memory" : "");
}

std::string Text(const ShardOrder& order) {
  std::string text = StrCat("ShardOrder #", order.sequence);
  if (order.last_commit) StrAppend(&text, " commit ", order.last_commit->position.step);
  if (order.hold) StrAppend(&text, " hold v", order.hold->version);
  return text;
}

std::string Chunk(std::string_view name, int chunk, int64_t version) {
  return StrCat(name, " chunk ", chunk, " v", version);
}

std::string Text(const Pull& pull) { return Chunk("Pull", pull.chunk, pull.min_version); }
std::string Text(const Weights& body) { return Chunk("Weights", body.chunk, body.version); }
std::string Text(const FetchState& body) { return Chunk("FetchState", body.chunk, body.version); }
std::string Text(const ChunkState& body) { return Chunk("ChunkState", body.chunk, body.version); }

std::string Text(const Push& push) {
  return Chunk("Push " + Text(push.lease), push.chunk, push.read_version);
}

std::string Text(const PullRows& pull) {
  return Chunk(StrCat("PullRows #", pull.serial), pull.chunk, pull.min_version);
}

std::string Text(const PulledRows& rows) {
  return Chunk(StrCat("PulledRows #", rows.serial), rows.chunk, rows.version);
}

std::string Text(const PushRows& push) {
  return Chunk("PushRows " + Text(push.lease), push.chunk, push.read_version);
}

std::string Text(const PushAck& ack) {
  return Chunk("PushAck " + Text(ack.lease), ack.chunk, ack.version);
}

}  // namespace

std::string Describe(const Message& message) {
  return StrCat(message.from, " > ", message.to, " term ", message.term, ": ",
                std::visit([](const auto& body) { return Text(body); }, message.body));
}

}  // namespace shoal::simulator
