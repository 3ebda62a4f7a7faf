#include "worker/io/columnar/columnar_file.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/log/check.h"
#include "common/base/installation.h"
#include "common/base/status_macros.h"
#include "worker/io/columnar/metadata.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

// Loads $SHOAL_ARROW_PLUGIN, or else the installed plug-in, for the life of the process. `path` is
// the file that needs it.
absl::StatusOr<const ArrowPlugin*> LoadPlugin(const std::string& path) {
  const char* const named = std::getenv("SHOAL_ARROW_PLUGIN");
  const std::string file = named != nullptr && *named != '\0'
                               ? (std::filesystem::path(".") / named).string()
                               : InstalledPath("lib/libshoal_arrow.so");
  void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return InputError(path,
                      "needs Shoal's Arrow plug-in, which cannot be loaded: ", Printable(dlerror()),
                      "; copy lib/ along with bin/, or install Shoal again");
  }
  auto* const entry =
      reinterpret_cast<decltype(&ShoalArrowPlugin)>(dlsym(library, "ShoalArrowPlugin"));
  const ArrowPlugin* const plugin = entry == nullptr ? nullptr : entry(kArrowPluginVersion);
  if (plugin == nullptr) {
    return InputError(path, "needs the Arrow plug-in of this version of Shoal, which ",
                      Printable(file), " is not");
  }
  return plugin;
}

bool IsNumber(ColumnKind kind) {
  return kind == ColumnKind::kInteger || kind == ColumnKind::kFloat;
}

// Integers and floats are alike, because pandas stores integers as floats where one is missing.
bool AreAlike(const Column& a, const Column& b) {
  return a.is_list == b.is_list && (a.kind == b.kind || (IsNumber(a.kind) && IsNumber(b.kind)));
}

std::string DescribeClasses(const Column& column) {
  return column.class_names.empty() ? "no class names"
                                    : "the classes " + Listed(column.class_names);
}

}  // namespace

absl::StatusOr<ColumnarFile> ColumnarFile::Open(const std::string& path, ColumnarFormat format) {
  ASSIGN_OR_RETURN(const ArrowPlugin* const plugin, LoadPlugin(path));
  ColumnarFile file(path, format);
  ASSIGN_OR_RETURN(file.file_, plugin->open(path, format));
  file.columns_ = file.file_->Columns();
  if (file.columns_.empty()) return InputError(path, "has no columns");
  RETURN_IF_ERROR(AddClassNames(path, file.file_->Metadata("huggingface"), file.columns_));
  MarkIndex(file.file_->Metadata("pandas"), file.columns_);
  return file;
}

std::vector<std::string> ColumnarFile::ColumnNames() const {
  std::vector<std::string> names(columns_.size());
  std::ranges::transform(columns_, names.begin(), &Column::name);
  return names;
}

std::optional<int> ColumnarFile::FindColumn(std::string_view name) const {
  const auto column = std::ranges::find(columns_, name, &Column::name);
  if (column == columns_.end()) return std::nullopt;
  return static_cast<int>(column - columns_.begin());
}

absl::Status ColumnarFile::ForEachRow(absl::Span<const int> columns, RowVisitor visit) const {
  CHECK(!columns.empty());
  std::vector<int> stored(columns.begin(), columns.end());
  std::ranges::sort(stored);
  stored.erase(std::unique(stored.begin(), stored.end()), stored.end());
  const bool repeats = stored.size() < columns.size();
  std::vector<Json> cells(columns.size());
  return file_->ForEachRow(stored, [&](int64_t row, absl::Span<Json> values) -> absl::Status {
    for (size_t i = 0; i < columns.size(); ++i) {
      Json& value = values[std::ranges::lower_bound(stored, columns[i]) - stored.begin()];
      cells[i] = repeats ? Json(value) : Json(std::move(value));
      const Column& column = columns_[columns[i]];
      if (column.class_names.empty()) continue;
      if (const absl::Status named = NameClasses(column.class_names, cells[i]); !named.ok()) {
        return InputError(Place(row), Quoted(column.name), " ", named.message());
      }
    }
    return visit(row, absl::MakeSpan(cells));
  });
}

absl::Status ShardCheck::Add(const ColumnarFile& file, absl::Span<const int> columns) {
  for (const int index : columns) {
    const Column& column = file.columns()[index];
    // A file whose lists are all empty cannot tell of what they are lists.
    if (column.kind == ColumnKind::kNull) continue;
    const FirstSeen& first =
        columns_.try_emplace(column.name, FirstSeen{file.path(), column}).first->second;
    const auto differs = [&](std::string_view here, std::string_view there) {
      return InputError(file.path(), "column ", Quoted(column.name), " has ", here, ", but in ",
                        Printable(first.path), " it has ", there,
                        "; the files of one data set must agree");
    };
    if (!AreAlike(column, first.column)) {
      return differs("the type " + Quoted(column.type), Quoted(first.column.type));
    }
    if (column.class_names != first.column.class_names) {
      return differs(DescribeClasses(column), DescribeClasses(first.column));
    }
  }
  return absl::OkStatus();
}

}  // namespace shoal
