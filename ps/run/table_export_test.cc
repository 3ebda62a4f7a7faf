// Exports of models with tables, against what follows from the rows in plain maps.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/folders.h"
#include "common/tables/initial_rows.h"
#include "common/tensors/safetensors_reader.h"
#include "common/tensors/table_names.h"
#include "ps/checkpoint/testing/table_model.h"
#include "ps/run/export_room.h"
#include "ps/run/model_writer.h"
#include "ps/run/row_merge.h"

namespace shoal::ps {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Folder(uint64_t seed) {
  return absl::StrCat(testing::TempDir(),
                      testing::UnitTest::GetInstance()->current_test_info()->name(), seed);
}

template <typename Number>
std::string BytesOf(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

std::string ExpectedIds(const TableModel& model, int table) {
  std::vector<int64_t> ids;
  for (const auto& [id, row] : model.rows[table]) ids.push_back(id);
  return BytesOf(ids);
}

std::string ExpectedRows(const TableModel& model, int table) {
  const TableSpec& spec = model.parameters().tables()[table];
  std::map<int64_t, TableModel::Row> rows = model.rows[table];
  for (int64_t id = 0; id < spec.rows.value_or(0); ++id) {
    if (rows.contains(id)) continue;
    rows[id].values.resize(spec.width);
    InitialRows(model.index.config.seed, spec).Write(id, rows[id].values.data());
  }
  std::string bytes;
  for (const auto& [id, row] : rows) bytes += BytesOf(row.values);
  return bytes;
}

ModelWriter NewWriter(const TableModel& model, const std::string& folder) {
  return ModelWriter::Create(folder, model.index.manifest, model.index.config.seed).value();
}

void Send(const TableModel& model, int chunk, ModelWriter& writer) {
  const ChunkLayout layout(model.parameters());
  const Payload weights = model.Weights(chunk);
  ASSERT_EQ(layout.Contains(chunk) ? writer.Write(layout.Offset(chunk), weights.As<float>())
                                   : writer.WriteBucket(chunk - layout.buckets().begin, weights),
            absl::OkStatus());
}

// Returns the path of the weights.
std::string Export(const TableModel& model, const std::string& folder) {
  ModelWriter writer = NewWriter(model, folder);
  for (const int chunk : model.ShuffledChunks(folder.size())) Send(model, chunk, writer);
  EXPECT_EQ(writer.Finish(), absl::OkStatus());
  EXPECT_EQ(writer.Publish(), absl::OkStatus());
  EXPECT_THAT(ListFolder(folder).value(), ElementsAre(kDefaultWeightsFile));
  EXPECT_EQ(writer.WeightsChecksumLine(), ChecksumLine(folder, kDefaultWeightsFile));
  return absl::StrCat(folder, "/", kDefaultWeightsFile);
}

std::string Content(const std::string& path) { return ReadFile(path, 1 << 24).value(); }

TEST(TableExport, HasEveryRowInOrderUnderEveryNameAndAligned) {
  int empty_tables = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const TableModel model = TableModel::Random(seed, Folder(seed));
    const SafetensorsFile file = SafetensorsFile::Open(Export(model, Folder(seed))).value();
    std::map<std::string, StoredTensor> left = file.tensors();
    const auto expect = [&left](const std::string& name, std::string_view dtype, size_t alignment,
                                const std::vector<int64_t>& shape, const std::string& bytes) {
      const StoredTensor tensor = left.at(name);
      EXPECT_EQ(std::tie(tensor.dtype, tensor.shape), std::tie(dtype, shape)) << name;
      EXPECT_TRUE(tensor.bytes == bytes) << name;
      EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.bytes.data()) % alignment, 0U) << name;
      left.erase(name);
    };
    for (int index = 0; const TableSpec& table : model.parameters().tables()) {
      const int64_t rows = table.rows.value_or(std::ssize(model.rows[index]));
      empty_tables += rows == 0 ? 1 : 0;
      std::vector<std::string> names = table.aliases;
      names.push_back(table.name);
      for (const std::string& name : names) {
        expect(name, "F32", 4, {rows, table.width}, ExpectedRows(model, index));
        if (!table.rows) expect(NameOfIds(name), "I64", 8, {rows}, ExpectedIds(model, index));
      }
      ++index;
    }
    for (const Parameter& tensor : model.parameters().tensors()) {
      const auto first = model.flat.begin() + tensor.offset;
      const auto end = first + tensor.size;
      std::vector<std::string> names = tensor.aliases;
      names.push_back(tensor.name);
      for (const std::string& name : names) {
        if (tensor.export_type == ExportType::kF32) {
          expect(name, "F32", 4, tensor.shape, BytesOf(std::vector<float>(first, end)));
        } else if (tensor.export_type == ExportType::kI64) {
          expect(name, "I64", 8, tensor.shape, BytesOf(std::vector<int64_t>(first, end)));
        } else {
          expect(name, "U8", 1, tensor.shape, BytesOf(std::vector<uint8_t>(first, end)));
        }
      }
    }
    EXPECT_TRUE(left.empty());
  }
  EXPECT_GT(empty_tables, 0);
}

