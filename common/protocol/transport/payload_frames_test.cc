#include "common/protocol/transport/payload_frames.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <memory>

#include "common/protocol/limits.h"

namespace shoal {
namespace {

// Frames of these sizes, which all refer to `bytes`.
std::vector<zmq::message_t> FramesOver(char* bytes, const std::vector<size_t>& sizes) {
  std::vector<zmq::message_t> frames;
  frames.reserve(sizes.size());
  for (const size_t size : sizes) frames.emplace_back(bytes, size, nullptr, nullptr);
  return frames;
}

TEST(PayloadFrames, OnlyAnUnalignedFrameIsCopied) {
  alignas(int64_t) std::array<char, 24> bytes = {"abcdefghijklmnopqrstuvw"};
  for (int shift = 0; shift < 8; ++shift) {
    std::vector<zmq::message_t> frames = FramesOver(&bytes[shift], {13});
    const std::string_view joined_from(&bytes[shift], 13);
    const Payload payload = JoinFrames(absl::MakeSpan(frames)).value();
    EXPECT_EQ(payload.bytes(), joined_from);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(payload.bytes().data()) % alignof(int64_t), 0);
    EXPECT_EQ(payload.bytes().data() == joined_from.data(), shift == 0);
  }
}

TEST(PayloadFrames, ShortFramesAndTooManyAreRefused) {
  const auto bytes = std::make_unique_for_overwrite<char[]>(kPayloadFrameBytes);
  std::vector<zmq::message_t> frames = FramesOver(bytes.get(), {8, 8});
  EXPECT_TRUE(absl::IsDataLoss(JoinFrames(absl::MakeSpan(frames)).status()));
  std::vector<size_t> sizes(kMaxRowsBytes / kPayloadFrameBytes, kPayloadFrameBytes);
  sizes.push_back(1);
  frames = FramesOver(bytes.get(), sizes);
  EXPECT_THAT(JoinFrames(absl::MakeSpan(frames)).status().message(),
              testing::HasSubstr("the limit is 1073741824"));
}

}  // namespace
}  // namespace shoal
