#include "ps/coordinator/membership.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <tuple>

namespace shoal::ps {
namespace {

using ::testing::HasSubstr;

constexpr PeerId kServer = 2;
constexpr PeerId kWorker = 3;

// Stands for all that lies outside a coordinator. Every checkpoint fails at once.
class Surroundings : public Messenger, public Recorder, public Archive {
 public:
  void Send(PeerId /*to*/, Body /*body*/) override {}
  void SendOrder(PeerId /*member*/) override {}
  void EnterTerm(uint64_t /*term*/) override {}
  void Dismiss(PeerId /*server*/) override {}
  void Log(std::string /*line*/) override {}

  void OnMembers(const std::vector<ProcessEntry>& /*servers*/,
                 const std::vector<ProcessEntry>& /*workers*/) override {}
  void OnLeaseFailures(std::string_view cause) override { lease_failure = cause; }
  absl::Status OnResolved(const Config& /*config*/, const Manifest& /*manifest*/,
                          int64_t /*total_steps*/) override {
    return {};
  }
  absl::Status OnStart(const Position& /*position*/) override { return {}; }
  absl::Status OnRows(int64_t /*end*/, std::string_view /*predictions*/) override { return {}; }
  void OnEvaluation(int64_t /*step*/, const Tally& /*tally*/, const Scores& /*scores*/) override {}
  absl::Status OnFinished(const Position& /*position*/, Ending::Cause /*cause*/) override {
    return {};
  }

  absl::Status SaveTerms(const Terms& /*terms*/) override { return {}; }
  absl::StatusOr<std::optional<Commit>> OpenNewest() override { return std::nullopt; }
  absl::StatusOr<Payload> Read(int /*chunk*/) override { return Payload(); }
  SaveTicket BeginSave(const Config& /*config*/, const Manifest& /*manifest*/,
                       const Commit& /*commit*/, const SavePlan& /*plan*/) override {
    ++saves;
    return {};
  }
  void Save(int /*chunk*/, const Payload& /*state*/) override {}
  void EndSave(bool /*whole*/) override {}
  bool Backlogged() override { return false; }
  std::optional<absl::Status> SaveOutcome() override { return absl::UnavailableError("bad disk"); }

  std::string lease_failure;
  int saves = 0;
};

class MembershipTest : public testing::Test {
 protected:
  MembershipTest() {
    Config config;
    config.train.max_steps = 2;
    config.checkpoint.every_steps = 1;
    config.cluster.max_lease_failures = 1;
    offer_.manifest.train_samples = 4;
    offer_.manifest.parameters.Add("weight", {4}, /*decays=*/true);
    context_.job = Job::Resolve(config, offer_).value();
    membership_.Add(kServer, {.hello = {.role = Role::kServer}});
  }

  // Returns the message with which the job ends.
  std::string FailOnALease(const absl::Status& reason) {
    membership_.Add(kWorker, {});
    membership_.Admit(kWorker, *context_.roster.Find(kWorker), offer_);
    context_.leases.Open({1, LeaseKind::kTrain, 1, 0, 4, 4});
    context_.leases.Assign(context_.awake);
    membership_.OnGoodbye(kWorker, {reason});
    return std::string(context_.conclusion.value_or(absl::OkStatus()).message());
  }

  Surroundings outside_;
  Offer offer_;
  Context context_{Config(), {.first_server = kServer}, outside_, outside_, outside_};
  Lifecycle lifecycle_{context_};
  Membership membership_{context_, lifecycle_};
};

TEST_F(MembershipTest, AFatalLeaseIsNamedByItsSamplesWhateverTheFailureSays) {
  EXPECT_THAT(FailOnALease(absl::InternalError("no memory for a micro-batch")),
              HasSubstr("died on these samples of data.train in step 1"));
}

TEST_F(MembershipTest, AScriptsFatalLeaseIsAlsoNamedByItsPlacesInTheEpoch) {
  context_.job->manifest.traits.supplies_data = true;
  EXPECT_THAT(FailOnALease(absl::InternalError("bad sample")),
              HasSubstr("entries 0 to 3 of its order for epoch 0"));
}

TEST_F(MembershipTest, ALackOfMemoryIsKnownByItsCodeAndBlamesNoSamples) {
  EXPECT_THAT(FailOnALease(absl::ResourceExhaustedError("too big")), HasSubstr("died on step 1 ("));
  EXPECT_EQ(outside_.lease_failure, "a worker failed: too big");
}

class HolderTest : public MembershipTest {
 protected:
  static constexpr PeerId kHosted = 4;

