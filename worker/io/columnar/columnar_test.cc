// tests/parity/test_columnar.py has the files that pyarrow, pandas and `datasets` write.
#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/json/from_string.h>
#include <arrow/memory_pool.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <parquet/arrow/writer.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>

#include "absl/log/check.h"
#include "common/base/status_macros.h"
#include "worker/io/columnar/columnar_file.h"
#include "worker/io/testing/fixtures.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;

struct TestColumn {
  std::string name;
  std::shared_ptr<arrow::DataType> type;
  std::string values;  // A JSON array.
};

std::shared_ptr<arrow::Table> MakeTable(const std::vector<TestColumn>& columns,
                                        const std::string& features = "{}") {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const TestColumn& column : columns) {
    fields.push_back(arrow::field(column.name, column.type));
    arrays.push_back(arrow::json::ArrayFromJSONString(column.type, column.values).ValueOrDie());
  }
  const auto metadata =
      arrow::key_value_metadata({"huggingface"}, {R"({"info": {"features": )" + features + "}}"});
  return arrow::Table::Make(arrow::schema(fields, metadata), arrays);
}

std::shared_ptr<arrow::Table> TableOfEveryKind() {
  const auto answers = arrow::struct_({arrow::field("text", arrow::list(arrow::utf8())),
                                       arrow::field("start", arrow::list(arrow::int32()))});
  return MakeTable(
      {{"text", arrow::large_utf8(), R"(["é", null, ""])"},
       {"label", arrow::int64(), "[1, 0, -1]"},
       {"tags", arrow::list(arrow::int8()), "[[1, -1], [], null]"},
       {"score", arrow::float32(), "[0.1, NaN, 3]"},
       {"flag", arrow::boolean(), "[true, false, null]"},
       {"kind", arrow::dictionary(arrow::int8(), arrow::utf8()), R"(["b", "a", "b"])"},
       {"answers", answers, R"([{"text": ["a"], "start": [4]}, {"text": [], "start": []}, null])"},
       {"day", arrow::date32(), "[0, 31, null]"}},
      R"({"label": {"_type": "ClassLabel", "names": ["no", "maybe"]},
          "tags": {"_type": "List", "feature": {"_type": "ClassLabel", "names": ["O", "B"]}}})");
}

class ColumnarTest : public testing::TestWithParam<ColumnarFormat> {
 protected:
  ColumnarTest() {
    setenv("SHOAL_ARROW_PLUGIN", "worker/io/columnar/plugin/libshoal_arrow.so", /*replace=*/1);
  }

  // Returns the bytes of a file with one row group or batch.
  static std::string Bytes(const std::shared_ptr<arrow::Table>& table) {
    const auto sink = arrow::io::BufferOutputStream::Create().ValueOrDie();
    if (GetParam() == ColumnarFormat::kParquet) {
      CHECK(parquet::arrow::WriteTable(
                *table, arrow::default_memory_pool(), sink, table->num_rows(),
                parquet::default_writer_properties(),
                parquet::ArrowWriterProperties::Builder().store_schema()->build())
                .ok());
    } else {
      const auto writer = GetParam() == ColumnarFormat::kArrowFile
                              ? arrow::ipc::MakeFileWriter(sink, table->schema()).ValueOrDie()
                              : arrow::ipc::MakeStreamWriter(sink, table->schema()).ValueOrDie();
      CHECK(writer->WriteTable(*table).ok() && writer->Close().ok());
    }
    return sink->Finish().ValueOrDie()->ToString();
  }

  absl::StatusOr<ColumnarFile> Open(std::string_view bytes, std::string_view name = "a.arrow") {
    const std::string path = folder_.Write(name, bytes);
    ASSIGN_OR_RETURN(const std::optional<ColumnarFormat> format, FindColumnarFormat(path, "auto"));
    return ColumnarFile::Open(path, format.value());
  }

