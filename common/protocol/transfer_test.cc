#include "common/protocol/transfer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace shoal {
namespace {

using ::absl::Seconds;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

constexpr int64_t kChunkBytes = 64 * sizeof(float);

TEST(Transfer, KeepsWithinItsCreditAndInquiresOnlyOfASilentShard) {
  Transfer transfer({0, 7, 64}, 2, 2 * kChunkBytes, Seconds(0));
  EXPECT_THAT(transfer.TakeDue(Seconds(0)), ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(transfer.TakeDue(Seconds(0.5)), IsEmpty());

  EXPECT_TRUE(transfer.Answer(2, Seconds(0.5)));
  EXPECT_FALSE(transfer.Answer(2, Seconds(0.5)));
  EXPECT_FALSE(transfer.Answer(6, Seconds(0.5)));
  EXPECT_FALSE(transfer.Answer(-1, Seconds(0.5)));
  EXPECT_THAT(transfer.TakeDue(Seconds(0.5)), ElementsAre(4));
  EXPECT_THAT(transfer.TakeDue(Seconds(1)), IsEmpty());
  EXPECT_THAT(transfer.TakeInquiries(Seconds(1)),
              ElementsAre(Field(&Inquiry::chunk, 1), Field(&Inquiry::chunk, 3)));
  EXPECT_EQ(transfer.SilentShard(Seconds(10.2), Seconds(10)), 1);

  for (const int chunk : {0, 1, 3, 4}) EXPECT_TRUE(transfer.Answer(chunk, Seconds(11)));
  EXPECT_THAT(transfer.TakeDue(Seconds(11)), ElementsAre(6, 5));
  EXPECT_TRUE(transfer.Answer(5, Seconds(11)));
  EXPECT_FALSE(transfer.done());
  EXPECT_TRUE(transfer.Answer(6, Seconds(11)));
  EXPECT_TRUE(transfer.done());
}

InquiryReply ReplyTo(const Inquiry& inquiry, bool pull_waits = false) {
  return {inquiry.chunk, inquiry.serial, pull_waits};
}

TEST(Transfer, RepeatsARequestOnlyWhenALaterInquiryHasOvertakenItsAnswer) {
  Transfer transfer({0, 1, 64}, 1, kChunkBytes, Seconds(0));
  EXPECT_THAT(transfer.TakeDue(Seconds(0)), ElementsAre(0));
  const Inquiry first = transfer.TakeInquiries(Seconds(1)).at(0);
  const Inquiry second = transfer.TakeInquiries(Seconds(100)).at(0);
  EXPECT_THAT(transfer.TakeDue(Seconds(100)), IsEmpty());

  transfer.OnReply(ReplyTo(first, /*pull_waits=*/true));
  EXPECT_THAT(transfer.TakeDue(Seconds(101)), IsEmpty());
  transfer.OnReply(ReplyTo(first));
  EXPECT_THAT(transfer.TakeDue(Seconds(101)), ElementsAre(0));
  // The first inquiry left before the repeat did, so its reply says nothing about the repeat.
  transfer.OnReply(ReplyTo(second));
  EXPECT_THAT(transfer.TakeDue(Seconds(102)), IsEmpty());
}

TEST(Transfer, ACancelledOneIsDoneOnceNothingIsOnItsWay) {
  Transfer transfer({0, 5, 64}, 1, 2 * kChunkBytes, Seconds(0));
  EXPECT_THAT(transfer.TakeDue(Seconds(0)), ElementsAre(0, 1));
  transfer.Cancel();
  EXPECT_TRUE(transfer.Answer(0, Seconds(0)));
  EXPECT_FALSE(transfer.done());
  transfer.OnReply(ReplyTo(transfer.TakeInquiries(Seconds(1)).at(0)));
  EXPECT_THAT(transfer.TakeDue(Seconds(1)), IsEmpty());
  EXPECT_TRUE(transfer.done());
}

}  // namespace
}  // namespace shoal
