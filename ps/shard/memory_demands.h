// What a server must keep free, and what it says when it has outgrown a limit.
#ifndef PS_SHARD_MEMORY_DEMANDS_H_
#define PS_SHARD_MEMORY_DEMANDS_H_

#include <string>

#include "absl/status/status.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "ps/table/shortage_forecast.h"

namespace shoal::ps {

// What the server that `setup` places must keep free.
ShortageForecast::Demands MemoryDemandsOf(const Config& job, const ShardSetup& setup);

// Why a server leaves after an allocation has failed. `table_need` is what
// ShortageForecast::DescribeNeed says.
absl::Status OutOfMemoryError(bool has_tables, const std::string& table_need);

// Why a server leaves rather than send `message`, whose rows take more than kMaxRowsBytes.
absl::Status TooManyRowsError(const Body& message);

}  // namespace shoal::ps

#endif  // PS_SHARD_MEMORY_DEMANDS_H_