  // Returns each row as JSON. No `columns` stand for all of them.
  absl::StatusOr<std::vector<std::string>> Rows(std::string_view bytes,
                                                std::vector<int> columns = {}) {
    ASSIGN_OR_RETURN(const ColumnarFile file, Open(bytes));
    if (columns.empty()) {
      columns.resize(file.columns().size());
      std::iota(columns.begin(), columns.end(), 0);
    }
    std::vector<std::string> rows;
    RETURN_IF_ERROR(file.ForEachRow(columns, [&](int64_t row, absl::Span<Json> cells) {
      EXPECT_EQ(row, std::ssize(rows));
      // This throws if a string is not UTF-8.
      rows.push_back(Json(Json::array_t(cells.begin(), cells.end())).dump());
      return absl::OkStatus();
    }));
    return rows;
  }

  ScratchFolder folder_;
};

TEST_P(ColumnarTest, ReadsEveryKindOfCell) {
  const std::string bytes = Bytes(TableOfEveryKind());
  EXPECT_THAT(
      Rows(bytes).value(),
      ElementsAre(
          R"(["é","maybe",["B",null],0.1,true,"b",{"start":[4],"text":["a"]},"1970-01-01"])",
          R"([null,"no",[],null,false,"a",{"start":[],"text":[]},"1970-02-01"])",
          R"(["",null,null,3.0,null,"b",null,null])"));
  EXPECT_EQ(Rows(bytes, {5, 1, 7, 1}).value().front(), R"(["b","maybe","1970-01-01","maybe"])");
  const ColumnarFile file = Open(bytes, "named.csv").value();
  EXPECT_THAT(file.columns()[2].class_names, ElementsAre("O", "B"));
  EXPECT_TRUE(file.columns()[2].is_list);
  EXPECT_EQ(file.columns()[5].kind, ColumnKind::kText);
}

TEST_P(ColumnarTest, NamesTheRowOfABadCellButOnlyInAColumnInUse) {
  const std::string bytes =
      Bytes(MakeTable({{"words", arrow::list(arrow::utf8()), "[[\"a\"], [\"b\", \"caf\xe9\"]]"},
                       {"label", arrow::int32(), "[0, 2]"},
                       {"id", arrow::int32(), "[7, 8]"}},
                      R"({"label": {"_type": "ClassLabel", "names": ["x", "y"]}})"));
  EXPECT_THAT(Rows(bytes, {0}), IsBadInput(R"(row 2: "words" is not text in UTF-8: "caf\xe9")"));
  EXPECT_THAT(Rows(bytes, {1}), IsBadInput(R"(row 2: "label" holds 2, but the file names only)"));
  EXPECT_THAT(Rows(bytes, {2}).value(), ElementsAre("[7]", "[8]"));
}

TEST_P(ColumnarTest, ShardsMustAgreeAboutTheColumnsInUse) {
  const auto shard = [&](const char* name, const std::shared_ptr<arrow::DataType>& type,
                         const std::string& features) {
    const auto table = MakeTable({{"id", arrow::int32(), "[1]"}, {"y", type, "[null]"}}, features);
    return Open(Bytes(table), name).value();
  };
  ShardCheck check;
  EXPECT_EQ(check.Add(shard("a", arrow::int8(), "{}"), {0, 1}), absl::OkStatus());
  EXPECT_EQ(check.Add(shard("b", arrow::float64(), "{}"), {0, 1}), absl::OkStatus());
  EXPECT_EQ(check.Add(shard("c", arrow::utf8(), "{}"), {0}), absl::OkStatus());
  EXPECT_THAT(check.Add(shard("d", arrow::utf8(), "{}"), {0, 1}),
              IsBadInput(R"(/d: column "y" has the type "string", but in )"));
  const std::string classes = R"({"y": {"_type": "ClassLabel", "names": ["p", "q"]}})";
  EXPECT_THAT(check.Add(shard("e", arrow::int8(), classes), {1}),
              IsBadInput(R"(/e: column "y" has the classes p, q, but in )"));
}

