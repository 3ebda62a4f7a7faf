#ifndef PS_SHARD_MEMORY_DEMANDS_H_
#define PS_SHARD_MEMORY_DEMANDS_H_

#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "ps/table/shortage_forecast.h"

namespace shoal::ps {

// What the server that `setup` places must keep free.
ShortageForecast::Demands MemoryDemandsOf(const Config& job, const ShardSetup& setup);

}  // namespace shoal::ps

#endif  // PS_SHARD_MEMORY_DEMANDS_H_
