#include "ps/shard/size_errors.h"

#include "absl/strings/str_cat.h"
#include "common/protocol/limits.h"

namespace shoal::ps {

absl::Status OutOfMemoryError(bool has_tables, const std::string& table_need) {
  std::string message = "out of memory; ";
  if (!table_need.empty()) absl::StrAppend(&message, table_need, "; ");
  absl::StrAppend(&message,
                  "a server needs 16 bytes for each parameter that it holds, up to 24 during a "
                  "checkpoint, 5 more if cluster.wire is int8, and 12 more of address space unless "
                  "cluster.transport is tcp");
  if (has_tables) {
    absl::StrAppend(&message,
                    "; a stored row needs 4 bytes for each weight, as much again under adagrad and "
                    "twice as much again under sparse_adam, and up to 40 bytes more");
  }
  absl::StrAppend(&message, ", so use more machines or a smaller model");
  return absl::ResourceExhaustedError(message);
}

absl::Status TooManyRowsError(const Body& message) {
  const std::string size =
      absl::StrCat(PayloadOf(message)->size() >> 20, " MiB, and a message has ", "at most ",
                   kMaxRowsBytes >> 20, " MiB; ");
  if (std::holds_alternative<PushRows>(message)) {
    return absl::FailedPreconditionError(
        absl::StrCat("one step's rows for the backup of this server's shard take ", size,
                     "lower train.global_batch_size or raise cluster.servers"));
  }
  return absl::FailedPreconditionError(absl::StrCat("one bucket of the tables takes ", size,
                                                    "store fewer rows, as by min_count or ",
                                                    "expire_after_steps"));
}

}  // namespace shoal::ps
