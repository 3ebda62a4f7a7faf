#include "worker/tasks/pretraining/corpus_files.h"

#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/status_macros.h"
#include "worker/io/columnar/records.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/text_file.h"
#include "worker/io/files/unpack.h"

namespace shoal::pretraining {
namespace {

constexpr std::string_view kPlainText = "plain text";

bool IsNamedLikeTable(const std::string& path) {
  const std::string lower = absl::AsciiStrToLower(path);
  const std::string_view name = WithoutPackedExtension(lower);
  return name.ends_with(".csv") || name.ends_with(".tsv") || name.ends_with(".json") ||
         name.ends_with(".jsonl");
}

bool HoldsText(const Column& column) { return column.kind == ColumnKind::kText && !column.is_list; }

absl::StatusOr<int> FindTextColumn(const ColumnarFile& file, const std::string& name) {
  std::vector<int> texts;
  for (int index = 0; index < std::ssize(file.columns()); ++index) {
    if (HoldsText(file.columns()[index]) && !file.columns()[index].is_index) texts.push_back(index);
  }
  if (name.empty() && texts.size() == 1 && !file.FindColumn("text")) return texts.front();
  ASSIGN_OR_RETURN(const int index,
                   ChooseColumn(file, {name.empty() ? "text" : name}, "data.text"));
  const Column& column = file.columns()[index];
  if (HoldsText(column) || (column.kind == ColumnKind::kNull && !column.is_list)) return index;
  return InputError(file.path(), "column ", Quoted(column.name), " has the type ",
                    Quoted(column.type), ", but data.text must name a column of strings");
}

absl::Status StreamRows(const ColumnarFile& file, const std::string& column_name,
                        absl::FunctionRef<absl::Status(std::string_view)> consume) {
  ASSIGN_OR_RETURN(const int column, FindTextColumn(file, column_name));
  if (file.columns()[column].kind == ColumnKind::kNull) return absl::OkStatus();
  std::string block;
  RETURN_IF_ERROR(file.ForEachRow({column}, [&](int64_t /*row*/, absl::Span<Json> cells) {
    if (cells[0].is_null()) return absl::OkStatus();
    // Lines end as they do in a decoded text file.
    block +=
        absl::StrReplaceAll(cells[0].get_ref<const std::string&>(), {{"\r\n", "\n"}, {"\r", "\n"}});
    block += "\n\n";
    if (block.size() < kTextBlockBytes) return absl::OkStatus();
    absl::Status consumed = consume(block);
    block.clear();
    return consumed;
  }));
  return block.empty() ? absl::OkStatus() : consume(block);
}

}  // namespace

absl::StatusOr<Corpus> ListCorpus(const Config& config, DataKey key) {
  const DataConfig& data = config.data;
  if (data.text.size() > 1) {
    return InputError(config.Place("data.text"), "pretraining takes one column of text");
  }
  Corpus corpus = {.name = DataPattern(config, key),
                   .encoding = DataEncoding(config),
                   .column = data.text.empty() ? "" : data.text.front()};
  ASSIGN_OR_RETURN(corpus.paths, ListDataFiles(config, key));
  std::set<std::string_view> formats;
  for (const std::string& path : corpus.paths) {
    ASSIGN_OR_RETURN(const std::optional<ColumnarFormat> columnar,
                     FindColumnarFormat(path, data.format));
    formats.insert(columnar ? FormatName(*columnar) : kPlainText);
    if (!columnar && data.format == "auto" && IsNamedLikeTable(path)) {
      return InputError(path,
                        "is named like a table, but pre-training reads plain text, Parquet and "
                        "Arrow; save the texts as one of those, or set data.format to text to read "
                        "it as it is");
    }
  }
  if (key == DataKey::kTrain && !data.text.empty() && data.format == "auto" &&
      formats == std::set{kPlainText}) {
    return InputError(config.Place("data.text"), "names a column, but ", Printable(corpus.name),
                      " is plain text, which has none; leave the key out");
  }
  corpus.formats = absl::StrJoin(formats, " and ");
  return corpus;
}

absl::Status StreamCorpusFile(const Corpus& corpus, const std::string& path,
                              absl::FunctionRef<absl::Status(std::string_view text)> consume) {
  // ListCorpus has compared the file with its name and with data.format.
  ASSIGN_OR_RETURN(const std::optional<ColumnarFormat> columnar, FindColumnarFormat(path, "text"));
  if (!columnar) return StreamTextFile(path, corpus.encoding, consume);
  ASSIGN_OR_RETURN(const ColumnarFile file, ColumnarFile::Open(path, *columnar));
  return StreamRows(file, corpus.column, consume);
}

}  // namespace shoal::pretraining