TEST_P(ColumnarTest, AFileThatIsCutAnywhereIsRefused) {
  const std::string bytes = Bytes(TableOfEveryKind());
  for (size_t size = 8; size < bytes.size(); size += 8) {
    EXPECT_THAT(Rows(bytes.substr(0, size)), IsBadInput("a.arrow: ")) << size;
  }
  EXPECT_THAT(Rows(bytes.substr(0, bytes.size() / 2)), IsBadInput("file was cut short"));
  if (GetParam() == ColumnarFormat::kArrowStream) {
    EXPECT_THAT(Rows(bytes + bytes), IsBadInput("as if files were joined"));
  }
}

TEST_P(ColumnarTest, DamageGivesRowsOrAMessage) {
  const std::string sound = Bytes(TableOfEveryKind());
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string bytes = sound;
    for (int changes = 1 + round % 3; changes > 0; --changes) {
      bytes[random() % bytes.size()] = static_cast<char>(round % 2 == 0 ? random() : random() % 8);
    }
    const absl::Status status = Rows(bytes).status();
    if (status.ok()) continue;
    ++refused;
    EXPECT_THAT(status, IsBadInput("a.arrow: ")) << round;
  }
  EXPECT_GT(refused, 100);
}

TEST_P(ColumnarTest, OneHugeGroupIsReadInLittleMemory) {
  constexpr int kRows = 200'000;
  arrow::StringBuilder texts;
  for (int row = 0; row < kRows; ++row) {
    CHECK(texts.Append(std::to_string(row) + std::string(150, 'x')).ok());
  }
  const auto table = arrow::Table::Make(arrow::schema({arrow::field("text", arrow::utf8())}),
                                        arrow::ArrayVector{texts.Finish().ValueOrDie()});
  const ColumnarFile file = Open(Bytes(table)).value();

  // The plug-in allocates from the system's pool. The column holds 30 MB.
  const int64_t before = arrow::system_memory_pool()->bytes_allocated();
  int64_t most = 0;
  int64_t rows = 0;
  const absl::Status status = file.ForEachRow({0}, [&](int64_t /*row*/, absl::Span<Json>) {
    most = std::max(most, arrow::system_memory_pool()->bytes_allocated() - before);
    ++rows;
    return absl::OkStatus();
  });
  EXPECT_EQ(status, absl::OkStatus());
  EXPECT_EQ(rows, kRows);
  EXPECT_LT(most, 10 << 20);
}

INSTANTIATE_TEST_SUITE_P(Formats, ColumnarTest,
                         testing::Values(ColumnarFormat::kParquet, ColumnarFormat::kArrowFile,
                                         ColumnarFormat::kArrowStream));

TEST(FindColumnarFormat, NamesForeignFiles) {
  const ScratchFolder folder;
  const auto find = [&](const char* name, std::string_view bytes, const char* format = "auto") {
    return FindColumnarFormat(folder.Write(name, bytes), format);
  };
  EXPECT_THAT(find("a.parquet", "text,label\na,1\n"),
              IsBadInput(R"(is not a Parquet or Arrow file, for it begins with "text,label")"));
  EXPECT_THAT(find("a.parquet", "version https://git-lfs.github.com/spec/v1\n"),
              IsBadInput("is a Git LFS pointer"));
  EXPECT_THAT(find("a.parquet.gz", Gzipped("PAR1\x15 PAR1")), IsBadInput("and not packed"));
  EXPECT_THAT(find("a.PARQUET", ""), IsBadInput("is empty"));
  EXPECT_THAT(find("a.csv", "a,b\n", "parquet"), IsBadInput("leave data.format out"));
  EXPECT_EQ(find("a.parquet", "a,b\n", "csv").value(), std::nullopt);
  EXPECT_EQ(find("genes.txt", "PAR1 binds PAR1").value(), std::nullopt);
}

}  // namespace
}  // namespace shoal
