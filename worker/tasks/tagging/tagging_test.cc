#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "worker/tasks/tagging/encoded_sentences.h"
#include "worker/tasks/tagging/tagging_scorer.h"

namespace shoal::tagging {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

std::string EntitiesIn(std::string_view sentence) {
  const std::vector<std::string> tags = absl::StrSplit(sentence, ' ');
  std::vector<int32_t> labels(tags.size());
  std::iota(labels.begin(), labels.end(), 0);
  const EntityReader reader(tags);
  std::string shown;
  for (const Entity& entity : reader.Read(labels)) {
    absl::StrAppend(&shown, reader.types().at(entity.type), "[", entity.begin, ",", entity.end,
                    ")");
  }
  return shown;
}

TEST(EntitiesTest, ReadsEveryScheme) {
  EXPECT_EQ(EntitiesIn("B-a I-a B-a O B-b-c I-b-c"), "a[0,2)a[2,3)b-c[4,6)");
  EXPECT_EQ(EntitiesIn("I-a I-a I-b O I-a B-a"), "a[0,2)b[2,3)a[4,5)a[5,6)");
  EXPECT_EQ(EntitiesIn("S-a B-a I-a E-a E-a I-a"), "a[0,1)a[1,4)a[4,5)a[5,6)");
  EXPECT_EQ(EntitiesIn("B I O I"), "_[0,2)_[3,4)");
  EXPECT_EQ(EntitiesIn("DT NN NN VBZ ."), "DT[0,1)NN[1,2)NN[2,3)VBZ[3,4).[4,5)");
  EXPECT_EQ(EntitiesIn("U-a U-a B-a L-a B-a M-a E-a"), "a[0,1)a[1,2)a[2,4)a[4,7)");
  EXPECT_EQ(EntitiesIn("ORG ORG O PER LOC"), "ORG[0,2)PER[3,4)LOC[4,5)");
  EXPECT_EQ(EntitiesIn("O O"), "");
}

class TaggingTest : public testing::Test {
 protected:
  std::shared_ptr<const EncodedSentences> Encode(const std::vector<Sentence>& sentences,
                                                 int max_length) {
    const Tokenizer tokenizer(TokenizerSpec{.vocabulary = {"[UNK]", "[CLS]", "[SEP]", "a", "##b"},
                                            .added = {{"[UNK]", 0}, {"[CLS]", 1}, {"[SEP]", 2}}});
    const Classes classes = Classes::Choose({.data = {.labels = tags_}}, {}, {}).value();
    SentenceList list;
    for (const Sentence& sentence : sentences) list.push_back(sentence);
    const Config config = {.data = {.max_length = max_length}};
    return EncodeSentences(config, tokenizer, classes, std::move(list), "Data", notes_).value();
  }

  Outputs Choosing(const std::vector<int32_t>& labels) const {
    Outputs outputs = {.logits = std::vector<float>(labels.size() * tags_.size())};
    for (size_t i = 0; i < labels.size(); ++i) outputs.logits[i * tags_.size() + labels[i]] = 1;
    return outputs;
  }

