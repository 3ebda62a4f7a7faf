// What the Arrow plug-in exports. Only the plug-in links Apache Arrow, whose many libraries would
// slow the start of every worker. C++ types cross this boundary: both sides come from one build.
#ifndef WORKER_IO_COLUMNAR_ARROW_PLUGIN_H_
#define WORKER_IO_COLUMNAR_ARROW_PLUGIN_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "worker/io/columnar/column.h"
#include "worker/io/columnar/file_format.h"
#include "worker/io/files/json_file.h"

namespace shoal {

// Rises with every change to this file, Column or ColumnarFormat.
inline constexpr int kArrowPluginVersion = 1;

// Returns the place of a row, which `row` counts from 0 and messages count from 1.
inline std::string RowPlace(std::string_view path, int64_t row) {
  return absl::StrCat(path, ": row ", row + 1);
}

// A file as Arrow sees it, with no meaning given to its metadata. Errors begin with its path.
class ArrowFile {
 public:
  using RowVisitor = absl::FunctionRef<absl::Status(int64_t row, absl::Span<Json> cells)>;

  virtual ~ArrowFile() = default;

  // Returns the columns without their `class_names` and `is_index`.
  virtual std::vector<Column> Columns() const = 0;
  // Returns the value of `key` in the schema's metadata, or an empty string.
  virtual std::string Metadata(std::string_view key) const = 0;
  // Visits every row with the stored values of `columns`, which rise strictly.
  virtual absl::Status ForEachRow(const std::vector<int>& columns, RowVisitor visit) = 0;
};

struct ArrowPlugin {
  absl::StatusOr<std::unique_ptr<ArrowFile>> (*open)(const std::string& path,
                                                     ColumnarFormat format);
};

// The only exported symbol. Null unless `version` is the plug-in's own kArrowPluginVersion.
extern "C" const ArrowPlugin* ShoalArrowPlugin(int version);

}  // namespace shoal

#endif  // WORKER_IO_COLUMNAR_ARROW_PLUGIN_H_
