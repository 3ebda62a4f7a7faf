// Checkpoints whose parts the servers write and read themselves.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"
#include "ps/checkpoint/disk_archive.h"
#include "ps/checkpoint/disk_parts.h"
#include "ps/checkpoint/testing/table_model.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
namespace fs = std::filesystem;

class PartsTest : public testing::Test {
 protected:
  // A model whose rows never expire, so that it may go on to any step.
  void UseLastingRows() {
    model_.index.manifest.parameters.SetTables({{.name = "weight", .width = 2}}, 5);
    model_.rows = {{}};
    model_.candidates = {{}};
    for (int id = 0; id < 200; ++id) model_.rows[0][id] = {{1, static_cast<float>(id)}};
  }

  int chunks() const { return ChunkLayout(model_.parameters()).buckets().end; }
  int64_t& step() { return model_.index.commit.position.step; }
  std::string Path(int64_t step, std::string_view name = "") const {
    return absl::StrCat(CheckpointPath(run_dir_, step), "/", name);
  }

  Archive::SaveTicket Begin(int shards, int64_t base_step = 0) {
    return archive_.BeginSave(model_.index.config, model_.index.manifest, model_.index.commit,
                              {shards, base_step});
  }
  PartSpec Spec(int shard, int shards, bool changes_only = false) const {
    return {model_.parameters(), model_.index.table_optimizer(), shard, shards, changes_only};
  }
  absl::Status End() {
    archive_.EndSave(/*whole=*/true);
    return UntilWritten([&] { return archive_.SaveOutcome().value_or(InProgress()); });
  }

  absl::StatusOr<PartReceipt> WritePart(const TableModel& source, uint64_t token,
                                        const PartSpec& part) {
    const std::unique_ptr<PartWriter> writer = parts_.Write(run_dir_, token, part);
    for (int chunk = part.shard; chunk < chunks(); chunk += part.shards) {
      writer->Add(chunk, source.State(chunk));
    }
    RETURN_IF_ERROR(
        UntilWritten([&] { return writer->Outcome() ? absl::OkStatus() : InProgress(); }));
    return writer->Outcome().value();
  }

  // Bit s of `blind` sends shard s through the archive. Returns the checkpoint's base step.
  int64_t Save(int shards, uint64_t blind, int64_t base_step = 0,
               const TableModel* changes = nullptr) {
    const Archive::SaveTicket ticket = Begin(shards, base_step);
    const TableModel& source = ticket.base_step != 0 ? *changes : model_;
    for (int shard = 0; shard < shards; ++shard) {
      if ((blind >> shard & 1) != 0) continue;
      const auto receipt =
          WritePart(source, ticket.token, Spec(shard, shards, ticket.base_step != 0));
      EXPECT_EQ(archive_.AdoptPart(shard, receipt.value()), absl::OkStatus());
    }
    for (const int chunk : model_.ShuffledChunks(blind)) {
      if ((blind >> chunk % shards & 1) != 0) archive_.Save(chunk, source.State(chunk));
    }
    EXPECT_EQ(End(), absl::OkStatus());
    return ticket.base_step;
  }

  // Goes on to the next step, which changes one row, and saves it.
  int64_t SaveNextStep(int64_t base_step) {
    ++step();
    model_.rows[0][step()].values[0] = 7;
    TableModel changes = model_;
    std::erase_if(changes.rows[0], [](const auto& row) { return row.second.values[0] != 7; });
    return Save(2, /*blind=*/step() % 2, base_step, &changes);
  }

  // Reads all chunks of the newest checkpoint as a server does, and compares them with the model.
  absl::Status Load(uint64_t fingerprint) {
    const std::unique_ptr<PartReader> reader =
        parts_.Read(run_dir_, step(), fingerprint, model_.ShuffledChunks(2));
    int loaded = 0;
    return UntilWritten([&]() -> absl::Status {
      ASSIGN_OR_RETURN(const std::vector<ChunkState> states, reader->Take());
      for (const ChunkState& state : states) {
        EXPECT_TRUE(state.values.bytes() == model_.State(state.chunk).bytes()) << state.chunk;
        ++loaded;
      }
      return loaded == chunks() ? absl::OkStatus() : InProgress();
    });
  }
  absl::Status Resume() {
    RETURN_IF_ERROR(archive_.OpenNewest().status());
    return Load(archive_.OpenedFingerprint());
  }

