#include "worker/io/table/labeled_table.h"

#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/task_spec.h"
#include "worker/io/columnar/columnar_file.h"
#include "worker/io/files/data_text.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_file.h"
#include "worker/io/files/json_objects.h"
#include "worker/io/files/text_file.h"
#include "worker/io/table/columnar_rows.h"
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

// Each format's function fills `table`, which is empty and has the file's path.
absl::StatusOr<LabeledTable> FromDelimited(const Config& config, const DataText& source,
                                           Table table) {
  const DataConfig& data = config.data;
  ASSIGN_OR_RETURN(const Layout layout, FindLayout(table.path(), source.text(), config));
  ASSIGN_OR_RETURN(const Quoting quoting,
                   ReadDelimited(source.text(), layout, data.quoting, table));
  if (layout.separator == RowReader::kNoSeparator && config.purpose != Purpose::kPredict) {
    const bool given = data.delimiter || data.format != "auto";
    return InputError(table.Place(0), "has one column, but a text and a label need two, with ",
                      given ? "the separator that data.delimiter or data.format sets"
                            : "tabs, commas or semicolons between them",
                      ": ", Quoted(table.Cell(0, 0)));
  }
  ASSIGN_OR_RETURN(const bool header, HasHeader(table, config));
  ASSIGN_OR_RETURN(Columns columns,
                   FindColumns(table, header ? FirstRow::kHeader : FirstRow::kData, config));
  LabeledTable file = {.table = std::move(table),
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
      Setting(quoting == Quoting::kCsv ? "CSV quoting" : "no quoting", data.quoting.has_value()));
  if (layout.first_line > 1) {
    const std::string title = Counted(layout.first_line - 1, "line") + " of title skipped";
    absl::StrAppend(&file.format, ", ", Setting(title, data.skip_lines.has_value()));
  }
  return file;
}

bool ReadsLists(const Config& config) {
  return config.task->label == LabelKind::kList && config.data.label.size() == 1 &&
         config.purpose != Purpose::kPredict;
}

// The columns of a typed file that the job uses, which are all that its table keeps.
struct KeptColumns {
  std::vector<int> in_file;
  std::vector<JsonColumn> cells;
  Columns in_table;
};

absl::StatusOr<KeptColumns> KeepColumns(const Config& config, const Table& names, FirstRow kind) {
  KeptColumns kept;
  ASSIGN_OR_RETURN(kept.in_table, FindColumns(names, kind, config));
  const auto keep = [&](int& column, JsonCell cell) {
    kept.in_file.push_back(column);
    kept.cells.push_back({std::string(names.Cell(0, column)), cell});
    column = static_cast<int>(kept.cells.size()) - 1;
  };
  for (int& column : kept.in_table.text) keep(column, JsonCell::kScalar);
  for (int& column : kept.in_table.label) {
    keep(column, ReadsLists(config) ? JsonCell::kList : JsonCell::kScalar);
  }
  if (kept.in_table.id) keep(*kept.in_table.id, JsonCell::kJson);
  return kept;
}

absl::StatusOr<LabeledTable> FromJson(const Config& config, const JsonSource& json,
                                      std::string_view encoding, Table table) {
  // Exports leave out the key of an empty list.
  ASSIGN_OR_RETURN(const Table keys,
                   ReadFirstKeys(json, ReadsLists(config) ? config.data.label.front() : ""));
  ASSIGN_OR_RETURN(KeptColumns kept, KeepColumns(config, keys, FirstRow::kKeys));
  RETURN_IF_ERROR(ReadJsonLines(json, kept.cells, keys.TrimmedRow(0), table));
  return LabeledTable{.table = std::move(table),
                      .columns = std::move(kept.in_table),
                      .format = absl::StrCat(Setting("JSON Lines", config.data.format != "auto"),
                                             ", ", Printable(encoding)),
                      .is_typed = true};
}

