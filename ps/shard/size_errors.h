// What a server says when it has outgrown its memory or a message.
#ifndef PS_SHARD_SIZE_ERRORS_H_
#define PS_SHARD_SIZE_ERRORS_H_

#include <string>

#include "absl/status/status.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

// Why a server leaves after an allocation has failed. `table_need` is what
// ShortageForecast::DescribeNeed says.
absl::Status OutOfMemoryError(bool has_tables, const std::string& table_need);

// Why a server leaves rather than send `message`, whose rows take more than kMaxRowsBytes.
absl::Status TooManyRowsError(const Body& message);

}  // namespace shoal::ps

#endif  // PS_SHARD_SIZE_ERRORS_H_
