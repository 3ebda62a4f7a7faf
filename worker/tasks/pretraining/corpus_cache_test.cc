#include "worker/tasks/pretraining/corpus_cache.h"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <sstream>
#include <thread>

#include "absl/strings/match.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/testing/tiny_tokenizers.h"
#include "worker/io/tokenizer/spec_reader.h"
#include "worker/tasks/pretraining/build_lock.h"
#include "worker/tasks/pretraining/corpus_tokenizer.h"
#include "worker/tasks/pretraining/test_support.h"

namespace shoal::pretraining {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr int kVocabulary = 100;

struct Text {
  std::string text;
  std::vector<int32_t> ids;
};

Text RandomText(std::mt19937& random, int documents, int max_words) {
  constexpr const char* kSpaces[] = {" ", " ", "  ", "\t", "\n", " \n ", "\u00a0"};
  constexpr const char* kBreaks[] = {"\n\n", "\n \n", " \n\t\n\n\n", "\n\u3000\n"};
  Text result = {.text = Between(random, 0, 1) == 0 ? "" : "\n \n"};
  for (int document = 0; document < documents; ++document) {
    if (document > 0) {
      result.text += kBreaks[Between(random, 0, 3)];
      result.ids.push_back(kSepId);
    }
    for (int words = Between(random, 1, max_words); words > 0; --words) {
      result.ids.push_back(Between(random, kFirstWordId, kVocabulary - 1));
      absl::StrAppend(&result.text, "w", result.ids.back(),
                      words > 1 ? kSpaces[Between(random, 0, 6)] : "");
    }
  }
  return result;
}

std::vector<int32_t> IdsOf(const TokenFile& file) {
  std::vector<int32_t> ids(file.header().ids);
  for (int64_t i = 0; i < std::ssize(ids); ++i) ids[i] = file.At(i);
  return ids;
}

TEST(CorpusTokenizerTest, IdsFollowNeitherThreadsNorChunks) {
  std::mt19937 random(1);
  for (int round = 0; round < 30; ++round) {
    const int documents = Between(random, 1, 12);
    const Text expected = RandomText(random, documents, 12);
    std::vector<int32_t> ids;
    CorpusTokenizer tokenizer(TestTokenizer(kVocabulary), Between(random, 1, 5),
                              Between(random, 1, 40), [&](absl::Span<const int32_t> more) {
                                ids.insert(ids.end(), more.begin(), more.end());
                                return absl::OkStatus();
                              });
    for (std::string_view rest = expected.text; !rest.empty();) {
      const size_t space = rest.find_first_of(" \t\n", Between(random, 0, 3));
      const std::string_view block = rest.substr(0, space == rest.npos ? space : space + 1);
      ASSERT_EQ(tokenizer.Add(block), absl::OkStatus());
      rest.remove_prefix(block.size());
    }
    ASSERT_EQ(tokenizer.Finish(), absl::OkStatus());
    EXPECT_EQ(ids, expected.ids) << expected.text;
    EXPECT_EQ(tokenizer.documents(), documents);
  }
}

TEST(CorpusTokenizerTest, BpeTakesALineBreakForASpace) {
  const ScratchFolder folder;
  const TokenizerSpec spec =
      ReadTokenizerFile(folder.Write("tokenizer.json", TinyBpeJson()), std::nullopt).value().spec;
  const std::vector<int32_t> expected = Tokenizer(spec).Tokenize("ab   a ab's a</s>b ab</s>a");
  std::mt19937 random(2);
  for (int round = 0; round < 30; ++round) {
    std::vector<int32_t> ids;
    CorpusTokenizer tokenizer(spec, 2, Between(random, 1, 12), [&](absl::Span<const int32_t> more) {
      ids.insert(ids.end(), more.begin(), more.end());
      return absl::OkStatus();
    });
    for (std::string_view rest = " \n  ab   a  \nab's\n a\n \n\nb ab \n\n a "; !rest.empty();) {
      const size_t length = rest.find_first_of(" \n", Between(random, 0, 3));
      const std::string_view block = rest.substr(0, std::min(length, rest.size()) + 1);
      ASSERT_EQ(tokenizer.Add(block), absl::OkStatus());
      rest.remove_prefix(block.size());
    }
    ASSERT_EQ(tokenizer.Finish(), absl::OkStatus());
    EXPECT_EQ(ids, expected);
  }
}

class CorpusCacheTest : public testing::Test {
 protected:
  void Use(std::string_view text) { corpus_.paths = {folder_.Write("a.txt", text)}; }

  absl::StatusOr<TokenFile> Open() {
    log_.str("");
    return OpenCorpus(corpus_, tokenizer_, options_);
  }

  bool Builds() { return Open().ok() && absl::StrContains(log_.str(), "Tokenised"); }

