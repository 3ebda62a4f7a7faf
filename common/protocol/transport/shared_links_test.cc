#include "common/protocol/transport/shared_links.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "absl/strings/match.h"

namespace shoal {
namespace {

using ::testing::Each;

constexpr PeerId kOwner = 5;
constexpr PeerId kReader = 6;

int MappedSegments() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (absl::StrContains(line, "memfd:shoal-")) ++count;
  }
  return count;
}

// The segment holds a stamp, and then 8 floats.
class SharedLinksTest : public testing::Test {
 protected:
  void SetUp() override {
    stamp() = 1;
    std::ranges::fill(values(), 3);
  }

  std::atomic<uint64_t>& stamp() {
    return *reinterpret_cast<std::atomic<uint64_t>*>(segment_->bytes().data());
  }
  absl::Span<float> values() { return {reinterpret_cast<float*>(&segment_->bytes()[8]), 8}; }
  Payload Lent() {
    return {
        segment_, absl::Span<const float>(values()), {segment_.get(), &stamp(), stamp().load()}};
  }

  // Carries a message as a network would. Returns nothing if the message is dropped.
  std::optional<Payload> Deliver(Body body, const std::function<void(Sharing&)>& under_way = {}) {
    Message message{kOwner, kReader, 1, 1, std::move(body)};
    Sharing sharing = owner_.Describe(message);
    if (sharing.reference) *PayloadOf(message.body) = {};
    if (under_way) under_way(sharing);
    if (!reader_.Resolve(sharing, now_, message)) return std::nullopt;
    Message answer{kReader, kOwner, 1, 1, Rejoin{}};
    EXPECT_TRUE(owner_.Resolve(reader_.Describe(answer), now_, answer));
    return *PayloadOf(message.body);
  }

  std::shared_ptr<SharedSegment> segment_ = SharedSegment::Create(4096);
  SharedLinks owner_;
  SharedLinks reader_;
  absl::Time now_ = absl::UnixEpoch();
};

TEST_F(SharedLinksTest, OnceMappedAPayloadIsReadInPlaceAndAChangeShows) {
  Deliver(Weights{0, 0, Lent()});
  EXPECT_EQ(reader_.shared_bytes(), 0);
  const Payload shared = *Deliver(Weights{0, 0, Lent()});
  EXPECT_EQ(reader_.shared_bytes(), 32);
  EXPECT_THAT(shared.As<float>(), Each(3));
  EXPECT_TRUE(shared.Intact());
  ++stamp();
  std::ranges::fill(values(), 4);
  EXPECT_THAT(shared.As<float>(), Each(4));
  EXPECT_FALSE(shared.Intact());
}

TEST_F(SharedLinksTest, StateIsCopiedAndIsDroppedIfItChangedUnderWay) {
  Deliver(ChunkState{0, 0, Lent()});
  const Payload kept = *Deliver(ChunkState{0, 0, Lent()});
  EXPECT_FALSE(Deliver(ChunkState{0, 0, Lent()}, [&](Sharing& /*sharing*/) { ++stamp(); }));
  std::ranges::fill(values(), 4);
  EXPECT_THAT(kept.As<float>(), Each(3));
}

TEST_F(SharedLinksTest, APeerOfAnotherMachineGoesOnGettingWholePayloads) {
  for (int i = 0; i < 3; ++i) {
    const auto elsewhere = [](Sharing& sharing) { ++sharing.segment->token; };
    EXPECT_EQ(Deliver(Weights{0, 0, Lent()}, elsewhere)->size(), 32);
  }
  EXPECT_EQ(owner_.shared_bytes(), 0);
}

TEST_F(SharedLinksTest, APeerThatComesBackWithoutTheMappingGetsWholePayloadsAgain) {
  Deliver(Weights{0, 0, Lent()});
  Message from_successor{kReader, kOwner, 1, 1, Rejoin{}};
  ASSERT_TRUE(owner_.Resolve({}, now_, from_successor));
  EXPECT_FALSE(owner_.Describe({kOwner, kReader, 1, 1, Weights{0, 0, Lent()}}).reference);
}

TEST_F(SharedLinksTest, AReferenceThatLeavesTheSegmentIsDropped) {
  Deliver(Weights{0, 0, Lent()});
  for (const Sharing::Reference& reference :
       {Sharing::Reference{4092, 8}, {8, ~uint64_t{0}}, {2, 4}, {8, 4, 4096, 1}, {8, 4, 4, 1}}) {
    EXPECT_FALSE(
        Deliver(Weights{0, 0, Lent()}, [&](Sharing& sharing) { sharing.reference = reference; }));
  }
}

TEST_F(SharedLinksTest, TheMemoryOfAnOwnerThatHasEndedIsLetGo) {
  Deliver(Weights{0, 0, Lent()});
  reader_.Sweep(now_ + absl::Hours(1));
  EXPECT_EQ(MappedSegments(), 2);
  segment_.reset();
  reader_.Sweep(now_);
  EXPECT_EQ(MappedSegments(), 0);
}

TEST_F(SharedLinksTest, NotEvenItsOwnerCanShrinkASegmentUnderAReader) {
  EXPECT_NE(ftruncate(segment_->name().descriptor, 0), 0);
  EXPECT_EQ(SharedSegment::Open(segment_->name())->bytes().size(), 4096);
}

}  // namespace
}  // namespace shoal
