// Turns messages into frames and back. Nothing else touches Cap'n Proto.
#ifndef COMMON_PROTOCOL_WIRE_CODEC_H_
#define COMMON_PROTOCOL_WIRE_CODEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/base/shared_segment.h"
#include "common/protocol/messages.h"

namespace shoal {

// What two processes tell each other about shared memory, along with any message.
struct Sharing {
  struct Reference {
    uint64_t offset = 0;
    uint64_t size = 0;
    uint64_t stamp_offset = 0;
    uint64_t stamp_value = 0;  // 0 if there is no stamp.
  };

  uint64_t mapped = 0;                 // The token of the receiver's segment that the sender has.
  std::optional<SegmentName> segment;  // The sender's segment, in which the payload lies.
  std::optional<Reference> reference;  // Points into `segment`, in place of the payload's frame.
};

struct Frames {
  std::string header;
  Payload payload;  // Shares its bytes with the message. Most messages have none.
};

// Leaves out `message.to`, which the connection stands for.
Frames Encode(const Message& message, const Sharing& sharing = {});

// `header` may lie at any address and hold anything. Checks what a message says about itself, such
// as the range of a lease; whether it fits the job is for its receiver to check.
absl::StatusOr<Message> Decode(std::string_view header, Payload payload,
                               Sharing* sharing = nullptr);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_WIRE_CODEC_H_