  std::vector<std::string> tags_ = {"O", "B-x", "I-x", "B-y"};
  std::vector<std::string> notes_;
};

TEST_F(TaggingTest, DividesALongSentenceBetweenWords) {
  const TaggingDataset dataset(
      Encode({{"", {"ab", "\u200B", "a", "abbbb"}, {"B-x", "2", "O", "B-y"}}}, 5));
  EXPECT_THAT(notes_, ElementsAre("Data: 1 sentence, 4 words, 1 sentence divided to fit 5 tokens, "
                                  "making 3 samples, 1 word cut to fit a sample"));
  Batch batch;
  dataset.Fill({1}, 0, batch);
  dataset.Fill({2, 0, 1}, 0, batch);
  EXPECT_THAT(batch.token_ids, ElementsAre(1, 3, 4, 4, 2, 1, 3, 4, 0, 2, 1, 3, 2));
  EXPECT_EQ(batch.token_types, std::vector<int32_t>(13));
  EXPECT_THAT(batch.offsets, ElementsAre(0, 5, 10, 13));
  EXPECT_THAT(batch.target_tokens, ElementsAre(1, 6, 8, 11));
  EXPECT_THAT(batch.labels, ElementsAre(3, 1, 2, 0));
}

TEST_F(TaggingTest, CountsWholeEntitiesAcrossSamples) {
  const TaggingScorer scorer(
      Encode({{"", {"a", "a", "a"}, {"B-x", "I-x", "B-y"}}, {"", {"a", "a"}, {"I-x", "I-x"}}}, 3),
      tags_);
  EXPECT_EQ(scorer.FirstSample(1), 3);
  const Scores scores = scorer.Score(0, 2, Choosing({1, 2, 0, 2, 1}));
  EXPECT_EQ(scores.class_count, 2);
  EXPECT_THAT(scores.classes.at("x"), FieldsAre(2, 3, 1));
  EXPECT_THAT(scores.classes.at("y"), FieldsAre(1, 0, 0));
  EXPECT_THAT(scores.means.at("accuracy"), (Mean{.sum = 3, .count = 5}));
}

TEST_F(TaggingTest, EveryRowGivesALine) {
  const TaggingScorer scorer(Encode({{"7", {}}, {"", {"\"\n", ""}}}, 9), tags_);
  EXPECT_EQ(scorer.Predict(0, 2, Choosing({3, 1, 0})), R"({"id":7,"words":[],"tags":[]}
{"words":["\"\n",""],"tags":["B-x","O"]}
)");
}

TEST_F(TaggingTest, NoWordIsLostHoweverRowsAreDivided) {
  std::mt19937 random(1);
  for (int max_length = 3; max_length < 20; ++max_length) {
    // One of the lists is tokenised in several chunks.
    std::vector<Sentence> sentences(max_length == 9 ? 1100 : 20);
    int64_t words = 0;
    for (Sentence& sentence : sentences) {
      for (size_t count = 1 + random() % 15; count > 0; --count, ++words) {
        sentence.words.push_back(std::string("abbbbb").substr(0, random() % 7));
        sentence.tags.push_back(tags_[random() % tags_.size()]);
      }
    }
    const auto data = Encode(sentences, max_length);
    const TaggingDataset dataset(data);
    const TaggingScorer scorer(data, tags_);
    std::vector<int32_t> all_labels;
    Scores scores;
    for (int64_t row = 0; row < scorer.rows(); ++row) {
      std::vector<int32_t> labels;
      for (int64_t i = scorer.FirstSample(row); i < scorer.FirstSample(row + 1); ++i) {
        const auto sample = static_cast<int32_t>(i);
        Batch batch;
        dataset.Fill({sample}, 0, batch);
        ASSERT_LE(std::ssize(batch.token_ids), max_length);
        ASSERT_EQ(std::ssize(batch.token_ids), dataset.Tokens(sample, 0));
        ASSERT_EQ(std::ssize(batch.labels), dataset.Targets(sample, 0));
        ASSERT_FALSE(batch.labels.empty());
        for (const int32_t at : batch.target_tokens) {
          ASSERT_THAT(batch.token_ids[at], testing::AnyOf(0, 3));
        }
        labels.insert(labels.end(), batch.labels.begin(), batch.labels.end());
      }
      scores.Append(scorer.Score(row, row + 1, Choosing(labels)));
      ASSERT_LE(std::ssize(scorer.Predict(row, row + 1, Choosing(labels))),
                scorer.PredictionBytes());
      all_labels.insert(all_labels.end(), labels.begin(), labels.end());
    }
    EXPECT_THAT(scores.means.at("accuracy"), (Mean{.sum = 1.0 * words, .count = words}));
    EXPECT_EQ(scores.classes.at("x").correct, scores.classes.at("x").actual);
    EXPECT_EQ(scorer.Score(0, scorer.rows(), Choosing(all_labels)), scores);
  }
}

}  // namespace
}  // namespace shoal::tagging
