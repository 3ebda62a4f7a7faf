#include "worker/io/table/labeled_table.h"

#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/task_spec.h"
#include "worker/io/files/data_files.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/json_objects.h"
#include "worker/io/files/text_file.h"
#include "worker/io/files/unpack.h"
#include "worker/io/table/delimited.h"
#include "worker/io/table/header.h"
#include "worker/io/table/json_lines.h"
#include "worker/io/table/layout.h"
#include "worker/io/table/row_reader.h"

namespace shoal {
namespace {

std::string Setting(std::string_view value, bool given) {
  return absl::StrCat(value, given ? "" : " (guessed)");
}

std::string_view DescribeSeparator(char separator) {
  if (separator == RowReader::kNoSeparator) return "one column";
  if (separator == '\t') return "TSV";
  return separator == ',' ? "CSV" : "CSV with semicolons";
}

bool RepeatsHeader(const LabeledTable& file, int64_t row) {
  // A single text that equals its heading is nothing special.
  if (!file.columns.header || file.table.columns() == 1) return false;
  for (int column = 0; column < file.table.columns(); ++column) {
    const std::string_view heading = Trimmed(file.table.Cell(0, column));
    if (!absl::EqualsIgnoreCase(Trimmed(file.table.Cell(row, column)), heading)) return false;
  }
  return true;
}

absl::StatusOr<LabeledTable> FromDelimited(const Config& config, const std::string& path,
                                           const TextFile& source) {
  const DataConfig& data = config.data;
  ASSIGN_OR_RETURN(const Layout layout, FindLayout(path, source.text, config));
  ASSIGN_OR_RETURN(DelimitedTable read, ReadDelimited(path, source.text, layout, data.quoting));
  if (layout.separator == RowReader::kNoSeparator && config.purpose != Purpose::kPredict) {
    const bool given = data.delimiter || data.format != "auto";
    return InputError(read.table.Place(0), "has one column, but a text and a label need two, with ",
                      given ? "the separator that data.delimiter or data.format sets"
                            : "tabs, commas or semicolons between them",
                      ": ", Quoted(read.table.Cell(0, 0)));
  }
  ASSIGN_OR_RETURN(const bool header, HasHeader(read.table, config));
  ASSIGN_OR_RETURN(Columns columns,
                   FindColumns(read.table, header ? FirstRow::kHeader : FirstRow::kData, config));
  LabeledTable file = {.table = std::move(read.table),
                       .columns = std::move(columns),
                       .has_semicolons = layout.separator == ';'};
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    if (RepeatsHeader(file, row)) {
      return InputError(file.table.Place(row), "the header appears again; remove this line");
    }
  }
  file.format = absl::StrCat(
      Setting(DescribeSeparator(layout.separator), data.delimiter || data.format == "tsv"), ", ",
      Printable(source.encoding), ", ",
      Setting(header ? "header" : "no header", data.header.has_value()), ", ",
      Setting(read.quoting == Quoting::kCsv ? "CSV quoting" : "no quoting",
              data.quoting.has_value()));
  if (layout.first_line > 1) {
    const std::string title = Counted(layout.first_line - 1, "line") + " of title skipped";
    absl::StrAppend(&file.format, ", ", Setting(title, data.skip_lines.has_value()));
  }
  return file;
}

// Reads JSON objects as rows, and keeps only the job's own columns.
absl::StatusOr<LabeledTable> FromJson(const Config& config, const JsonSource& json,
                                      std::string_view encoding) {
  // Exports leave out the key of an empty list.
  const bool lists = config.task->label == LabelKind::kList && config.data.label.size() == 1 &&
                     config.purpose != Purpose::kPredict;
  ASSIGN_OR_RETURN(const Table keys, ReadFirstKeys(json, lists ? config.data.label.front() : ""));
  ASSIGN_OR_RETURN(Columns columns, FindColumns(keys, FirstRow::kKeys, config));
  std::vector<JsonColumn> kept;
  const auto keep = [&](int& column, JsonCell kind) {
    kept.push_back({std::string(keys.Cell(0, column)), kind});
    column = static_cast<int>(kept.size()) - 1;
  };
  for (int& column : columns.text) keep(column, JsonCell::kScalar);
  for (int& column : columns.label) {
    keep(column, lists ? JsonCell::kList : JsonCell::kScalar);
  }
  if (columns.id) keep(*columns.id, JsonCell::kJson);
  ASSIGN_OR_RETURN(Table table, ReadJsonLines(json, kept, keys.TrimmedRow(0)));
  return LabeledTable{.table = std::move(table),
                      .columns = std::move(columns),
                      .format = absl::StrCat(Setting("JSON Lines", config.data.format != "auto"),
                                             ", ", Printable(encoding)),
                      .is_json = true};
}

bool IsJson(const DataConfig& data, const JsonSource& json) {
  if (data.format != "auto") return data.format == "jsonl";
  return HasExtension(json.path, ".jsonl") || LooksLikeJsonLines(json.text);
}

absl::StatusOr<LabeledTable> ReadLabeledTable(const Config& config, const std::string& path) {
  ASSIGN_OR_RETURN(const TextFile source,
                   ReadTextFile(path, kMaxDataFileBytes, DataEncoding(config)));
  const int64_t first_line = config.data.skip_lines.value_or(0) + 1;
  const JsonSource json = {path, FromLine(source.text, first_line), first_line};
  ASSIGN_OR_RETURN(LabeledTable file, IsJson(config.data, json)
                                          ? FromJson(config, json, source.encoding)
                                          : FromDelimited(config, path, source));
  if (file.columns.label.empty() || config.task->label == LabelKind::kList) return file;
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    if (!file.Label(row).empty()) continue;
    const bool may_be_title = row == 0 && !file.is_json;
    return InputError(file.table.Place(row), "the label is empty, in the column of data.label; ",
                      may_be_title ? "if this row is a title, set data.skip_lines"
                                   : "fill it in, or remove the row");
  }
  return file;
}

}  // namespace

std::string LabeledTable::Id(int64_t row) const {
  const std::string_view cell = table.Cell(row, *columns.id);
  return is_json ? std::string(cell) : JsonText(Trimmed(cell));
}

absl::StatusOr<std::vector<LabeledTable>> ReadLabeledTables(const Config& config,
                                                            std::string_view key,
                                                            const std::string& pattern) {
  ASSIGN_OR_RETURN(const std::vector<std::string> paths, ListDataFiles(pattern, config.Place(key)));
  std::vector<LabeledTable> files;
  int64_t samples = 0;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(LabeledTable file, ReadLabeledTable(config, path));
    samples += file.samples();
    if (samples > std::numeric_limits<int32_t>::max()) {
      return InputError(config.Place(key), "has more than the limit of 2,147,483,647 samples");
    }
    files.push_back(std::move(file));
  }
  if (samples == 0) return InputError(pattern, "has a header but no rows");
  return files;
}

}  // namespace shoal
