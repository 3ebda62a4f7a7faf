// Reads Parquet and Arrow files in batches. Both are here because Arrow's headers compile slowly.
#include <arrow/array.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/base/status_macros.h"
#include "worker/io/columnar/arrow_plugin.h"
#include "worker/io/columnar/plugin/cells.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

// A page of a Parquet file, or a batch of a compressed Arrow file, must be unpacked whole.
constexpr int64_t kMaxUnpackedBytes = int64_t{2} << 30;

// The system's allocator gives memory back, which Arrow's own does only much later.
arrow::MemoryPool* Pool() {
  static auto* const pool =
      new arrow::CappedMemoryPool(arrow::system_memory_pool(), kMaxUnpackedBytes);
  return pool;
}

// Parquet's classes report faults by exceptions, and so may any container that a damaged size
// fills.
arrow::Status WithoutExceptions(absl::FunctionRef<arrow::Status()> work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return arrow::Status::Invalid(error.what());
  }
}

// What the formats share: they differ only in how they find their schema and their batches.
class BatchedFile : public ArrowFile {
 public:
  BatchedFile(std::string path, ColumnarFormat format) : path_(std::move(path)), format_(format) {}

  absl::Status Open() {
    return Explain(WithoutExceptions([this] { return ReadSchema().Value(&schema_); }));
  }

  std::vector<Column> Columns() const override {
    std::vector<Column> columns;
    for (const auto& field : schema_->fields()) columns.push_back(DescribeField(*field));
    return columns;
  }

  std::string Metadata(std::string_view key) const override {
    return schema_->HasMetadata() ? schema_->metadata()->Get(key).ValueOr("") : "";
  }

  absl::Status ForEachRow(const std::vector<int>& columns, RowVisitor visit) override {
    int64_t first_row = 0;
    absl::Status visited;
    const auto visit_batch = [&](const arrow::RecordBatch& batch) {
      ARROW_RETURN_NOT_OK(batch.Validate());
      if (batch.num_columns() != std::ssize(columns)) {
        return arrow::Status::Invalid("a column is missing");
      }
      arrow::ArrayVector arrays;
      for (const auto& stored : batch.columns()) {
        ARROW_RETURN_NOT_OK(Validated(*stored).Value(&arrays.emplace_back()));
      }
      visited = VisitRows(batch, arrays, first_row, visit);
      if (!visited.ok()) return arrow::Status::Cancelled("");
      first_row += batch.num_rows();
      return arrow::Status::OK();
    };
    const arrow::Status read =
        WithoutExceptions([&] { return ForEachBatch(columns, visit_batch); });
    return visited.ok() ? Explain(read) : visited;
  }

 protected:
  using BatchVisitor = absl::FunctionRef<arrow::Status(const arrow::RecordBatch&)>;

  const std::string& path() const { return path_; }
  ColumnarFormat format() const { return format_; }

  static arrow::Status Drain(arrow::RecordBatchReader& reader, BatchVisitor visit) {
    while (true) {
      std::shared_ptr<arrow::RecordBatch> batch;
      ARROW_RETURN_NOT_OK(reader.ReadNext(&batch));
      if (batch == nullptr) return arrow::Status::OK();
      ARROW_RETURN_NOT_OK(visit(*batch));
    }
  }

 private:
  virtual arrow::Result<std::shared_ptr<arrow::Schema>> ReadSchema() = 0;
  virtual arrow::Status ForEachBatch(const std::vector<int>& columns, BatchVisitor visit) = 0;

  absl::Status VisitRows(const arrow::RecordBatch& batch, const arrow::ArrayVector& arrays,
                         int64_t first_row, RowVisitor visit) const {
    std::vector<Json> cells(arrays.size());
    for (int64_t row = 0; row < batch.num_rows(); ++row) {
      for (int column = 0; column < batch.num_columns(); ++column) {
        absl::StatusOr<Json> cell = ReadCell(*arrays[column], row);
        if (!cell.ok()) {
          return InputError(RowPlace(path_, first_row + row), Quoted(batch.column_name(column)),
                            " ", cell.status().message());
        }
        cells[column] = *std::move(cell);
      }
      RETURN_IF_ERROR(visit(first_row + row, absl::MakeSpan(cells)));
    }
    return absl::OkStatus();
  }

