// What a peer can send: the decoder alone, and then what it lets through in a live job.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <tuple>
#include <variant>

#include "absl/log/check.h"
#include "common/base/status_macros.h"
#include "common/protocol/packing.h"
#include "common/protocol/transport/shared_links.h"
#include "common/protocol/weight_changes.h"
#include "common/protocol/wire/codec.h"
#include "tests/fuzz/edit.h"
#include "tests/fuzz/live_job.h"
#include "tests/fuzz/parsers.h"

namespace shoal::fuzz {
namespace {

constexpr size_t kKinds = std::variant_size_v<Body>;
// A script that begins with one of these bytes, or a later one, resizes its job after the first
// step.
constexpr int kFirstGrowingByte = 11 * LiveJob::kVariants;
constexpr int kFirstShrinkingByte = 15 * LiveJob::kVariants;
static_assert(kFirstShrinkingByte + LiveJob::kVariants <= 192);

Payload PayloadFrom(std::string_view bytes) {
  const auto copy = std::make_shared<std::vector<char>>(bytes.begin(), bytes.end());
  return {copy, absl::MakeConstSpan(*copy)};
}

void CheckPacking(const Packing& packing) {
  constexpr int64_t kSize = 64;
  if (!Suits(packing, kSize)) return;
  const Payload packed = Pack(packing, PayloadFrom(std::string(kSize * sizeof(float), '\0')));
  CHECK_EQ(packed.size(), PackedBytes(packing, kSize));
  std::vector<float> chunk(kSize);
  Unpack(packing, packed, absl::MakeSpan(chunk));
}

// Whatever segment the header names, it gets one of this process.
void CheckReference(Sharing sharing, Message message) {
  static const auto* const segment = new std::shared_ptr(SharedSegment::Create(4096));
  static auto* const links = new SharedLinks();
  if (!sharing.segment || !*segment) return;
  sharing.segment = (*segment)->name();
  message.from = LiveJob::kFirstWorker;
  if (!links->Resolve(sharing, absl::UnixEpoch(), message) || !sharing.reference) return;
  const Payload& payload = *PayloadOf(message.body);
  CHECK_LE(sharing.reference->offset + payload.size(), (*segment)->bytes().size());
  CHECK(payload.bytes().find_first_not_of('\0') == std::string_view::npos);
  CHECK_EQ(payload.Intact(), sharing.reference->stamp_value == 0);
}

absl::Status Header(std::string_view input) {
  Sharing sharing;
  ASSIGN_OR_RETURN(const Message message, Decode(input, {}, &sharing));
  const std::string header = Encode(message, sharing).header;
  Sharing sharing_again;
  const absl::StatusOr<Message> again = Decode(header, {}, &sharing_again);
  CHECK_OK(again);
  CHECK(Encode(*again, sharing_again).header == header);
  if (const auto* pull = std::get_if<Pull>(&message.body)) CheckPacking(pull->packing);
  CheckReference(sharing, message);
  return absl::OkStatus();
}

std::vector<float> FloatsFrom(std::string_view bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  return values;
}

// An input is the weights that a worker holds, the true ones, and any bytes, which are read both as
// a change and as a gradient's blocks.
absl::Status Int8(std::string_view input) {
  std::vector<float> held = FloatsFrom(TakePart(input));
  std::vector<float> weights = FloatsFrom(TakePart(input));
  weights.resize(held.size());
  std::string bytes(input);
  std::vector<float> rounded = held;
  bytes.resize(ChangeBytes(held.size()));
  std::ignore = ApplyChange(PayloadFrom(bytes), absl::MakeSpan(rounded));
  bytes.resize(Int8Bytes(held.size()));
  AddInt8({WireFormat::kInt8}, PayloadFrom(bytes), absl::MakeSpan(rounded));

  const Payload blocks = Pack({WireFormat::kInt8}, {nullptr, absl::MakeConstSpan(weights)});
  Unpack({WireFormat::kInt8}, blocks, absl::MakeSpan(rounded));
  for (size_t i = 0; i < held.size(); ++i) {
    CHECK(std::isfinite(weights[i]) || std::isnan(rounded[i]));
  }

  const std::vector<float> reach(ChangeBlocks(held.size()));
  const std::optional<WeightChange> change =
      MakeChange(weights, held.data(), reach, rounded.data());
  if (!change) return absl::InvalidArgumentError("the weights have no change");
  CHECK(ApplyChange(change->payload, absl::MakeSpan(held)) && held == rounded);
  return absl::OkStatus();
}

// What is done with a message that was caught, and with its edited copy.
enum Action { kPass, kReplace, kPrecede, kFollow, kKeep, kToPeer, kKill, kInterrupt };
// Actions that cut a job short are rare.
constexpr std::array<Action, 32> kActions = [] {
  std::array<Action, 32> actions = {kPass, kKill, kInterrupt, kToPeer, kToPeer};
  for (int i = 5; i < 32; ++i) actions[i] = static_cast<Action>(kReplace + i % 4);
  return actions;
}();

std::optional<Message> Edited(const Message& message, int edits, std::string_view& input) {
  Frames frames = Encode(message);
  std::string payload(frames.payload.bytes());
  for (int i = 0; i < edits; ++i) {
    const uint8_t place = TakeByte(input);
    Edit(place, TakeByte(input), frames.header, payload);
  }
  absl::StatusOr<Message> edited = Decode(frames.header, PayloadFrom(payload));
  if (!edited.ok()) return std::nullopt;
  edited->to = message.to;
  return *std::move(edited);
}

// A made-up message would seldom get past the job's id, term and lease. So an input is a script
// that catches the job's own messages and changes them. After the job's variant, each entry has a
// byte for the kind of message to catch, or else any; for how many of those to let pass first; for
// its action, and whether it has a second edit; and for a peer. Then come two for each edit.
absl::Status Script(std::string_view input) {
  const uint8_t variant_byte = TakeByte(input);
  const bool finishes_early = variant_byte >= 192;
  LiveJob job(variant_byte % LiveJob::kVariants);
  if (!finishes_early && variant_byte >= kFirstGrowingByte) {
    if (const std::optional<Message> pull = job.Intercept(Body(Pull{}).index())) job.Deliver(*pull);
    const int servers = variant_byte >= kFirstShrinkingByte ? 1 : 3;
    job.Deliver({LiveJob::kFirstWorker, kCoordinator, 0, 0, ScaleRequest{servers}});
  }
  std::vector<Message> kept;
  while (!input.empty()) {
    std::optional<size_t> kind = TakeByte(input);
    if (*kind >= kKinds) kind.reset();
    std::optional<Message> caught = job.Intercept(kind);
    for (int passed = TakeByte(input) % (kind ? 32 : 4); passed > 0 && caught; --passed) {
      job.Deliver(*caught);
      caught = job.Intercept(kind);
    }
    if (!caught) break;
    const uint8_t action_byte = TakeByte(input);
    const Action action = kActions[action_byte % kActions.size()];
    const uint8_t peer_byte = TakeByte(input);
    const PeerId peer = 1 + peer_byte % LiveJob::kLastPeer;
    std::optional<Message> edited = Edited(*caught, action_byte < 192 ? 1 : 2, input);
    if (action == kKill) job.Kill(peer);
    if (action == kInterrupt) job.Interrupt(peer);
    if (action != kReplace && action != kPrecede) job.Deliver(*caught);
    if (edited) {
      if (action == kToPeer) edited->to = peer;
      if (action == kKeep) kept.push_back(*edited);
      if (action == kReplace || action == kPrecede || action == kFollow || action == kToPeer) {
        job.Deliver(*edited);
      }
    }
    if (action == kPrecede || (action == kReplace && !edited)) job.Deliver(*caught);
    // Now and then a message from long ago arrives too.
    if (peer_byte >= 192 && !kept.empty()) job.Deliver(kept[peer_byte % kept.size()]);
  }
  job.Deliver({LiveJob::kFirstWorker, kCoordinator, 0, 0, StatusRequest{}});
  if (finishes_early) job.Deliver({LiveJob::kFirstWorker, kCoordinator, 0, 0, StopRequest{true}});
  return job.Finish();
}

// One message of each kind and size that the jobs send, and those that they do not.
std::vector<std::string> HeaderSeeds() {
  std::vector<std::string> seeds;
  std::set<std::pair<size_t, size_t>> seen;
  auto add = [&](const Message& message, const Sharing& sharing = {}) {
    std::string header = Encode(message, sharing).header;
    if (seen.emplace(message.body.index(), header.size()).second) seeds.push_back(header);
  };
  add({1, 0, 7, 1, Weights{}}, {1, SegmentName{1, 3, 5}, Sharing::Reference{64, 256, 8, 1}});
  add({1, 0, 7, 1, ChunkState{}}, {1, SegmentName{1, 3, 5}, Sharing::Reference{64, 256}});
  for (const Body& body :
       {Body(Rejoin{}), Body(StatusRequest{}), Body(StatusReply{"{}"}), Body(StopRequest{true}),
        Body(ScaleRequest{3}), Body(Inquiry{1, 5}), Body(InquiryReply{1, 5})}) {
    add({1, 0, 7, 1, body});
  }
  add({1, 0, 7, 1, ShardReport{.tables = {{1, 2, 3}}, .shortage = MemoryShortage{4, 5}}});
  add({1, 0, 7, 1, ShardReport{.part = PartReport{9, 4, absl::OkStatus(), {{{8, 16, 5}}, {7}}}}});
  add({1, 0, 7, 1, ShardOrder{.sequence = 99, .hold = Hold{2, 0, 1}, .save_token = 9}});
  add({1, 0, 7, 1, ShardReport{.shards = 3, .former = Holding{1, 0, 2, {{4}}}, .free_bytes = 5}});
  for (const int variant : {0, LiveJob::kFirstVariantWithTables}) {
    LiveJob job(variant);
    while (const std::optional<Message> message = job.Intercept(std::nullopt)) {
      add(*message);
      job.Deliver(*message);
    }
  }
  return seeds;
}

// The scripts do nothing but lose a server or a worker, or resize. Their other bytes are random, so
// that a mutation which shifts them makes a whole script of edits.
std::vector<std::string> ScriptSeeds() {
  std::mt19937 random(1);
  auto any = [&random] { return static_cast<char>(kKinds + random() % (256 - kKinds)); };
  std::vector<std::string> seeds;
  for (char variant = 0; variant < LiveJob::kVariants; ++variant) {
    for (const auto& [first_byte, killed] :
         {std::pair(0, 0), {0, 3}, {0, 6}, {kFirstGrowingByte, 0}, {kFirstShrinkingByte, 0}}) {
      std::string& seed = seeds.emplace_back(1, static_cast<char>(first_byte + variant));
      for (int entry = 0; entry < 100; ++entry) {
        const bool kills = killed != 0 && entry == 25;
        seed += {any(),
                 any(),
                 static_cast<char>(kActions.size() + (kills ? 1 : 0)),
                 kills ? static_cast<char>(killed - 1) : any(),
                 any(),
                 any()};
      }
    }
  }
  return seeds;
}

}  // namespace

const std::vector<Parser>& Parsers() {
  static const auto* const parsers = new std::vector<Parser>{
      {"header", Header, HeaderSeeds()},
      {"script", Script, ScriptSeeds()},
      {"int8", Int8, {Parts({std::string(1100, '<'), std::string(1100, '>'), "sum 0123"})}},
  };
  return *parsers;
}

}  // namespace shoal::fuzz