TEST(TableExport, HasTheSameBytesFromAnyBucketsFromACheckpointAndFromACopy) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    TableModel model = TableModel::Random(seed, Folder(seed));
    const std::string path = Export(model, Folder(seed) + "/sent");
    const auto expect_same_from = [&](const auto& source) {
      ModelWriter writer = NewWriter(model, Folder(seed) + "/copied");
      ASSERT_EQ(writer.CopyFrom(source), absl::OkStatus());
      ASSERT_EQ(writer.Publish(), absl::OkStatus());
      EXPECT_TRUE(Content(Folder(seed) + "/copied/model.safetensors") == Content(path));
    };
    const ModelReader reader =
        ModelReader::Open(FileDescriptor::Open(path, O_RDONLY).value(), path, model.parameters())
            .value();
    std::vector<float> flat(model.flat.size());
    ASSERT_EQ(reader.Read(0, absl::MakeSpan(flat)), absl::OkStatus());
    EXPECT_EQ(flat, model.flat);
    expect_same_from(reader);

    ASSERT_EQ(
        seed % 4 == 0 ? model.SaveInFormat2() : model.SaveCheckpoint(static_cast<int>(seed % 4)),
        absl::OkStatus());
    expect_same_from(Checkpoint::Open(CheckpointPath(Folder(seed), 9)).value());

    model.index.manifest.parameters.SetTables(model.parameters().tables(), 13);
    EXPECT_TRUE(Content(Export(model, Folder(seed) + "/other")) == Content(path));
  }
}

TEST(TableExport, AMergeGivesTheSameWithBuffersOfAnySize) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const TableModel model = TableModel::Random(seed, Folder(seed));
    BucketFile spool(BulkFile::CreateSpool(testing::TempDir() + "spool").value(),
                     model.parameters(), WeightsForm(model.parameters().tables()));
    const int first = ChunkLayout(model.parameters()).buckets().begin;
    for (int bucket = 0; bucket < spool.buckets(); ++bucket) {
      ASSERT_EQ(spool.Append(bucket, model.Weights(first + bucket)), absl::OkStatus());
    }
    std::string merged;
    const auto sink = [&merged](std::string_view bytes) {
      merged += bytes;
      return absl::OkStatus();
    };
    for (int table = 0; table < std::ssize(model.rows); ++table) {
      for (const int64_t buffer_bytes : {0, 100, 300, 1000, 3000}) {
        SCOPED_TRACE(absl::StrCat(seed, " ", table, " ", buffer_bytes));
        ASSERT_TRUE(MergeIds(spool, table, sink, buffer_bytes).ok());
        EXPECT_TRUE(std::exchange(merged, "") == ExpectedIds(model, table));
        ASSERT_TRUE(MergeRows(spool, table, model.index.config.seed, sink, buffer_bytes).ok());
        EXPECT_TRUE(std::exchange(merged, "") == ExpectedRows(model, table));
      }
    }
  }
}

TEST(TableExport, ATableThatTakesManyPiecesIsWhole) {
  TableModel model = TableModel::Random(0, Folder(0));
  model.index.manifest.parameters.SetTables(
      {{.name = "weight", .rows = 700, .width = 1001, .init_std = 1}}, 5);
  model.rows = {{{261, {std::vector<float>(1001, 2)}}, {699, {std::vector<float>(1001, 3)}}}};
  const SafetensorsFile file = SafetensorsFile::Open(Export(model, Folder(0))).value();
  EXPECT_TRUE(file.tensors().at("weight").bytes == ExpectedRows(model, 0));
}

TEST(TableExport, OneThatLacksABucketOrIsStoppedLeavesNothing) {
  const TableModel model = TableModel::Random(1, Folder(1));
  const int last = ChunkLayout(model.parameters()).buckets().end - 1;
  {
    ModelWriter writer = NewWriter(model, Folder(1));
    for (int chunk = 0; chunk < last; ++chunk) Send(model, chunk, writer);
    EXPECT_TRUE(absl::IsInternal(writer.Finish()));
    Send(model, last, writer);
    EXPECT_FALSE(writer.WriteBucket(model.parameters().buckets() - 1, model.Weights(last)).ok());
    std::stop_source stop;
    stop.request_stop();
    EXPECT_TRUE(absl::IsCancelled(writer.Finish(stop.get_token())));
  }
  EXPECT_THAT(ListFolder(Folder(1)).value(), testing::IsEmpty());
}

TEST(TableExport, OneThatCannotFitIsRefusedBeforeItIsWritten) {
  Manifest manifest;
  manifest.parameters.SetTables({{.name = "small.weight", .rows = 5, .width = 4},
                                 {.name = "huge.weight", .rows = 1LL << 40, .width = 1 << 16},
                                 {.name = "any.weight", .width = 1 << 16}},
                                64);
  const absl::Status refusal = ModelWriter::Create(Folder(0), manifest, 0).status();
  EXPECT_TRUE(absl::IsInvalidArgument(refusal));
  EXPECT_THAT(refusal.message(),
              AllOf(HasSubstr(R"(table "huge.weight")"), HasSubstr("num_embeddings=None")));
  EXPECT_TRUE(absl::IsResourceExhausted(
      CheckRoomForExport(Folder(0), manifest.parameters, {5, 0, 1LL << 40})));
}

}  // namespace
}  // namespace shoal::ps