  absl::Status Explain(const arrow::Status& status) const {
    if (status.ok()) return absl::OkStatus();
    if (status.IsOutOfMemory()) {
      return InputError(path_, "is damaged, or has a batch or page that takes more than ",
                        kMaxUnpackedBytes >> 30, " GiB or the free memory to unpack; save it in ",
                        "smaller batches");
    }
    const std::string_view reason = status.message();
    return InputError(path_, "cannot be read as ", FormatName(format_),
                      status.IsNotImplemented() ? ": " : ", and may be damaged: ",
                      Printable(reason.substr(0, std::min<size_t>(reason.find('\n'), 200))));
  }

  std::string path_;
  ColumnarFormat format_;
  std::shared_ptr<arrow::Schema> schema_;
};

class ParquetFile : public BatchedFile {
 public:
  using BatchedFile::BatchedFile;

 private:
  static constexpr int64_t kBufferBytes = 256 << 10;
  static constexpr int64_t kBatchBytes = 1 << 20;
  static constexpr int64_t kMaxBatchRows = 1024;

  static void AddLeaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
    if (field.is_leaf()) leaves.push_back(field.column_index);
    for (const parquet::arrow::SchemaField& child : field.children) AddLeaves(child, leaves);
  }

  static int64_t BatchRows(const parquet::RowGroupMetaData& group, const std::vector<int>& leaves) {
    double bytes = 1;
    for (const int leaf : leaves) {
      bytes += std::max<double>(group.ColumnChunk(leaf)->total_uncompressed_size(), 0);
    }
    const double rows = static_cast<double>(group.num_rows()) * kBatchBytes / bytes;
    return static_cast<int64_t>(std::clamp<double>(rows, 1, kMaxBatchRows));
  }

  arrow::Result<std::shared_ptr<arrow::Schema>> ReadSchema() override {
    // By default a row group's columns are read whole, and a file may be a single group.
    parquet::ReaderProperties pages(Pool());
    pages.enable_buffered_stream();
    pages.set_buffer_size(kBufferBytes);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
    arrays.set_pre_buffer(false);

    ARROW_ASSIGN_OR_RAISE(const auto file, arrow::io::ReadableFile::Open(path(), Pool()));
    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(file, pages));
    const std::shared_ptr<parquet::FileMetaData> footer = builder.raw_reader()->metadata();
    std::shared_ptr<arrow::Schema> schema;
    ARROW_RETURN_NOT_OK(parquet::arrow::FromParquetSchema(footer->schema(), arrays,
                                                          footer->key_value_metadata(), &schema));
    // With the writer's Arrow types, a categorical column would be read as a dictionary, which
    // keeps every value so far and is copied into each batch. No option turns that off.
    const auto entries =
        std::const_pointer_cast<arrow::KeyValueMetadata>(footer->key_value_metadata());
    while (entries != nullptr && entries->Contains("ARROW:schema")) {
      ARROW_RETURN_NOT_OK(entries->Delete("ARROW:schema"));
    }
    ARROW_ASSIGN_OR_RAISE(reader_, builder.memory_pool(Pool())->properties(arrays)->Build());
    std::shared_ptr<arrow::Schema> plain;
    ARROW_RETURN_NOT_OK(reader_->GetSchema(&plain));
    return plain->WithMetadata(schema->metadata());
  }

  arrow::Status ForEachBatch(const std::vector<int>& columns, BatchVisitor visit) override {
    std::vector<int> leaves;
    for (const int column : columns) {
      AddLeaves(reader_->manifest().schema_fields.at(column), leaves);
    }
    const std::shared_ptr<parquet::FileMetaData> footer = reader_->parquet_reader()->metadata();
    int64_t rows = 0;
    for (int group = 0; group < footer->num_row_groups(); ++group) {
      reader_->set_batch_size(BatchRows(*footer->RowGroup(group), leaves));
      ARROW_ASSIGN_OR_RAISE(const auto batches, reader_->GetRecordBatchReader({group}, leaves));
      ARROW_RETURN_NOT_OK(Drain(*batches, [&](const arrow::RecordBatch& batch) {
        rows += batch.num_rows();
        return visit(batch);
      }));
    }
    // Arrow takes a column that ends early for the end of its group.
    if (rows == footer->num_rows()) return arrow::Status::OK();
    return arrow::Status::Invalid("it states ", footer->num_rows(), " rows, but holds ", rows);
  }

  std::unique_ptr<parquet::arrow::FileReader> reader_;
};