absl::StatusOr<LabeledTable> FromColumnar(const Config& config, ColumnarFormat format,
                                          ShardCheck& shards, Table table) {
  ASSIGN_OR_RETURN(const ColumnarFile source, ColumnarFile::Open(table.path(), format));
  ASSIGN_OR_RETURN(const Table names, ReadColumnNames(source, config));
  ASSIGN_OR_RETURN(KeptColumns kept, KeepColumns(config, names, FirstRow::kSchema));
  RETURN_IF_ERROR(shards.Add(source, kept.in_file));
  const std::vector<int>& labels = kept.in_table.label;
  // A regression's values, and the flags in several columns, are numbers whatever their names.
  const bool has_classes = labels.size() == 1 && config.task->label != LabelKind::kValue;
  RETURN_IF_ERROR(ReadColumnarRows(source, kept.in_file, kept.cells,
                                   /*numbered=*/has_classes ? std::vector<int>() : labels, table));
  std::vector<std::string> class_names;
  if (has_classes) class_names = source.columns()[kept.in_file[labels.front()]].class_names;
  return LabeledTable{.table = std::move(table),
                      .columns = std::move(kept.in_table),
                      .format = std::string(source.format_name()),
                      .is_typed = true,
                      .class_names = std::move(class_names)};
}

bool IsJson(const DataConfig& data, const JsonSource& json) {
  if (data.format != "auto") return data.format == "jsonl";
  return HasExtension(json.path, ".jsonl") || LooksLikeJsonLines(json.text);
}

absl::StatusOr<LabeledTable> ReadLabeledTable(const Config& config, ShardCheck& shards,
                                              Table table) {
  ASSIGN_OR_RETURN(const std::optional<ColumnarFormat> format,
                   FindColumnarFormat(table.path(), config.data.format));
  if (format) return FromColumnar(config, *format, shards, std::move(table));
  ASSIGN_OR_RETURN(const DataText source, ReadDataText(table.path(), DataEncoding(config)));
  const int64_t first_line = config.data.skip_lines.value_or(0) + 1;
  const JsonSource json = {table.path(), FromLine(source.text(), first_line), first_line};
  if (IsJson(config.data, json)) return FromJson(config, json, source.encoding, std::move(table));
  return FromDelimited(config, source, std::move(table));
}

absl::Status CheckNoLabelIsEmpty(const Config& config, const LabeledTable& file) {
  if (file.columns.label.empty() || config.task->label == LabelKind::kList) return absl::OkStatus();
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    if (!file.Label(row).empty()) continue;
    if (!file.class_names.empty()) {
      return InputError(file.table.Place(row), "the label is -1 or null, which marks a row with ",
                        "no label, as in a test split; such rows can only be predicted");
    }
    const bool may_be_title = row == 0 && !file.is_typed;
    return InputError(file.table.Place(row), "the label is empty, in the column of data.label; ",
                      may_be_title ? "if this row is a title, set data.skip_lines"
                                   : "fill it in, or remove the row");
  }
  return absl::OkStatus();
}

}  // namespace

std::string LabeledTable::Id(int64_t row) const {
  const std::string_view cell = table.Cell(row, *columns.id);
  return is_typed ? std::string(cell) : JsonText(Trimmed(cell));
}

absl::StatusOr<std::vector<LabeledTable>> ReadLabeledTables(const Config& config, DataKey key) {
  ASSIGN_OR_RETURN(const std::vector<std::string> paths, ListDataFiles(config, key));
  std::vector<LabeledTable> files;
  ShardCheck shards;
  int64_t samples = 0;
  for (const std::string& path : paths) {
    Table table = files.empty() ? Table(path) : files.back().table.Next(path);
    ASSIGN_OR_RETURN(LabeledTable file, ReadLabeledTable(config, shards, std::move(table)));
    RETURN_IF_ERROR(CheckNoLabelIsEmpty(config, file));
    samples += file.samples();
    if (samples > std::numeric_limits<int32_t>::max()) {
      return InputError(DataPattern(config, key),
                        "has more than the limit of 2,147,483,647 samples");
    }
    files.push_back(std::move(file));
  }
  if (samples == 0) return InputError(DataPattern(config, key), "has a header but no rows");
  return files;
}

}  // namespace shoal
