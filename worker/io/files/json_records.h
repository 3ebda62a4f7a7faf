// Data whose rows are JSON objects with lists in them, which a table cannot hold.
#ifndef WORKER_IO_FILES_JSON_RECORDS_H_
#define WORKER_IO_FILES_JSON_RECORDS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/files/json_file.h"

namespace shoal {

// The limit for one object, which may be a whole file. Parsing takes several times its size.
inline constexpr int64_t kMaxJsonValueBytes = 256 << 20;

// One row, and where it is for messages.
struct Record {
  const Json& fields;
  std::string place;
};

// Whether `text` begins as an object or a list of objects does.
bool StartsLikeRecords(std::string_view text);

// Visits each object of `text`, the content of `path`: JSON Lines, one object, or a list of them.
// Stops at the first error. With `keep_spellings`, numbers are as ParseKeepingSpellings has them.
absl::Status ForEachRecord(std::string_view text, const std::string& path,
                           absl::FunctionRef<absl::Status(const Record&)> visit,
                           bool keep_spellings = false);

// Returns the first of the fields `names` that is there and not null. The error says that the
// config's `key` can name another.
absl::StatusOr<const Json*> FindField(const Record& record, const std::vector<std::string>& names,
                                      std::string_view key);

// Returns the field that `data.label` names, or `usual` if that key has its default.
std::vector<std::string> LabelFields(const DataConfig& data, std::vector<std::string> usual);

// Returns the id that a prediction copies, as JSON: the field that `data.id` names, which must be
// there, or else the field "id". Empty if there is none, or if the job does not predict.
absl::StatusOr<std::string> IdOf(const Config& config, const Record& record);

// Returns the start of a prediction's line, with `id`, which is a result of IdOf.
std::string OpenPrediction(std::string_view id);

}  // namespace shoal

#endif  // WORKER_IO_FILES_JSON_RECORDS_H_