// An Arrow file or stream. It is mapped, so a batch of any size takes none of the process's own
// memory unless it is compressed, and the columns that are not in use are never touched.
class IpcFile : public BatchedFile {
 public:
  using BatchedFile::BatchedFile;

 private:
  // No `columns` stand for all of them.
  static arrow::ipc::IpcReadOptions Options(const std::vector<int>& columns) {
    arrow::ipc::IpcReadOptions options = arrow::ipc::IpcReadOptions::Defaults();
    options.memory_pool = Pool();
    options.included_fields = columns;
    options.use_threads = false;
    options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
    return options;
  }

  arrow::Result<std::shared_ptr<arrow::Schema>> ReadSchema() override {
    ARROW_ASSIGN_OR_RAISE(file_,
                          arrow::io::MemoryMappedFile::Open(path(), arrow::io::FileMode::READ));
    if (format() == ColumnarFormat::kArrowStream) {
      ARROW_ASSIGN_OR_RAISE(const auto stream,
                            arrow::ipc::RecordBatchStreamReader::Open(file_, Options({})));
      return stream->schema();
    }
    ARROW_ASSIGN_OR_RAISE(const auto reader,
                          arrow::ipc::RecordBatchFileReader::Open(file_, Options({})));
    return reader->schema();
  }

  arrow::Status ForEachBatch(const std::vector<int>& columns, BatchVisitor visit) override {
    if (format() == ColumnarFormat::kArrowStream) return ForEachBatchOfStream(columns, visit);
    ARROW_ASSIGN_OR_RAISE(const auto reader,
                          arrow::ipc::RecordBatchFileReader::Open(file_, Options(columns)));
    for (int index = 0; index < reader->num_record_batches(); ++index) {
      ARROW_ASSIGN_OR_RAISE(const auto batch, reader->ReadRecordBatch(index));
      ARROW_RETURN_NOT_OK(visit(*batch));
    }
    return arrow::Status::OK();
  }

  arrow::Status ForEachBatchOfStream(const std::vector<int>& columns, BatchVisitor visit) {
    ARROW_RETURN_NOT_OK(file_->Seek(0));
    ARROW_ASSIGN_OR_RAISE(const auto stream,
                          arrow::ipc::RecordBatchStreamReader::Open(file_, Options(columns)));
    ARROW_RETURN_NOT_OK(Drain(*stream, visit));
    ARROW_ASSIGN_OR_RAISE(const int64_t end, file_->Tell());
    ARROW_ASSIGN_OR_RAISE(const int64_t size, file_->GetSize());
    if (end == size) return arrow::Status::OK();
    return arrow::Status::Invalid("more follows the end of its stream, as if files were joined");
  }

  std::shared_ptr<arrow::io::MemoryMappedFile> file_;
};

absl::StatusOr<std::unique_ptr<ArrowFile>> Open(const std::string& path, ColumnarFormat format) {
  std::unique_ptr<BatchedFile> file;
  if (format == ColumnarFormat::kParquet) {
    file = std::make_unique<ParquetFile>(path, format);
  } else {
    file = std::make_unique<IpcFile>(path, format);
  }
  RETURN_IF_ERROR(file->Open());
  return std::unique_ptr<ArrowFile>(std::move(file));
}

}  // namespace

extern "C" const ArrowPlugin* ShoalArrowPlugin(int version) {
  static constexpr ArrowPlugin kPlugin = {Open};
  return version == kArrowPluginVersion ? &kPlugin : nullptr;
}

}  // namespace shoal
