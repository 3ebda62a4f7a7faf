// Cuts payloads into frames and back. A socket's limit on frames holds from a caller's first byte,
// before it has shown a key, so the limit stays low and a large bucket travels in several frames.
#ifndef COMMON_PROTOCOL_TRANSPORT_PAYLOAD_FRAMES_H_
#define COMMON_PROTOCOL_TRANSPORT_PAYLOAD_FRAMES_H_

#include <cstddef>
#include <vector>
#include <zmq.hpp>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/protocol/payload.h"
#include "common/protocol/transport/sockets.h"

namespace shoal {

// Leaves room under kMaxFrameBytes for what encryption adds.
inline constexpr size_t kPayloadFrameBytes = kMaxFrameBytes / 2;

// Returns frames that share the payload's bytes, and none for an empty one. All but the last have
// kPayloadFrameBytes.
std::vector<zmq::message_t> LendAsFrames(const Payload& payload);

// Takes the frames' bytes as a payload that is aligned for int64. One aligned frame is not copied.
// Fails unless LendAsFrames can have made the frames, of a payload within kMaxRowsBytes.
absl::StatusOr<Payload> JoinFrames(absl::Span<zmq::message_t> frames);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_PAYLOAD_FRAMES_H_
