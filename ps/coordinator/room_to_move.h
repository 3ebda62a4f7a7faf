#ifndef PS_COORDINATOR_ROOM_TO_MOVE_H_
#define PS_COORDINATOR_ROOM_TO_MOVE_H_

#include <optional>
#include <string>

#include "ps/coordinator/context.h"

namespace shoal::ps {

// Returns the reason, for people, why the servers of `to` lack the memory to take their shards over
// from those of `from`. A server must hold its former copies beside the new ones while shards move,
// and afterwards the new ones with their sums and a checkpoint's hold. The estimate rests on the
// servers' last reports, and a server that reports no bound on its memory has enough.
std::optional<std::string> WhyNoRoomToMove(const Context& context, const Placement& from,
                                           const Placement& to);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_ROOM_TO_MOVE_H_
