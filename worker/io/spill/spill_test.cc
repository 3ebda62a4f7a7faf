#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <random>
#include <ranges>

#include "absl/strings/str_join.h"
#include "worker/io/spill/distinct_strings.h"
#include "worker/io/spill/spill_array.h"
#include "worker/io/spill/spill_strings.h"
#include "worker/io/testing/fixtures.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;

class SpillTest : public testing::Test {
 protected:
  ScratchFolder folder_;
  SpillSpace::Options options_ = {
      .folders = {folder_.path()}, .small_bytes = 64, .disk_reserve = 0, .memory_limit = 10'000};
};

auto IsRefusedFor(const std::string& cause) {
  return testing::AllOf(FailsWith(absl::StatusCode::kResourceExhausted, cause),
                        FailsWith(absl::StatusCode::kResourceExhausted, "set TMPDIR"));
}

TEST_F(SpillTest, BehavesAsAVectorDoes) {
  SpillSpace space(options_);
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    SpillArray<uint32_t> array(space);
    std::vector<uint32_t> expected;
    for (int change = 0; change < 50; ++change) {
      std::vector<uint32_t> values(random() % 600);
      std::ranges::generate(values, std::ref(random));
      if (const uint32_t kind = random() % 4; kind == 0) {
        array.resize(values.size());
        expected.resize(values.size());
      } else if (kind == 1) {
        SpillArray<uint32_t> moved = std::move(array);
        for (const uint32_t value : values) moved.push_back(value);
        array = std::move(moved);
        expected.insert(expected.end(), values.begin(), values.end());
      } else {
        array.append(values);
        expected.insert(expected.end(), values.begin(), values.end());
      }
      ASSERT_TRUE(std::ranges::equal(array, expected));
    }
    EXPECT_TRUE(array.on_disk());
    EXPECT_TRUE(std::ranges::equal(SpillArray<uint32_t>(array), expected));
  }
  EXPECT_TRUE(space.Check().ok());
}

TEST_F(SpillTest, PassesOverFoldersThatWillNotDoAndLeavesNoFile) {
  options_.folders = {folder_.path() + "/absent", "/dev/shm", folder_.path()};
  SpillSpace space(options_);
  SpillArray<char> array(space);
  array.resize(options_.small_bytes);
  EXPECT_FALSE(array.on_disk());
  array.resize(100'000);
  EXPECT_TRUE(array.on_disk());
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
}

TEST_F(SpillTest, StaysInMemoryUpToTheLimitIfNoDiskHasRoom) {
  options_.folders.emplace_back("/dev/shm");
  options_.disk_reserve = int64_t{1} << 62;
  SpillSpace space(options_);
  SpillArray<char> array(space);
  array.resize(5000);
  EXPECT_TRUE(space.Check().ok());
  array.resize(20'000);
  EXPECT_FALSE(array.on_disk());
  EXPECT_THAT(space.Check(), IsRefusedFor(folder_.path() + " has only"));
  EXPECT_THAT(space.Check(), IsRefusedFor("/dev/shm is itself in memory"));
  array = {};
  EXPECT_TRUE(space.Check().ok());
}

TEST_F(SpillTest, LosesNothingWhenItsFileCannotGrow) {
  SpillSpace space(options_);
  SpillArray<int> array(space);
  for (int value = 0; value < 1000; ++value) array.push_back(value);
  ASSERT_TRUE(array.on_disk());

  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small = {1 << 20, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  for (int value = 1000; value < 300'000; ++value) array.push_back(value);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_FALSE(array.on_disk());
  EXPECT_THAT(space.Check(), IsRefusedFor(folder_.path() + ": cannot write: File too large"));
  EXPECT_TRUE(std::ranges::equal(array, std::views::iota(0, 300'000)));

  // Once the file can grow again, it takes the rest too.
  for (int value = 300'000; value < 400'000; ++value) array.push_back(value);
  EXPECT_TRUE(array.on_disk() && space.Check().ok());
  EXPECT_TRUE(std::ranges::equal(array, std::views::iota(0, 400'000)));
}

TEST_F(SpillTest, KeepsStringsAndDistinctValues) {
  const std::vector<std::string> expected = {"", "a,b", "", "c"};
  SpillStrings strings(expected);
  for (int index = 0; index < 4; ++index) EXPECT_EQ(strings[index], expected[index]);
  EXPECT_EQ(strings.joined(), absl::StrJoin(expected, ","));
  strings.Truncate(2);
  strings.push_back("d");
  EXPECT_EQ(strings.joined(), ",a,b,d");

  SpillArray<int> values = {3, 1, 3, 2, 1};
  SortDistinct(values);
  EXPECT_THAT(values, ElementsAre(1, 2, 3));
}

TEST_F(SpillTest, NumbersStringsAsTheyFirstCome) {
  std::mt19937 random(2);
  DistinctStrings distinct;
  std::map<std::string, int64_t> expected;
  for (int round = 0; round < 3000; ++round) {
    const std::string string = round == 5 ? "" : std::to_string(random() % 1000);
    ASSERT_EQ(distinct.Intern(string), expected.emplace(string, expected.size()).first->second);
  }
  const SpillStrings strings = std::move(distinct).TakeStrings();
  ASSERT_EQ(strings.size(), std::ssize(expected));
  for (const auto& [string, number] : expected) EXPECT_EQ(strings[number], string);
}

}  // namespace
}  // namespace shoal