  const std::string run_dir_ =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  TableModel model_ = TableModel::Random(0, run_dir_);
  std::vector<std::string> warnings_;
  DiskArchive archive_{{.locate = [this] { return run_dir_; },
                        .warn = [this](std::string_view line) { warnings_.emplace_back(line); }}};
  DiskParts parts_{[] {}};
};

TEST_F(PartsTest, AnyMixOfSeeingAndBlindServersGivesTheModelBack) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    model_ = TableModel::Random(seed, run_dir_);
    if (seed % 3 == 0 && !model_.flat.empty()) model_.index.manifest.parameters.SetTables({}, 0);
    Save(1 + static_cast<int>(seed % 5), std::mt19937_64(seed)());
    ASSERT_EQ(Resume(), absl::OkStatus());
    std::vector<float> flat(model_.flat.size());
    ASSERT_TRUE(Checkpoint::Open(Path(9)).value().ReadWeights(0, absl::MakeSpan(flat)).ok());
    EXPECT_EQ(flat, model_.flat);
    EXPECT_THAT(ListFolder(CheckpointsFolder(run_dir_)).value(), ElementsAre("step-9"));
  }
  EXPECT_TRUE(absl::IsNotFound(Load(archive_.OpenedFingerprint() + 2)));
}

TEST_F(PartsTest, OneShardWithoutTablesWritesFormat1InAnyOrder) {
  ParameterList parameters;
  parameters.Add("first", {700'001}, /*decays=*/true);
  parameters.Add("frozen", {300'003}, /*decays=*/true);
  parameters.Add("last", {500'005}, /*decays=*/true);
  parameters.Freeze(1);
  model_.index.manifest.parameters = parameters;
  model_.flat.resize(parameters.total_size());
  std::ranges::generate(model_.flat, std::minstd_rand(1));
  for (const uint64_t blind : {0, 1}) {
    Save(1, blind);
    ASSERT_EQ(Resume(), absl::OkStatus());
    EXPECT_THAT(ReadFile(Path(9, kIndexFile), 1 << 20).value(), HasSubstr(R"("format": 1)"));
    const std::string checksums = ReadFile(Path(9, kChecksumFile), 1 << 20).value();
    for (const std::string_view name : kArrayFiles) {
      EXPECT_THAT(checksums, HasSubstr(ChecksumLine(Path(9), name).value()));
    }
    EXPECT_TRUE(ReadFile(Path(9, kArrayFiles[0]), 1 << 24)
                    .value()
                    .ends_with(std::string_view(reinterpret_cast<const char*>(model_.flat.data()),
                                                model_.flat.size() * sizeof(float))));
  }
}

TEST_F(PartsTest, AServerThatWasGivenUpOnReachesNoCheckpoint) {
  UseLastingRows();
  const uint64_t token = Begin(1).token;
  PartFiles stale = PartFiles::Create(PartsFolder(run_dir_, token), Spec(0, 1)).value();
  EXPECT_FALSE(archive_.AdoptPart(0, {}).ok());
  for (const int chunk : model_.ShuffledChunks(1)) archive_.Save(chunk, model_.State(chunk));
  ASSERT_EQ(End(), absl::OkStatus());

  TableModel other = model_;
  other.rows[0].clear();
  std::ranges::fill(other.flat, -1);
  for (int chunk = 0; chunk < chunks(); ++chunk) {
    ASSERT_EQ(stale.Write({{chunk, 9, other.State(chunk)}}), absl::OkStatus());
  }
  EXPECT_TRUE(absl::IsNotFound(WritePart(other, token, Spec(0, 1)).status()));
  EXPECT_EQ(Resume(), absl::OkStatus());
  EXPECT_THAT(ListFolder(CheckpointsFolder(run_dir_)).value(), ElementsAre("step-9"));
}

TEST_F(PartsTest, DamageToAnyByteIsFoundByTheServerAndDecidedByTheArchive) {
  UseLastingRows();
  model_.index.manifest.parameters.Add("more", {300}, /*decays=*/true);
  model_.flat.resize(model_.parameters().total_size());
  std::mt19937 random(1);
  for (const char* name : {"state-0.bin", "state-1.bin", "rows-0.bin", "changes-1.bin"}) {
    SCOPED_TRACE(name);
    SaveNextStep(0);
    ASSERT_NE(SaveNextStep(step()), 0);
    std::string content = ReadFile(Path(step(), name), 1 << 20).value();
    content[random() % content.size()] ^= 1;
    ASSERT_TRUE(WriteFileAtomically(Path(step(), name), content).ok());
    EXPECT_TRUE(absl::IsDataLoss(Checkpoint::Open(Path(step())).status()));
    EXPECT_TRUE(absl::IsDataLoss(Resume()));
    EXPECT_TRUE(PathExists(Path(step())));

    warnings_.clear();
    absl::Status read;
    for (int chunk = 0; chunk < chunks() && read.ok(); ++chunk) {
      read = archive_.Read(chunk).status();
    }
    EXPECT_TRUE(absl::IsDataLoss(read));
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr(absl::StrCat(name, ": its checksum"))));
    EXPECT_EQ(archive_.OpenNewest().value()->position.step, step() - 1);
  }
}

TEST_F(PartsTest, CheckpointsShareRowsAndOneThatSharesNoneIsKept) {
  UseLastingRows();
  model_.index.config.checkpoint.keep = 2;
  EXPECT_EQ(SaveNextStep(0), 0);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(SaveNextStep(10), 10);
  EXPECT_THAT(CheckpointSteps(run_dir_), ElementsAre(13, 12));
  EXPECT_EQ(fs::hard_link_count(Path(13, "rows-1.bin")), 2);
  EXPECT_LT(10 * fs::file_size(Path(13, "changes-1.bin")), fs::file_size(Path(13, "rows-1.bin")));
  EXPECT_EQ(Resume(), absl::OkStatus());

  EXPECT_EQ(SaveNextStep(0), 0);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(SaveNextStep(14), 14);
  EXPECT_THAT(CheckpointSteps(run_dir_), ElementsAre(16, 15, 13));

  // Rows that have been cut or removed are not shared any further.
  fs::resize_file(Path(16, "rows-1.bin"), 8);
  EXPECT_EQ(SaveNextStep(14), 0);
  EXPECT_EQ(Resume(), absl::OkStatus());
  fs::remove_all(Path(17));
  EXPECT_EQ(SaveNextStep(17), 0);
  EXPECT_EQ(Resume(), absl::OkStatus());
}

TEST(DirectFile, AnyRangesAtAnyAddressesComeBack) {
  std::mt19937_64 random(1);
  constexpr int64_t kBytes = 6 << 20;
  const std::shared_ptr<char[]> source = AllocatePages(kBytes + 1);
  const std::shared_ptr<char[]> copy = AllocatePages(kBytes + 1);
  std::generate_n(source.get(), kBytes + 1, std::ref(random));
  const auto cut = [&](auto move) {
    for (int64_t end = kBytes, size = 0; end > 0; end -= size) {
      size = std::min<int64_t>(end, 1 + random() % (random() % 2 == 0 ? 5000 : 3 << 20));
      ASSERT_EQ(move(end - size, size), absl::OkStatus());
    }
  };
  for (const int shift : {0, 1}) {
    const std::string path = absl::StrCat(testing::TempDir(), "direct", shift);
    DirectFile file(FileDescriptor::Open(path, O_RDWR | O_CREAT).value());
    const std::string_view bytes(source.get() + shift, kBytes);
    cut([&](int64_t at, size_t size) { return file.WriteAt(at, bytes.substr(at, size)); });
    cut([&](int64_t at, size_t size) { return file.ReadAt(at, {copy.get() + shift + at, size}); });
    EXPECT_TRUE(std::string_view(copy.get() + shift, kBytes) == bytes);
    EXPECT_TRUE(ReadFile(path, kBytes).value() == bytes);
    EXPECT_FALSE(file.ReadAt(kBytes / 2, {copy.get(), kBytes}).ok());
  }
}

}  // namespace
}  // namespace shoal::ps
