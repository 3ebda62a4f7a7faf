#include "worker/client/puller.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "common/base/shared_segment.h"
#include "common/protocol/weight_changes.h"

namespace shoal::worker {
namespace {

using ::testing::Each;

constexpr int64_t kChunkSize = 1024;  // One page.

ParameterList PageSizedChunks() {
  ParameterList parameters;
  parameters.Add("weight", {24 * kChunkSize}, /*decays=*/true);
  return parameters;
}

absl::Span<float> FloatsOf(SharedSegment& segment) {
  return {reinterpret_cast<float*>(segment.bytes().data()), segment.bytes().size() / sizeof(float)};
}

class PullerTest : public testing::Test {
 protected:
  // Answers every pull of `version` from one page, which is filled with that number.
  void AnswerAll(Puller& puller, int64_t version, bool shared) {
    ++stamp_;
    const absl::Span<const float> values = FloatsOf(*server_);
    std::ranges::fill(FloatsOf(*server_), static_cast<float>(version));
    const Payload payload(server_, values, {nullptr, shared ? &stamp_ : nullptr, stamp_.load()});
    puller.Begin({version, version}, Transfer(1, kPeerCreditBytes), {});
    for (const Pull& pull : puller.TakeDue({})) puller.Take({pull.chunk, version, payload}, {});
    ASSERT_TRUE(puller.done());
  }
  void PullAll(Puller& puller, int64_t version, bool shared) {
    AnswerAll(puller, version, shared);
    EXPECT_THAT(weights_, Each(version));
  }

  ChunkLayout layout_{PageSizedChunks()};
  std::shared_ptr<SharedSegment> server_ = SharedSegment::Create(kChunkSize * sizeof(float));
  std::atomic<uint64_t> stamp_ = 1;
  std::shared_ptr<SharedSegment> own_ = SharedSegment::Create(24 * kChunkSize * sizeof(float));
  absl::Span<float> weights_ = FloatsOf(*own_);
};

TEST_F(PullerTest, WeightsInPlaceFollowTheServerAndSayWhenTheyHave) {
  Puller puller(layout_, layout_.trained(), weights_, WeightsAccess::kInPlace);
  PullAll(puller, 1, /*shared=*/true);
  EXPECT_TRUE(puller.Intact());
  ++stamp_;
  std::ranges::fill(FloatsOf(*server_), 9);
  EXPECT_THAT(weights_, Each(9));
  EXPECT_FALSE(puller.Intact());
  PullAll(puller, 2, /*shared=*/true);
  EXPECT_TRUE(puller.Intact());
}

TEST_F(PullerTest, TheMemoryIsWritableAgainForACopyAndOnceThePullerHasEnded) {
  {
    Puller puller(layout_, layout_.trained(), weights_, WeightsAccess::kInPlace);
    PullAll(puller, 1, /*shared=*/true);
    PullAll(puller, 2, /*shared=*/false);
    PullAll(puller, 3, /*shared=*/true);
  }
  std::ranges::fill(weights_, 7);
  EXPECT_THAT(FloatsOf(*server_), Each(3));
}

TEST_F(PullerTest, BorrowedChunksStayWithTheServerAndSayWhenTheyHaveChanged) {
  Puller puller(layout_, layout_.trained(), weights_, WeightsAccess::kBorrow);
  AnswerAll(puller, 1, /*shared=*/true);
  EXPECT_THAT(weights_, Each(0));
  const std::vector<BorrowedChunk> chunks = puller.Borrowed({2 * kChunkSize - 1, 3 * kChunkSize});
  ASSERT_EQ(chunks.size(), 2);
  EXPECT_EQ(chunks[0].offset, kChunkSize);
  EXPECT_EQ(chunks[1].values.As<float>().data(), FloatsOf(*server_).data());
  EXPECT_TRUE(puller.Intact());
  ++stamp_;
  EXPECT_FALSE(puller.Intact());
  PullAll(puller, 2, /*shared=*/false);
  EXPECT_TRUE(puller.Borrowed({0, std::ssize(weights_)}).empty());
}

TEST_F(PullerTest, AShardWhoseChunksAreAllUnusedIsProbedAndTheyAreForgotten) {
  Puller puller(layout_, layout_.trained(), weights_);
  PullAll(puller, 1, /*shared=*/false);
  const FlatRange unused = {kChunkSize, 24 * kChunkSize};
  puller.Begin({.oldest_version = 1, .newest_version = 1, .unused = {&unused, 1}, .shards = 2},
               Transfer(2, kPeerCreditBytes), {});
  const std::vector<Pull> probes = puller.TakeDue({});
  ASSERT_EQ(probes.size(), 1);
  EXPECT_EQ(probes[0].chunk, 1);
  EXPECT_TRUE(puller.probing());
  puller.Take({1, 1, Payload(), probes[0].packing}, {});
  EXPECT_FALSE(puller.probing());
  EXPECT_TRUE(puller.done());

  puller.Begin({1, 1}, Transfer(1, kPeerCreditBytes), {});
  EXPECT_EQ(puller.TakeDue({}).size(), 23);
}

TEST_F(PullerTest, ACopyOutlastsAnUpdate) {
  Puller puller(layout_, layout_.trained(), weights_);
  PullAll(puller, 1, /*shared=*/true);
  ++stamp_;
  std::ranges::fill(FloatsOf(*server_), 9);
  EXPECT_THAT(weights_, Each(1));
  EXPECT_TRUE(puller.Intact());
}

class Int8PullerTest : public PullerTest {
 protected:
  std::vector<Pull> Begin(int64_t version, absl::Span<const FlatRange> unused = {},
                          bool keeps_unused = false) {
    puller_.Begin({version, version, WireFormat::kInt8, unused, 0, keeps_unused},
                  Transfer(1, kPeerCreditBytes), {});
    return puller_.TakeDue({});
  }