  std::vector<std::string> CacheFiles(std::string_view extension) const {
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::directory_iterator(options_.folder)) {
      if (entry.path().extension().string().starts_with(extension)) paths.push_back(entry.path());
    }
    return paths;
  }

  // The wait status of a process whose files may not grow beyond `bytes`.
  static int RunWithFileLimit(rlim_t bytes, const std::function<bool()>& body) {
    const pid_t child = fork();
    if (child == 0) {
      const rlimit size = {bytes, bytes};
      setrlimit(RLIMIT_FSIZE, &size);
      _exit(body() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  static void Overwrite(const std::string& path, int64_t offset, std::string_view bytes) {
    std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).seekp(offset) << bytes;
  }

  std::mt19937 random_{2};
  ScratchFolder folder_;
  std::ostringstream log_;
  TokenizerSpec tokenizer_ = TestTokenizer(kVocabulary);
  Corpus corpus_ = {.name = "corpus"};
  CacheOptions options_ = {.folder = folder_.path() + "/cache", .threads = 2, .log = &log_};
};

TEST_F(CorpusCacheTest, BlankLinesAndFileEndsSeparateDocuments) {
  corpus_.paths = {folder_.Write("a.txt", "\xEF\xBB\xBFw10 W11s\r\nw12\r\n \r\nw13"),
                   folder_.Write("b.txt", ""), folder_.Write("c.gz", Gzipped("w14 what\n\n\n"))};
  const TokenFile file = Open().value();
  EXPECT_THAT(IdsOf(file), ElementsAre(10, 11, kSuffixId, 12, kSepId, 13, kSepId, 14, kUnkId));
  EXPECT_EQ(file.header().documents, 3);
  EXPECT_EQ(file.header().unknown, 1);
}

TEST_F(CorpusCacheTest, HoldsIdsOfLargeVocabularies) {
  for (const int size : {65'536, 65'537}) {
    tokenizer_ = TestTokenizer(size);
    Use(absl::StrCat("w10 w", size - 1));
    EXPECT_THAT(IdsOf(Open().value()), ElementsAre(10, size - 1));
  }
}

TEST_F(CorpusCacheTest, FileDoesNotFollowThreadCount) {
  Text expected = RandomText(random_, 300, 2000);
  for (int i = 0; i < 300'000; ++i) {  // A line that is longer than a block.
    expected.text += " w10";
    expected.ids.push_back(10);
  }
  Use(expected.text);
  std::string first;
  for (const int threads : {1, 5}) {
    options_.threads = threads;
    const TokenFile file = Open().value();
    EXPECT_TRUE(IdsOf(file) == expected.ids);
    const std::string bytes = ReadFile(file.path(), INT32_MAX).value();
    if (first.empty()) first = bytes;
    EXPECT_TRUE(bytes == first);
    std::filesystem::remove(file.path());
  }
}

TEST_F(CorpusCacheTest, SecondStartReadsNoTextAndWritesNothing) {
  Use("w10 w11");
  ASSERT_TRUE(Builds());
  const auto time = std::filesystem::last_write_time(corpus_.paths[0]);
  Use("w12 w13");
  std::filesystem::last_write_time(corpus_.paths[0], time);
  std::filesystem::remove(CacheFiles(".lock").at(0));
  EXPECT_THAT(IdsOf(Open().value()), ElementsAre(10, 11));
  EXPECT_THAT(CacheFiles(""), SizeIs(1));
  EXPECT_THAT(log_.str(), IsEmpty());
}

TEST_F(CorpusCacheTest, KeyCoversTokenizerEncodingAndFiles) {
  Use("w10 w11");
  ASSERT_TRUE(Builds());
  const auto time = std::filesystem::last_write_time(corpus_.paths[0]);
  std::filesystem::last_write_time(corpus_.paths[0], time + std::chrono::seconds(2));
  EXPECT_TRUE(Builds());
  Use("w10 w11 ");
  std::filesystem::last_write_time(corpus_.paths[0], time);
  EXPECT_TRUE(Builds());
  tokenizer_.normalizer.lowercase = false;
  EXPECT_TRUE(Builds());
  std::swap(tokenizer_.vocabulary[10], tokenizer_.vocabulary[11]);
  EXPECT_TRUE(Builds());
  corpus_.encoding.name = "windows-1252";
  EXPECT_TRUE(Builds());
  EXPECT_FALSE(Builds());
}

TEST_F(CorpusCacheTest, FingerprintIsOfContent) {
  Use("w10 w11\n\nw12\n");
  const uint64_t fingerprint = Open().value().header().fingerprint;
  corpus_.paths = {folder_.Write("b.gz", Gzipped("w10\nw11")), folder_.Write("c.txt", "w12")};
  EXPECT_EQ(Open().value().header().fingerprint, fingerprint);
  Use("w10\n\nw11 w12\n");
  EXPECT_NE(Open().value().header().fingerprint, fingerprint);
}

TEST_F(CorpusCacheTest, RefusesBadText) {
  Use(" \n\n");
  EXPECT_THAT(Open(), IsBadInput("corpus: has no text"));
  Use("w10\n\xFF w11");
  EXPECT_THAT(Open(), IsBadInput("a.txt:2"));
  corpus_.paths = {folder_.path() + "/missing.txt"};
  EXPECT_THAT(Open(), IsBadInput("missing.txt: cannot read"));
  EXPECT_THAT(CacheFiles(".tokens"), IsEmpty());
  EXPECT_THAT(CacheFiles(".partial"), IsEmpty());
}

TEST_F(CorpusCacheTest, RefusesTextThatChangesMeanwhile) {
  struct Appender : std::stringbuf {
    int sync() override { return std::ofstream(path, std::ios::app) << " w11" ? 0 : -1; }
    std::string path;
  } appender;
  Use("w10");
  appender.path = corpus_.paths[0];
  std::ostream log(&appender);
  options_.log = &log;
  EXPECT_THAT(Open(), IsBadInput("changed while it was read"));
  EXPECT_THAT(CacheFiles(".tokens"), IsEmpty());
}

TEST_F(CorpusCacheTest, ConcurrentBuildersTokeniseOnce) {
  const Text expected = RandomText(random_, 100, 2000);
  Use(expected.text);
  std::vector<std::ostringstream> logs(4);
  {
    std::vector<std::jthread> builders;
    builders.reserve(logs.size());
    for (std::ostringstream& log : logs) {
      builders.emplace_back([&] {
        const CacheOptions options = {.folder = options_.folder, .log = &log};
        EXPECT_TRUE(IdsOf(OpenCorpus(corpus_, tokenizer_, options).value()) == expected.ids);
      });
    }
  }
  const auto built = [](const auto& log) { return absl::StrContains(log.str(), "Tokenised"); };
  EXPECT_EQ(std::ranges::count_if(logs, built), 1);
}

TEST_F(CorpusCacheTest, WaiterSaysSoAndGivesUpWithoutProgress) {
  Use("w10");
  const std::string path = Open().value().path();
  std::filesystem::remove(path);
  const auto no_wait = [](int64_t) { return absl::AbortedError("held"); };
  std::optional<BuildLock> holder = BuildLock::Acquire(path, {}, no_wait).value();
  options_.patience = absl::ZeroDuration();
  EXPECT_THAT(Open(), FailsWith(absl::StatusCode::kDeadlineExceeded, "has made no progress"));
  EXPECT_THAT(log_.str(), HasSubstr("Waiting for another process to tokenise corpus"));

  holder->Report(1);
  const auto go_on = [&](int64_t progress) {
    holder->Report(progress + 1);
    if (progress == 3) holder.reset();
    return absl::OkStatus();
  };
  EXPECT_EQ(BuildLock::Acquire(path, absl::ZeroDuration(), go_on).status(), absl::OkStatus());
}

TEST_F(CorpusCacheTest, KilledBuildersLeaveNothingBehind) {
  const Text expected = RandomText(random_, 200, 2000);
  const auto die_at_limit = [&] {
    std::signal(SIGXFSZ, [](int) { raise(SIGKILL); });
    return Open().ok();
  };
  for (int round = 0; round < 3; ++round) {
    if (round < 2) Use(expected.text + std::string(round, ' '));  // The text has another key.
    const int status = RunWithFileLimit(Between(random_, 1, 2 * expected.ids.size()), die_at_limit);
    ASSERT_TRUE(WIFSIGNALED(status));
    EXPECT_THAT(CacheFiles(".tokens"), IsEmpty());
    if (round > 0) continue;
    const std::string abandoned = CacheFiles(".partial").at(0);
    std::filesystem::last_write_time(
        abandoned, std::filesystem::last_write_time(abandoned) - std::chrono::hours(2));
  }
  // A builder on another host holds no lock that this one could see.
  const AtomicFile being_built = AtomicFile::Create(options_.folder + "/other.tokens").value();
  EXPECT_TRUE(IdsOf(Open().value()) == expected.ids);
  EXPECT_THAT(CacheFiles(".partial"), ElementsAre(HasSubstr("other")));
}

TEST_F(CorpusCacheTest, TwoBuildersThatBothHaveTheLockBothSucceed) {
  // The second builder runs from start to end when the first shows its first progress.
  struct Interrupter : std::stringbuf {
    int sync() override {
      if (interruption) std::exchange(interruption, nullptr)();
      return 0;
    }
    std::function<void()> interruption;
  } interrupter;
  Use("w10 w11");
  interrupter.interruption = [&] {
    std::filesystem::remove(CacheFiles(".lock").at(0));
    EXPECT_THAT(IdsOf(Open().value()), ElementsAre(10, 11));
  };
  std::ostream log(&interrupter);
  const absl::StatusOr<TokenFile> first =
      OpenCorpus(corpus_, tokenizer_, {.folder = options_.folder, .log = &log});
  ASSERT_EQ(first.status(), absl::OkStatus());
  EXPECT_THAT(IdsOf(*first), ElementsAre(10, 11));
  EXPECT_THAT(log_.str(), HasSubstr("Tokenised"));
  EXPECT_THAT(CacheFiles(".partial"), IsEmpty());
}

TEST_F(CorpusCacheTest, FullDiskAndUnwritableFolderAreErrors) {
  Use(RandomText(random_, 20, 2000).text);
  const auto fails_clearly = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    return testing::Value(Open(), IsUnavailable("File too large; the tokens of corpus need a "
                                                "data.cache_dir"));
  };
  EXPECT_EQ(RunWithFileLimit(1000, fails_clearly), 0);
  EXPECT_THAT(CacheFiles(""), ElementsAre(HasSubstr(".lock")));
  options_.folder = corpus_.paths[0] + "/cache";
  EXPECT_THAT(Open(), IsUnavailable("need a data.cache_dir that can be written"));
}

TEST_F(CorpusCacheTest, RebuildsDamagedTruncatedAndForeignFiles) {
  Use("w10");
  const std::string foreign = ReadFile(Open().value().path(), INT32_MAX).value();
  const Text expected = RandomText(random_, 3, 30);
  Use(expected.text);
  const std::string path = Open().value().path();
  const std::string intact = ReadFile(path, INT32_MAX).value();
  std::vector<std::string> faulty = {foreign, "", intact + '\0', std::string(intact.size(), 'x')};
  for (int round = 0; round < 30; ++round) {
    const int at = Between(random_, 0, intact.size() - 1);
    faulty.push_back(round % 3 == 0 ? intact.substr(0, at) : intact);
    if (round % 3 != 0) faulty.back()[at] ^= static_cast<char>(1 << Between(random_, 0, 7));
  }
  for (const std::string& bytes : faulty) {
    ASSERT_EQ(WriteFileAtomically(path, bytes, /*sync=*/false), absl::OkStatus());
    EXPECT_EQ(IdsOf(Open().value()), expected.ids);
    EXPECT_THAT(log_.str(), HasSubstr("building it again"));
  }
}

TEST_F(CorpusCacheTest, DamageToAnOpenFileIsAnErrorAndTheNextStartRebuilds) {
  Use("w10 w11 w12");
  const TokenFile file = Open().value();
  Overwrite(file.path(), sizeof(TokenFileHeader) + 2, "\xFF\xFF");
  const auto is_damaged = FailsWith(absl::StatusCode::kDataLoss, "builds it again");
  EXPECT_THAT(file.Check(0, 3), is_damaged);
  EXPECT_THAT(CacheFiles(".tokens"), IsEmpty());
  EXPECT_THAT(IdsOf(Open().value()), ElementsAre(10, 11, 12));
  EXPECT_THAT(file.Check(0, 3), is_damaged);
  EXPECT_THAT(CacheFiles(".tokens"), SizeIs(1));
}

TEST_F(CorpusCacheTest, EveryBlockIsCheckedBeforeItIsUsed) {
  const std::string path = folder_.path() + "/large.tokens";
  constexpr int64_t kBlockIds = 128 << 10;
  constexpr int kBlocks = 70;
  const std::vector<int32_t> ids(kBlockIds, 10);
  TokenFileWriter writer = TokenFileWriter::Create(path, 7, tokenizer_).value();
  for (int i = 0; i < kBlocks; ++i) ASSERT_EQ(writer.Append(ids), absl::OkStatus());
  ASSERT_EQ(writer.Publish(1, 0), absl::OkStatus());
  const auto is_damaged = FailsWith(absl::StatusCode::kDataLoss, "its tokens are damaged");
  for (const int block : {0, 11, kBlocks - 1}) {
    const int64_t at = sizeof(TokenFileHeader) + 2 * (block * kBlockIds + 5);
    Overwrite(path, at, "\x0B");
    EXPECT_THAT(TokenFile::Open(path, 7, tokenizer_), is_damaged) << block;
    if (block < kBlocks - 1) Overwrite(path, at, "\x0A");
  }
  const TokenFile file = TokenFile::Open(path, 7, tokenizer_, /*checked_at_once=*/0).value();
  const int64_t last_block = (kBlocks - 1) * kBlockIds;
  EXPECT_EQ(file.Check(last_block - 9, last_block), absl::OkStatus());
  EXPECT_THAT(file.Check(last_block - 9, last_block + 1), is_damaged);
  EXPECT_FALSE(PathExists(path));
}

}  // namespace
}  // namespace shoal::pretraining
