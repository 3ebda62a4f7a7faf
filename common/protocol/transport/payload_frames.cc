#include "common/protocol/transport/payload_frames.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/protocol/limits.h"

namespace shoal {

std::vector<zmq::message_t> LendAsFrames(const Payload& payload) {
  auto release = [](void* /*data*/, void* held) { delete static_cast<Payload*>(held); };
  std::vector<zmq::message_t> frames;
  for (size_t offset = 0; offset < payload.size(); offset += kPayloadFrameBytes) {
    const std::string_view part = payload.bytes().substr(offset, kPayloadFrameBytes);
    frames.emplace_back(const_cast<char*>(part.data()), part.size(), release, new Payload(payload));
  }
  return frames;
}

absl::StatusOr<Payload> JoinFrames(absl::Span<zmq::message_t> frames) {
  if (frames.empty()) return Payload();
  size_t size = 0;
  for (const zmq::message_t& frame : frames) {
    if (&frame != &frames.back() && frame.size() != kPayloadFrameBytes) {
      return absl::DataLossError("bad message: too many frames");
    }
    size += frame.size();
  }
  if (size > kMaxRowsBytes) {
    return absl::DataLossError(
        absl::StrCat("bad message: a payload of ", size, " bytes; the limit is ", kMaxRowsBytes));
  }
  if (frames.size() == 1) {
    // A tiny frame has its bytes within itself, so where they lie is known only after the move.
    const auto owner = std::make_shared<zmq::message_t>(std::move(frames[0]));
    if (reinterpret_cast<uintptr_t>(owner->data()) % alignof(int64_t) == 0) {
      return Payload(owner, absl::MakeConstSpan(owner->data<char>(), size));
    }
    // Only small frames are unaligned: they share ZeroMQ's receive buffer.
    frames[0] = std::move(*owner);
  }
  const auto words = std::make_shared_for_overwrite<int64_t[]>(size / sizeof(int64_t) + 1);
  char* const bytes = reinterpret_cast<char*>(words.get());
  for (char* next = bytes; zmq::message_t& frame : frames) {
    next = std::copy_n(frame.data<char>(), frame.size(), next);
    frame.rebuild();  // Frees each frame at once, so that the payload is never held twice.
  }
  return Payload(words, absl::MakeConstSpan(bytes, size));
}

}  // namespace shoal