  // Returns the change to a version whose weights are all that number.
  static Weights ChangeTo(int64_t version, int64_t base_version) {
    const std::vector<float> before(kChunkSize, static_cast<float>(base_version));
    const std::vector<float> after(kChunkSize, static_cast<float>(version));
    std::vector<float> rounded(kChunkSize);
    const std::vector<float> reach(ChangeBlocks(kChunkSize));
    return {0,
            version,
            MakeChange(after, before.data(), reach, rounded.data()).value().payload,
            {WireFormat::kInt8},
            base_version};
  }

  absl::Span<float> chunk_ = weights_.first(kChunkSize);
  Puller puller_{layout_, {0, 1}, weights_, WeightsAccess::kInPlace};
};

TEST_F(Int8PullerTest, TheBaseIsTheLastWholeCopyAndOutlastsAnAbandonedPull) {
  AnswerAll(puller_, 1, /*shared=*/true);
  EXPECT_EQ(Begin(2)[0].base_version, -1);
  AnswerAll(puller_, 2, /*shared=*/false);
  EXPECT_EQ(Begin(3)[0].base_version, 2);
  puller_.Cancel();
  puller_.Take(ChangeTo(3, 2), {});
  EXPECT_EQ(Begin(4)[0].base_version, 2);
  EXPECT_EQ(puller_.Take(ChangeTo(3, 2), {}), 0);
  EXPECT_EQ(puller_.Take(ChangeTo(4, 3), {}), 0);
  EXPECT_THAT(chunk_, Each(2));
  EXPECT_EQ(puller_.Take(ChangeTo(4, 2), {}), ChangeBytes(kChunkSize));
  EXPECT_EQ(puller_.Take(ChangeTo(4, 2), {}), 0);
  EXPECT_THAT(chunk_, Each(4));
  EXPECT_TRUE(Begin(5, {{0, kChunkSize}}).empty());
  EXPECT_EQ(Begin(6)[0].base_version, -1);
}

TEST_F(Int8PullerTest, AChunkThatWasWrittenToIsPulledAgainAsFloats) {
  AnswerAll(puller_, 1, /*shared=*/false);
  Begin(2);
  chunk_[7] = 100;
  EXPECT_EQ(puller_.Take(ChangeTo(2, 1), {}), 0);
  EXPECT_EQ(puller_.ready_until(), 0);
  const std::vector<Pull> again = puller_.TakeDue({});
  ASSERT_EQ(again.size(), 1);
  EXPECT_EQ(again[0].base_version, -1);
}

TEST_F(Int8PullerTest, AChunkIsPulledWholeIfItsPartsWouldTakeMoreBytes) {
  auto pulls_whole = [&](int64_t used, bool keeps_unused = false) {
    return !Begin(9, {{used, kChunkSize}}, keeps_unused)[0].packing.parts;
  };
  EXPECT_FALSE(pulls_whole(kChunkSize / 4));
  EXPECT_TRUE(pulls_whole(kChunkSize / 2));
  EXPECT_FALSE(pulls_whole(kChunkSize / 2, /*keeps_unused=*/true));
  AnswerAll(puller_, 1, /*shared=*/false);
  EXPECT_TRUE(pulls_whole(kChunkSize / 4));
  EXPECT_FALSE(pulls_whole(kChunkSize / 8));
}

}  // namespace
}  // namespace shoal::worker
