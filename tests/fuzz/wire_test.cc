// Messages that once crashed a node, or overflowed in it.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <variant>

#include "common/protocol/wire/codec.h"
#include "common/scoring/logged_names.h"
#include "tests/fuzz/live_job.h"
#include "tests/fuzz/parsers.h"

namespace shoal::fuzz {
namespace {

constexpr Lease kLease = {1, LeaseKind::kTrain, 1, 0, 8, 32};
constexpr Lease kScored = {1, LeaseKind::kEvaluate, 1, 0, 8, 32};

template <typename Kind>
Message Catch(LiveJob& job) {
  return job.Intercept(Body(Kind{}).index()).value();
}

bool Decodes(const Body& body) { return Decode(Encode({2, 1, 7, 1, body}).header, {}).ok(); }

bool Decodes(const LeaseResult& result) { return Decodes(WorkerReport{1, result}); }

TEST(Wire, AMembersHelloOfAnotherVersionIsDropped) {
  for (const PeerId member : {LiveJob::kFirstServer, LiveJob::kFirstWorker}) {
    LiveJob job(0);
    job.Deliver(Catch<Pull>(job));
    job.Deliver({member, kCoordinator, 0, 0, Hello{Role::kWorker, "another"}});
    EXPECT_EQ(job.Finish(), absl::OkStatus()) << member;
  }
}

TEST(Wire, ASetupThatKeepsACopyAmongAnotherNumberOfServersIsDropped) {
  LiveJob job(0);
  job.Deliver(Catch<Pull>(job));
  job.Kill(LiveJob::kFirstServer + 1);
  Message message = Catch<ShardSetup>(job);
  auto& setup = std::get<ShardSetup>(message.body);
  ASSERT_EQ(setup.sources.at(0), message.to);
  setup.servers.push_back({});
  job.Deliver(message);
  EXPECT_EQ(job.Finish(), absl::OkStatus());
}

TEST(Wire, ASetupThatCountsOnFormerCopiesWhichAreNotThereIsDropped) {
  LiveJob job(0);
  job.Deliver(Catch<Pull>(job));
  job.Deliver({LiveJob::kFirstWorker, kCoordinator, 0, 0, ScaleRequest{3}});
  Message message = Catch<ShardSetup>(job);
  auto& setup = std::get<ShardSetup>(message.body);
  ASSERT_TRUE(setup.hands_over);
  setup.from_former = true;
  job.Deliver(message);
  EXPECT_EQ(job.Finish(), absl::OkStatus());
}

TEST(Wire, AJobWithTablesOutlivesEachMessageWhoseRowsAreCutShort) {
  for (const Body& kind : {Body(PullRows{}), Body(PulledRows{}), Body(PushRows{}), Body(Push{}),
                           Body(Weights{}), Body(ChunkState{})}) {
    LiveJob job(LiveJob::kFirstVariantWithTables + 1);
    const Message whole = job.Intercept(kind.index()).value();
    const Payload& rows = *PayloadOf(whole.body);
    Message cut = whole;
    *PayloadOf(cut.body) = {std::make_shared<Payload>(rows),
                            rows.As<char>().first(rows.size() - sizeof(int64_t))};
    job.Deliver(cut);
    job.Deliver(whole);
    EXPECT_EQ(job.Finish(), absl::OkStatus()) << kind.index();
  }
}

TEST(Wire, RandomLiesCrashNoNodeOfAJobWithTables) {
  static std::mt19937 random(1);  // Each round of --gtest_repeat tells other lies.
  const auto script = std::ranges::find(Parsers(), "script", &Parser::name);
  int finished = 0;
  for (int trial = 0; trial < 60; ++trial) {
    const int variants = LiveJob::kVariants - LiveJob::kFirstVariantWithTables;
    std::string input(1, static_cast<char>(LiveJob::kFirstVariantWithTables + trial % variants));
    for (int byte = 0; byte < 10 * trial; ++byte) input += static_cast<char>(random());
    if (script->parse(input).ok()) ++finished;
  }
  EXPECT_GT(finished, 0);
}

TEST(Wire, CountsThatWouldOverflowASumAreRefused) {
  EXPECT_TRUE(Decodes(LeaseResult{kLease, false, {1, 8'000'000}}));
  for (const int64_t count : {int64_t{-1}, INT64_MIN, INT64_MAX}) {
    EXPECT_FALSE(Decodes(LeaseResult{.lease = kLease, .tally = {1, count}}));
    EXPECT_FALSE(Decodes(LeaseResult{.lease = kScored, .scores = {.means = {{"f1", {1, count}}}}}));
    EXPECT_FALSE(Decodes(LeaseResult{.lease = kScored, .scores = {.classes = {{"a", {count}}}}}));
    EXPECT_FALSE(Decodes(Push{kLease, 0, count}));
    EXPECT_FALSE(Decodes(ShardReport{.sum = ShardSum{{}, count}}));
    for (int64_t Position::* field :
         {&Position::step, &Position::updates, &Position::samples, &Position::skipped_in_a_row,
          &Position::steps_at_loss_scale}) {
      ShardReport report;
      report.last_commit.position.*field = count;
      EXPECT_FALSE(Decodes(report));
    }
  }
}

TEST(Wire, MeansBeyondTheLimitsOfTheirRoundAreRefused) {
  const auto decodes = [](const Lease& lease, const Means& means) {
    return Decodes(LeaseResult{.lease = lease, .scores = {.means = means}});
  };
  for (const auto& [lease, most] :
       {std::pair(kLease, kMaxLoggedNames), {kScored, kMaxEvaluationNames}}) {
    Means means;
    while (std::ssize(means) < most) means.emplace(std::to_string(means.size()), Mean{1, 1});
    EXPECT_TRUE(decodes(lease, means));
    means["more"] = {};
    EXPECT_FALSE(decodes(lease, means));
    EXPECT_FALSE(decodes(lease, {{std::string(kMaxMeanNameBytes + 1, 'a'), {}}}));
    EXPECT_FALSE(
        decodes(lease, {{"a", {1, 1, std::vector<double>(Mean::kMaxRemainderParts + 1)}}}));
    EXPECT_EQ(decodes(lease, {{"loss", {1, 1}}}), lease == kScored);
  }
}

TEST(Wire, TheWeightsNeedAPlainFileNameOfTheirOwn) {
  Manifest manifest{.export_files = {{"taken.safetensors", ""}}};
  manifest.parameters.Add("weight", {1}, /*decays=*/true);
  for (const char* name : {"", "../a.safetensors", "/a.safetensors", ".safetensors", "config.json",
                           "a\n.safetensors", "taken.safetensors", "a.safetensors"}) {
    manifest.weights_file = name;
    EXPECT_EQ(Decodes(Offer{manifest}), manifest.weights_file == "a.safetensors") << name;
  }
}

TEST(Wire, ATimeThatWouldMakeASpeedOverflowIsRefused) {
  using Double = std::numeric_limits<double>;
  for (const double seconds : {0.0, 1e-9, 86400.0}) {
    EXPECT_TRUE(Decodes(LeaseResult{.lease = kLease, .compute_seconds = seconds})) << seconds;
  }
  for (const double seconds : {-1.0, Double::min(), Double::max(), Double::quiet_NaN()}) {
    EXPECT_FALSE(Decodes(LeaseResult{.lease = kLease, .compute_seconds = seconds})) << seconds;
  }
}

TEST(Wire, AModelWhoseTableOfChunksWouldBeHugeIsRefused) {
  for (const int bits : {34, 39}) {
    ParameterList parameters;
    parameters.Add("weight", {int64_t{1} << bits}, /*decays=*/true);
    EXPECT_EQ(Decodes(Offer{{parameters}}), bits == 34);
    EXPECT_EQ(Decodes(ShardSetup{parameters}), bits == 34);
  }
}

}  // namespace
}  // namespace shoal::fuzz