  // Begins a term in which kWorker holds the shard, and computes a lease of `step`.
  void StartHolder(int64_t step) {
    membership_.Add(kWorker, {.last_heard = context_.awake});
    membership_.Add(kHosted, {{.role = Role::kServer, .hosted_by = kWorker}, context_.awake});
    membership_.Admit(kWorker, *context_.roster.Find(kWorker), offer_);
    context_.placement = {.slots = {kHosted}, .holders = {kHosted}};
    context_.leases.Open({context_.term, LeaseKind::kTrain, step, 0, 4, 4});
    context_.leases.Assign(context_.awake);
  }
};

TEST_F(HolderTest, DeathsOnOneStepAddUpAcrossTermsWhicheverHalfIsMissedFirst) {
  context_.job->config.cluster.max_lease_failures = 3;
  for (const auto& [step, first, second] : {std::tuple(2, kWorker, kHosted),
                                            {2, kHosted, kWorker},
                                            {1, kHosted, kWorker},
                                            {2, kHosted, kWorker}}) {
    EXPECT_FALSE(context_.conclusion);
    StartHolder(step);
    membership_.OnConnectionLost(first);
    membership_.OnConnectionLost(second);
    EXPECT_FALSE(context_.placement);
  }
  ASSERT_TRUE(context_.conclusion);
  EXPECT_THAT(context_.conclusion->message(),
              HasSubstr("3 workers died on these samples of data.train in step 2"));
}

TEST_F(HolderTest, AHolderThatFailsBetweenComputationsBlamesNoSamples) {
  StartHolder(1);
  context_.roster.Find(kWorker)->transferring = true;
  membership_.OnGoodbye(kHosted, {absl::InternalError("bad GPU")});
  membership_.OnGoodbye(kWorker, {absl::InternalError("bad GPU")});
  ASSERT_TRUE(context_.conclusion);
  EXPECT_THAT(context_.conclusion->message(), HasSubstr("bad GPU; 1 worker died on step 1 ("));
}

TEST_F(HolderTest, ASilentShardGoesWithItsWorkerAndIsNoProcessOfItsOwn) {
  StartHolder(1);
  EXPECT_EQ(context_.roster.Entries(Role::kServer).size(), 1U);
  const auto outlasts_silence = [&](bool worker_is_heard) {
    context_.awake += absl::Seconds(11);
    if (worker_is_heard) context_.roster.Find(kWorker)->last_heard = context_.awake;
    for (int heartbeat = 0; heartbeat < 2; ++heartbeat) membership_.RemoveSilent();
    return context_.roster.Find(kHosted) != nullptr;
  };
  EXPECT_TRUE(outlasts_silence(/*worker_is_heard=*/true));
  EXPECT_FALSE(outlasts_silence(/*worker_is_heard=*/false));
}

TEST_F(MembershipTest, ALeavingServerAndThenAStopEachRetryAFailedCheckpointOnce) {
  context_.job->config.cluster.replicas = 2;
  CheckpointSchedule checkpoints(context_);
  context_.placement = {.slots = {kServer}, .holders = {kServer}};
  context_.last_commit.position.step = 1;
  const auto wind_up = [&] {
    do {
      checkpoints.RetryIfWindingUp();
    } while (!checkpoints.SaveLastStep() && outside_.saves < 10);
    return outside_.saves;
  };
  checkpoints.StartIfDue();
  EXPECT_EQ(outside_.saves, 1);
  context_.roster.TakeReport(kServer, {.sequence = 1, .leaving = true});
  EXPECT_EQ(wind_up(), 2);
  context_.Conclude(absl::CancelledError("stopped"));
  EXPECT_EQ(wind_up(), 3);
  EXPECT_EQ(checkpoints.saved_step(), 0);
}

TEST_F(MembershipTest, TheOnlyCopyMayNotLeaveUntilItsCheckpointHasFailedForHalfTheTimeout) {
  CheckpointSchedule checkpoints(context_);
  context_.job->config.cluster.reconnect_timeout_s = 4;
  context_.placement = {.slots = {kServer}, .holders = {kServer}};
  context_.last_commit.position.step = 1;
  context_.roster.TakeReport(kServer, {.sequence = 1, .leaving = true});
  for (int second = 0; second < 3; ++second) {
    context_.awake = absl::Seconds(second);
    EXPECT_FALSE(checkpoints.SaveLastStep());
    EXPECT_EQ(outside_.saves, second + 1);
  }
  EXPECT_TRUE(checkpoints.SaveLastStep());
}

}  // namespace
}  // namespace shoal::ps
