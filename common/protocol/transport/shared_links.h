#ifndef COMMON_PROTOCOL_TRANSPORT_SHARED_LINKS_H_
#define COMMON_PROTOCOL_TRANSPORT_SHARED_LINKS_H_

#include <cstdint>
#include <map>
#include <memory>

#include "absl/time/time.h"
#include "common/base/shared_segment.h"
#include "common/protocol/messages.h"
#include "common/protocol/wire/codec.h"

namespace shoal {

// Lets payloads that lie in shared memory stay there. One is sent whole, with its segment's name,
// until the receiver says that it has mapped the segment, and from then on by reference. So nothing
// needs to know which processes share a machine.
class SharedLinks {
 public:
  // Returns the description of shared memory that must travel with `message`.
  Sharing Describe(const Message& message);

  // Gives a received message the payload that it refers to. False if it must be dropped. Pushes and
  // a worker's weights are read in place; anything else may be kept, and so is copied.
  bool Resolve(const Sharing& sharing, absl::Time now, Message& message);

  // Lets go of the memory of peers that have ended.
  void Sweep(absl::Time now);

  // The total size of the payloads sent or received by reference.
  int64_t shared_bytes() const { return shared_bytes_; }

 private:
  struct Peer {
    uint64_t has_mapped = 0;  // The token of our segment that the peer has mapped.
    uint64_t offered = 0;     // The token of the peer's segment, which `mapping` maps if it can.
    std::shared_ptr<const SharedSegment> mapping;
    absl::Time last_heard;
  };

  std::map<PeerId, Peer> peers_;
  int64_t shared_bytes_ = 0;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_SHARED_LINKS_H_
