#include "common/tables/row_block.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <vector>

namespace shoal {
namespace {

using testing::ElementsAre;

Payload PayloadOfWords(std::vector<int64_t> words) {
  const auto kept = std::make_shared<std::vector<int64_t>>(std::move(words));
  return {kept, absl::MakeConstSpan(*kept)};
}

// Stored checkpoints depend on this layout.
TEST(RowBlockTest, HasCountsAndThenEachSectionPaddedWithZeros) {
  const RowBlockWriter writer({4, 8, 0}, {3, 0, 1});
  const WritableRowSection& first = writer.sections()[0];
  for (int32_t i = 0; i < 3; ++i) {
    first.ids[i] = -10 - i;
    const int32_t record = i + 1;
    std::memcpy(first.record(i), &record, sizeof(record));
  }
  writer.sections()[2].ids[0] = 77;
  EXPECT_THAT(writer.Finish().As<int64_t>(),
              ElementsAre(3, 0, 1, -10, -11, -12, 0x2'0000'0001, 3, 77));
}

TEST(RowBlockTest, ReadsWhatWasWrittenAfterTheWriterIsGone) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    RowForm form;
    std::vector<int64_t> counts;
    for (int section = 0; section <= trial % 5; ++section) {
      form.push_back(static_cast<int>(random() % 6 * 4));
      counts.push_back(static_cast<int64_t>(random() % 4));
    }
    std::mt19937_64 replay = random;
    std::optional<RowBlock> block;
    {
      const RowBlockWriter writer(form, counts);
      for (const WritableRowSection& section : writer.sections()) {
        for (int64_t i = 0; i < section.size(); ++i) {
          section.ids[i] = static_cast<int64_t>(random());
          std::fill_n(section.record(i), section.record_bytes, static_cast<std::byte>(random()));
        }
      }
      block = RowBlock::Parse(writer.Finish(), form);
    }
    ASSERT_TRUE(block);
    EXPECT_EQ(block->payload().size(), RowBlockBytes(form, counts));
    for (size_t index = 0; index < form.size(); ++index) {
      const RowSection& section = block->sections().at(index);
      ASSERT_EQ(section.size(), counts[index]);
      for (int64_t i = 0; i < section.size(); ++i) {
        EXPECT_EQ(section.ids[i], static_cast<int64_t>(replay()));
        EXPECT_EQ(
            std::count(section.record(i), section.record(i + 1), static_cast<std::byte>(replay())),
            form[index]);
      }
    }
  }
}

TEST(RowBlockTest, RefusesASizeThatIsNotWhatItsCountsSay) {
  const RowForm form = {8, 0};
  EXPECT_TRUE(RowBlock::Parse(PayloadOfWords({0, 0}), form));
  EXPECT_TRUE(RowBlock::Parse(PayloadOfWords({1, 1, 5, 6, 7}), form));
  EXPECT_FALSE(RowBlock::Parse({}, form));
  for (const std::vector<int64_t>& words : std::vector<std::vector<int64_t>>{
           {0},
           {0, 0, 0},
           {1, 1, 5, 6},
           {1, 1, 5, 6, 7, 8},
           {-1, 2},
           {1, -2},
           {INT64_MAX, 0, 5, 6},
           {INT64_MIN, 0},
           {int64_t{1} << 61, 0},  // This count's bytes wrap round to 0.
       }) {
    EXPECT_FALSE(RowBlock::Parse(PayloadOfWords(words), form)) << testing::PrintToString(words);
  }
}

TEST(RowBlockTest, RefusesBytesThatAreNotWholeAlignedWords) {
  const Payload zeros = PayloadOfWords({0, 0, 0});
  auto parses = [&zeros](size_t offset, size_t size) {
    return RowBlock::Parse({nullptr, zeros.As<char>().subspan(offset, size)}, {4}).has_value();
  };
  EXPECT_TRUE(parses(8, 8));
  EXPECT_FALSE(parses(4, 8));
  EXPECT_FALSE(parses(8, 12));
}

TEST(RowBlockTest, SectionsOfAnyAcceptedBytesLieWithinThem) {
  std::mt19937_64 random(2);
  int accepted = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::vector<int64_t> words(random() % 12);
    for (int64_t& word : words) {
      word = static_cast<int64_t>(random() % 8 == 0 ? random() : random() % 5 - 1);
    }
    const Payload payload = PayloadOfWords(words);
    const std::optional<RowBlock> block = RowBlock::Parse(payload, {12, 4});
    if (!block) continue;
    ++accepted;
    const std::byte* free = payload.As<std::byte>().data() + 2 * sizeof(int64_t);
    for (const RowSection& section : block->sections()) {
      ASSERT_GE(reinterpret_cast<const std::byte*>(section.ids.data()), free);
      free = section.record(section.size());
    }
    ASSERT_LE(free, payload.As<std::byte>().end());
  }
  EXPECT_GT(accepted, 20);
}

}  // namespace
}  // namespace shoal
