#include "worker/io/columnar/records.h"

#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "worker/io/files/data_text.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/text_file.h"

namespace shoal {
namespace {

absl::StatusOr<std::string> ReadDataFile(const Config& config, const std::string& path,
                                         TextReader read_text, ColumnarReader read_columnar) {
  ASSIGN_OR_RETURN(const std::optional<ColumnarFormat> columnar,
                   FindColumnarFormat(path, config.data.format));
  if (columnar) {
    ASSIGN_OR_RETURN(const ColumnarFile file, ColumnarFile::Open(path, *columnar));
    return read_columnar(file);
  }
  ASSIGN_OR_RETURN(const DataText file, ReadDataText(path, DataEncoding(config)));
  ASSIGN_OR_RETURN(const std::string format, read_text(file.text(), path));
  return absl::StrCat(format, ", ", Printable(file.encoding));
}

}  // namespace

absl::StatusOr<int> ChooseColumn(const ColumnarFile& file, const std::vector<std::string>& names,
                                 std::string_view key) {
  for (const std::string& name : names) {
    if (const std::optional<int> column = file.FindColumn(name)) return *column;
  }
  const auto quote = [](std::string* list, const std::string& name) { *list += Quoted(name); };
  return InputError(file.path(), "has no column ", absl::StrJoin(names, " or ", quote), " (see ",
                    key, "); it has ", Listed(file.ColumnNames()));
}

absl::Status AddIdColumn(const Config& config, const ColumnarFile& file,
                         std::vector<int>& columns) {
  if (config.purpose != Purpose::kPredict) return absl::OkStatus();
  if (!config.data.id.empty()) {
    ASSIGN_OR_RETURN(columns.emplace_back(), ChooseColumn(file, {config.data.id}, "data.id"));
  } else if (const std::optional<int> column = file.FindColumn("id")) {
    columns.push_back(*column);
  }
  return absl::OkStatus();
}

absl::Status ForEachRecord(const ColumnarFile& file, const std::vector<int>& columns,
                           absl::FunctionRef<absl::Status(const Record&)> visit) {
  Json fields = Json::object();
  return file.ForEachRow(columns, [&](int64_t row, absl::Span<Json> cells) {
    for (size_t i = 0; i < columns.size(); ++i) {
      fields[file.columns()[columns[i]].name] = std::move(cells[i]);
    }
    return visit({fields, file.Place(row)});
  });
}

absl::Status ReadDataFiles(const Config& config, DataKey key, TextReader read_text,
                           ColumnarReader read_columnar, std::vector<std::string>& notes) {
  ASSIGN_OR_RETURN(const std::vector<std::string> paths, ListDataFiles(config, key));
  std::map<std::string, std::vector<std::string>> by_format;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const std::string format,
                     ReadDataFile(config, path, read_text, read_columnar));
    by_format[format].push_back(path);
  }
  for (const auto& [format, group] : by_format) {
    const int64_t more = std::ssize(group) - 1;
    notes.push_back(absl::StrCat(Printable(group.front()),
                                 more > 0 ? " and " + Counted(more, "more file") : "", ": ",
                                 format));
  }
  return absl::OkStatus();
}

}  // namespace shoal
