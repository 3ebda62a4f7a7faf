// A table as a checkpoint's index describes it.
#ifndef PS_CHECKPOINT_TABLE_JSON_H_
#define PS_CHECKPOINT_TABLE_JSON_H_

#include <cstdint>
#include <nlohmann/json.hpp>

#include "common/tensors/table_spec.h"

namespace shoal::ps {

nlohmann::ordered_json TableJson(const TableSpec& table);
// Throws, as the JSON reader around it does. The caller checks that the table is possible.
TableSpec TableFromJson(const nlohmann::json& json);

// Throws unless `json` is a whole number that an int64 holds.
int64_t WholeNumber(const nlohmann::json& json);

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_TABLE_JSON_H_
