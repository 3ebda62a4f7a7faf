#include "common/protocol/wire/codec.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>

namespace shoal {
namespace {

constexpr Lease kLease = {2, LeaseKind::kEvaluate, 3, 4, 5, 6};

std::vector<TableSpec> Tables() {
  return {{"users.weight", {"buyers.weight"}, std::nullopt, 4, 0.5, -7, 3, 100, true},
          {"items.weight", {}, int64_t{1} << 33, 2, 1, 0}};
}

// One message of each kind, with no field at its default.
std::vector<Body> Bodies() {
  ParameterList parameters;
  parameters.Add("a.weight", {2, 3}, true);
  parameters.Add("a.bias", {2}, false);
  parameters.Freeze(1);
  parameters.SetUpdateRule(0, UpdateRule::kAdd);
  parameters.ExportAs(1, ExportType::kI64, {"b.bias"});
  parameters.SetTables(Tables(), 64);
  const Commit commit{{5, 4, 1, 64, 2.5, 512, 3}, true, 0.5, 0.001, {0.5, 1}, {{1, 2, true}}, 0.1};
  const Scores scores{
      {{"f1", {0.5, 2, {1e-20}}}}, 3, {{"yes", {3, 2, 1}}}, "yes", {1}, {2}, "{}\n"};
  const ShardSum sum{{1.0, 2.0}, 3, std::vector<TensorNorms>{{1, 2, 3, 4}}, {{5, 0, 6}}};
  const auto values = std::make_shared<std::vector<float>>(3, 1.5F);
  const Payload payload(values, absl::MakeConstSpan(*values));
  const Manifest manifest{parameters,
                          int64_t{1} << 62,
                          8,
                          9,
                          10,
                          "rev",
                          {{"vocab.txt", std::string("a\0b", 3)}},
                          11,
                          {4, true, true, true, true, true, {{"config.json", "id2label"}}, true},
                          "0a",
                          "base",
                          "adapter.safetensors"};
  return {
      Hello{Role::kServer, "1.0", "host", 7, "host:1", true, "server-1", "host:2", true, 9},
      Welcome{"seed: 1",
              {{"seed", "job.yaml:1"}},
              Purpose::kPredict,
              {Security::kToken, "token", "::", "node1"}},
      Rejoin{},
      Stop{absl::InvalidArgumentError("no"), true, true},
      Goodbye{absl::InternalError("oops"), Departure::kLeftLoop},
      Offer{manifest, DeviceKind::kCuda, "gpu", {"one", "two"}, Precision::kBf16, "AVX2"},
      WorkerReport{
          4, LeaseResult{kLease, true, {1.5, 2}, 0.25, scores, {7, 512}, {0, 1}, {0.5, 1}, true},
          true},
      WorkerOrder{9, true, kLease, 3, 1024, {{5, "a:1"}, {6, "b:2"}}, true},
      ShardSetup{parameters, 1, {{5, "a:1"}, {6, "b:2"}}, commit, {6, 5}},
      ShardReport{8, 2, 1, {{4, true}}, commit, sum, true, {{1, 2, 3}}, MemoryShortage{4, 5}},
      ShardOrder{7, commit, Hold{5, 2}, commit},
      Pull{3, 4},
      Weights{3, 4, payload},
      Push{kLease, 3, 2, payload},
      Pull{3, 4, {WireFormat::kBf16, {{{0, 2}, {5, 9}}}}, 2},
      Weights{3, 4, payload, {WireFormat::kInt8}, 2},
      Push{kLease, 3, 2, {}, {.parts = std::vector<FlatRange>()}},
      PullRows{3, 9, 4, payload},
      PulledRows{3, 9, 4, payload},
      PushRows{kLease, 3, 2, payload},
      PushAck{kLease, 3, 2},
      FetchState{3, 4},
      ChunkState{3, 4, payload},
      StatusRequest{},
      StatusReply{"{}"},
      StopRequest{true},
      ScaleRequest{4},
      Inquiry{3, 9},
      InquiryReply{3, 9, true},
      Probe{5}};
}

TEST(Codec, EveryKindOfMessageSurvivesAtAnyAlignment) {
  std::set<size_t> kinds;
  for (const Body& body : Bodies()) {
    const Frames frames = Encode({11, 12, 13, 14, body});
    const std::string shifted = "x" + frames.header;
    const auto message = Decode(std::string_view(shifted).substr(1), frames.payload);
    ASSERT_TRUE(message.ok()) << message.status();
    EXPECT_EQ(std::tuple(message->from, message->job, message->term), std::tuple(11, 13, 14));
    EXPECT_EQ(message->body.index(), body.index());
    const Frames again = Encode(*message);
    EXPECT_EQ(again.header, frames.header);
    EXPECT_EQ(again.payload.bytes().data(), frames.payload.bytes().data()) << "it was copied";
    kinds.insert(body.index());
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Body>);
}

TEST(Codec, AManifestKeepsItsUpdateRulesAndTraits) {
  Offer offer = std::get<Offer>(Bodies()[5]);
  const auto message = Decode(Encode({1, 2, 3, 4, offer}).header, {});
  ASSERT_TRUE(message.ok()) << message.status();
  EXPECT_EQ(std::get<Offer>(message->body).manifest.parameters, offer.manifest.parameters);
  EXPECT_EQ(std::get<Offer>(message->body).manifest.traits, offer.manifest.traits);
  const Manifest& decoded = std::get<Offer>(message->body).manifest;
  EXPECT_EQ(std::tuple(decoded.base_checksum, decoded.base_name, decoded.weights_file),
            std::tuple("0a", "base", "adapter.safetensors"));
  offer.manifest.traits.fixed_micro_batch_size = -1;
  EXPECT_FALSE(Decode(Encode({1, 2, 3, 4, offer}).header, {}).ok());
}

TEST(Codec, AShardsReportKeepsWhatItSaysOfTables) {
  ShardReport sent = std::get<ShardReport>(Bodies()[9]);
  const auto message = Decode(Encode({1, 2, 3, 4, sent}).header, {});
  ASSERT_TRUE(message.ok()) << message.status();
  const auto& report = std::get<ShardReport>(message->body);
  EXPECT_EQ(report.tables, sent.tables);
  EXPECT_EQ(report.last_commit.table_lr, 0.1);
  EXPECT_EQ(report.sum.value_or(ShardSum()).row_norms, (ExactSum{{5, 0, 6}}));
  const MemoryShortage shortage = report.shortage.value_or(MemoryShortage());
  EXPECT_EQ(std::pair(shortage.table_bytes, shortage.free_bytes), std::pair(4L, 5L));
  for (const int64_t bytes : {int64_t{-1}, INT64_MAX}) {
    sent.tables[0].bytes = bytes;
    EXPECT_FALSE(Decode(Encode({1, 2, 3, 4, sent}).header, {}).ok());
  }
}

template <typename Kind>
Kind Carried(Kind body) {
  return std::get<Kind>(Decode(Encode({1, 2, 3, 4, std::move(body)}).header, {}).value().body);
}

TEST(Codec, AConfusionMatrixStaysWithinItsClasses) {
  const auto report = [](const ConfusionMatrix& matrix) {
    return WorkerReport{4, LeaseResult{.lease = kLease, .scores = {.confusion = matrix}}};
  };
  const ConfusionMatrix good = {{"no", "yes"}, {{{0, 1}, 3}, {{1, 1}, 5}}};
  EXPECT_EQ(Carried(report(good)).last_result.value_or(LeaseResult()).scores.confusion, good);
  std::vector<ConfusionMatrix> bad(5, good);
  bad[0].counts[{2, 0}] = 1;
  bad[1].counts[{0, -1}] = 1;
  bad[2].counts[{0, 0}] = -1;
  bad[3].counts[{0, 0}] = INT64_MAX;
  bad[4].classes.resize(ConfusionMatrix::kMaxClasses + 1);
  for (const ConfusionMatrix& matrix : bad) {
    EXPECT_FALSE(Decode(Encode({1, 2, 3, 4, report(matrix)}).header, {}).ok());
  }
}

TEST(Codec, MessagesKeepWhatTheySayOfAResize) {
  EXPECT_TRUE(Carried(Hello{.adds_shard = true}).adds_shard);
  EXPECT_TRUE(Carried(Stop{.released = true}).released);
  EXPECT_TRUE(Carried(ShardOrder{.live = true}).live);
  ShardSetup setup = std::get<ShardSetup>(Bodies()[8]);
  setup.from_former = setup.hands_over = true;
  setup.givers = {{7, "c:3"}};
  setup = Carried(setup);
  EXPECT_TRUE(setup.from_former && setup.hands_over && setup.givers.at(0).address == "c:3");
  const ShardReport report =
      Carried(ShardReport{.shards = 4, .former = Holding{5, 1, 2, {{9, true}}}, .free_bytes = 0});
  const Holding former = report.former.value_or(Holding());
  EXPECT_EQ(std::tuple(report.shards, report.free_bytes), std::tuple(4, std::optional(0L)));
  EXPECT_EQ(std::tuple(former.placed_term, former.slot, former.shards, former.copies.at(0).version),
            std::tuple(5, 1, 2, 9));
  EXPECT_EQ(Carried(ShardReport()).free_bytes, std::nullopt);
  for (const int servers : {-1, 0, 1, 512, 513}) {
    EXPECT_EQ(Decode(Encode({1, 2, 3, 4, ScaleRequest{servers}}).header, {}).ok(),
              servers == 1 || servers == 512);
  }
}

TEST(Codec, TablesMustBePossibleAndHaveNamesOfTheirOwn) {
  const auto decodes = [](const std::string& tensor, std::vector<TableSpec> tables, int buckets) {
    ShardSetup setup;
    if (!tensor.empty()) setup.parameters.Add(tensor, {1}, true);
    setup.parameters.SetTables(std::move(tables), buckets);
    return Decode(Encode({1, 2, 3, 4, setup}).header, {}).ok();
  };
  EXPECT_TRUE(decodes("", Tables(), 1));
  EXPECT_FALSE(decodes("", {}, 0));
  EXPECT_FALSE(decodes("", Tables(), 0));
  EXPECT_FALSE(decodes("a", {}, 1));
  EXPECT_FALSE(decodes("", {{.name = "a", .width = 0}}, 1));
  EXPECT_FALSE(decodes("", {{.name = "a", .rows = 2, .width = 1, .padding_id = 2}}, 1));
  EXPECT_FALSE(decodes("", {Tables()[1], Tables()[1]}, 1));
  for (const char* taken : {"users.weight", "users.ids", "buyers.ids", "items.weight"}) {
    EXPECT_FALSE(decodes(taken, Tables(), 1)) << taken;
  }
  EXPECT_TRUE(decodes("items.ids", Tables(), 1)) << "a table with a number of rows has no ids";
  EXPECT_FALSE(decodes("ids", {{.name = "weight", .width = 1}}, 1));
}

TEST(Codec, TensorNumbersMustRise) {
  const auto decodes = [](const Body& body) {
    return Decode(Encode({1, 2, 3, 4, body}).header, {}).ok();
  };
  for (const std::vector<int>& tensors : {std::vector{-1}, {1, 1}, {2, 1}, {1, 2}}) {
    Commit commit{{5, 4}};
    for (const int tensor : tensors) commit.idle.push_back({tensor, 1});
    const bool rises = tensors == std::vector{1, 2};
    EXPECT_EQ(decodes(ShardOrder{7, commit}), rises);
    EXPECT_EQ(decodes(WorkerReport{4, LeaseResult{.lease = kLease, .unused_tensors = tensors}}),
              rises);
  }
  EXPECT_FALSE(decodes(ShardOrder{7, Commit{.position = {5, 4}, .idle = {{0, 5}}}}));
}

TEST(Codec, KeepsWhatIsSaidOfAPartOfACheckpoint) {
  const auto again = []<typename Sent>(const Sent& sent) {
    return std::get<Sent>(Decode(Encode({1, 2, 3, 4, sent}).header, {}).value().body);
  };
  const ShardOrder order = again(ShardOrder{.hold = Hold{5, 2, 3}, .save_token = 9});
  EXPECT_EQ(std::tuple(order.hold.value_or(Hold()).base_step, order.save_token), std::tuple(3, 9));
  EXPECT_EQ(again(FetchState{1, 5, 3}).base_step, 3);
  EXPECT_EQ(again(ChunkState{1, 5, {}, 3}).base_step, 3);

  const PartReport sent{9, 4, absl::OkStatus(), {{{8, 16, UINT64_MAX}}, {7}}};
  const ShardReport report =
      again(ShardReport{.part = sent, .changes_known_since = 3, .loaded_chunks = 6});
  const PartReport part = report.part.value_or(PartReport());
  EXPECT_EQ(std::tuple(part.token, part.first_chunk, part.outcome), std::tuple(9, 4, sent.outcome));
  const SavedPiece& piece = part.receipt.pieces.at(0);
  EXPECT_EQ(std::tuple(piece.offset, piece.bytes, piece.checksum), std::tuple(8, 16, UINT64_MAX));
  EXPECT_EQ(part.receipt.file_checksums, sent.receipt.file_checksums);
  EXPECT_EQ(std::tuple(report.changes_known_since, report.loaded_chunks), std::tuple(3, 6));
  EXPECT_FALSE(again(ShardReport{.part = PartReport{9}}).part.value_or(sent).outcome);
}

TEST(Codec, AShardWithNoTensorsStillAnswersAProposal) {
  const ShardReport report{.sum = ShardSum{{}, 0, std::vector<TensorNorms>()}};
  const auto message = Decode(Encode({1, 2, 3, 4, report}).header, {});
  ASSERT_TRUE(message.ok()) << message.status();
  EXPECT_TRUE(std::get<ShardReport>(message->body).sum.value_or(ShardSum()).tensor_norms);
}

TEST(Codec, RefusesWhatCannotBeTrue) {
  auto decodes = [](const Body& body) {
    return Decode(Encode({1, 2, 3, 4, body}).header, {}).ok();
  };
  EXPECT_FALSE(decodes(PushAck{{1, LeaseKind::kTrain, 1, 5, 5, 6}, 0}));
  EXPECT_FALSE(decodes(PushAck{{1, LeaseKind::kTrain, 1, 5, 7, 6}, 0}));
  Offer offer = std::get<Offer>(Bodies()[5]);
  offer.manifest.export_files["../outside"] = "";
  EXPECT_FALSE(decodes(offer));
  EXPECT_FALSE(Decode("", {}).ok());
  EXPECT_FALSE(Decode(std::string(64, '\0'), {}).ok());
}

TEST(Codec, DamagedHeadersAreRefusedOrDecodeToSomethingValid) {
  std::mt19937 random(1);
  int refused = 0;
  for (const Body& body : Bodies()) {
    for (int trial = 0; trial < 200; ++trial) {
      std::string header = Encode({1, 2, 3, 4, body}).header;
      for (int i = 0; i <= trial % 3; ++i) {
        header[random() % header.size()] = static_cast<char>(random());
      }
      const auto message = Decode(header, {});
      if (message.ok()) {
        EXPECT_TRUE(Decode(Encode(*message).header, {}).ok());
      } else {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace shoal
