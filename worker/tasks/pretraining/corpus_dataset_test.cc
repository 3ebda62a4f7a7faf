#include "worker/tasks/pretraining/corpus_dataset.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "worker/io/testing/fixtures.h"
#include "worker/tasks/pretraining/spec/pretraining_spec.h"
#include "worker/tasks/pretraining/test_support.h"

namespace shoal::pretraining {
namespace {

using ::testing::ElementsAre;
using Ids = std::vector<int32_t>;
using Part = CorpusDataset::Part;

constexpr int kVocabulary = 30'000;

// One sample with its masks taken off.
struct Sample {
  Ids first;
  Ids second;
  bool swapped = false;
};

// Words that rise one by one, so that each tells its place, in documents of random lengths.
Ids NumberedIds(std::mt19937& random, int words, int shortest, int longest) {
  Ids ids;
  for (int word = 0, left = Between(random, shortest, longest); word < words; ++word, --left) {
    if (left == 0) {
      ids.push_back(kSepId);
      left = Between(random, shortest, longest);
    }
    ids.push_back(kFirstWordId + word);
  }
  return ids;
}

Batch FillAll(const Dataset& dataset, int64_t epoch) {
  Ids samples(dataset.size());
  std::iota(samples.begin(), samples.end(), 0);
  Batch batch;
  dataset.Fill({0}, epoch + 1, batch);  // What a batch held before must not matter.
  dataset.Fill(samples, epoch, batch);
  return batch;
}

// Also checks the frame, the token types, and what the data set says of each sample.
std::vector<Sample> SamplesOf(const Dataset& dataset, int64_t epoch) {
  Batch batch = FillAll(dataset, epoch);
  const Ids& targets = batch.target_tokens;
  EXPECT_EQ(std::ranges::adjacent_find(targets, std::greater_equal()), targets.end());
  EXPECT_EQ(batch.labels.size(), targets.size());
  EXPECT_EQ(batch.token_types.size(), batch.token_ids.size());
  for (size_t i = 0; i < targets.size(); ++i) batch.token_ids[targets[i]] = batch.labels[i];
  std::vector<Sample> samples(batch.size());
  for (int i = 0; i < batch.size(); ++i) {
    const int begin = batch.offsets[i];
    const int end = batch.offsets[i + 1];
    const auto types = batch.token_types.begin();
    const int middle = std::find(types + begin, types + end, 1) - types;
    EXPECT_EQ(std::count(types + middle, types + end, 1), end - middle);
    EXPECT_EQ(middle < end, !batch.next_sentence.empty());
    const auto ids = batch.token_ids.begin();
    EXPECT_THAT((Ids{ids[begin], ids[middle - 1], ids[end - 1]}),
                ElementsAre(kClsId, kSepId, kSepId));
    for (const int frame : {begin, middle - 1, end - 1}) {
      EXPECT_FALSE(std::ranges::binary_search(targets, frame));
    }
    EXPECT_EQ(dataset.Tokens(i, epoch), end - begin);
    EXPECT_GE(dataset.Targets(i, epoch), 1);
    EXPECT_EQ(dataset.Targets(i, epoch),
              std::ranges::lower_bound(targets, end) - std::ranges::lower_bound(targets, begin));
    samples[i].first.assign(ids + begin + 1, ids + middle - 1);
    EXPECT_FALSE(samples[i].first.empty());
    if (middle == end) continue;
    samples[i].second.assign(ids + middle, ids + end - 1);
    samples[i].swapped = batch.next_sentence.at(i) == 1;
    EXPECT_FALSE(samples[i].second.empty());
  }
  return samples;
}

Ids Joined(const std::vector<Sample>& samples) {
  Ids ids;
  for (const Sample& sample : samples) {
    ids.insert(ids.end(), sample.first.begin(), sample.first.end());
    ids.insert(ids.end(), sample.second.begin(), sample.second.end());
  }
  return ids;
}

Ids Sorted(Ids ids) {
  std::ranges::sort(ids);
  return ids;
}

class CorpusDatasetTest : public testing::Test {
 protected:
  void Use(const Ids& ids) {
    const std::string path = folder_.path() + "/corpus.tokens";
    TokenFileWriter writer = TokenFileWriter::Create(path, 0, tokenizer_).value();
    ASSERT_EQ(writer.Append(ids), absl::OkStatus());
    ASSERT_EQ(writer.Publish(1, 0), absl::OkStatus());
    file_ = std::make_shared<const TokenFile>(TokenFile::Open(path, 0, tokenizer_).value());
  }

  absl::StatusOr<CorpusDataset> Create(Part part = Part::kAll) const {
    return CorpusDataset::Create(config_, "data.train", tokenizer_, file_, part);
  }

  std::mt19937 random_{3};
  ScratchFolder folder_;
  TokenizerSpec tokenizer_ = TestTokenizer(kVocabulary);
  Config config_;
  std::shared_ptr<const TokenFile> file_;
};

TEST_F(CorpusDatasetTest, EveryIdIsInOneSampleAnEpoch) {
  for (int round = 0; round < 40; ++round) {
    const Ids ids = NumberedIds(random_, Between(random_, 4, round < 20 ? 20 : 500), 1, 20);
    Use(ids);
    for (const bool paired : {false, true}) {
      const int room = Between(random_, 4, round % 2 == 0 ? 5 : 40);
      config_.seed = round;
      config_.task_settings.Of<Settings>().next_sentence = paired;
      config_.data.max_length = room + (paired ? 3 : 2);
      config_.task_settings.Of<Settings>().mask_probability = Between(random_, 1, 100) / 100.0;
      const CorpusDataset dataset = Create().value();
      const int64_t fewest = (std::ssize(ids) + room - 1) / room;
      EXPECT_EQ(dataset.size(), fewest + (paired ? fewest % 2 : 0));
      for (int i = 0; i < dataset.size(); ++i) {
        EXPECT_LE(dataset.Tokens(i, 0), config_.data.max_length);
      }
      const Ids seen = Joined(SamplesOf(dataset, Between(random_, 0, 9)));
      EXPECT_EQ(paired ? Sorted(seen) : seen, paired ? Sorted(ids) : ids);
    }
  }
}

TEST_F(CorpusDatasetTest, HoldoutSharesNoTextAndDropsNone) {
  const Ids ids = NumberedIds(random_, 2000, 2000, 2000);
  Use(ids);
  config_.data.eval_fraction = 0.25;
  for (const bool paired : {false, true}) {
    config_.task_settings.Of<Settings>().next_sentence = paired;
    config_.data.max_length = paired ? 13 : 12;
    const CorpusDataset kept = Create(Part::kKept).value();
    const CorpusDataset held_out = Create(Part::kHeldOut).value();
    EXPECT_EQ(kept.size(), 150);
    EXPECT_EQ(held_out.size(), 50);
    for (int epoch = 0; epoch < 3; ++epoch) {
      Ids both = Joined(SamplesOf(kept, epoch));
      for (const int32_t id : Joined(SamplesOf(held_out, 0))) both.push_back(id);
      EXPECT_EQ(Sorted(both), ids);
    }
  }
}

TEST_F(CorpusDatasetTest, MasksHaveTheRightStatisticsAndSpareSpecialTokens) {
  Ids ids = NumberedIds(random_, 25'000, 5, 40);
  for (size_t i = 0; i < ids.size(); i += 7) ids[i] = Between(random_, kPadId, kMaskId);
  ids.resize(200 * 126);
  Use(ids);
  const CorpusDataset dataset = Create().value();
  double targets = 0;
  double masked = 0;
  double kept = 0;
  double replacement_sum = 0;
  std::vector<int> by_position(128);
  for (int epoch = 0; epoch < 10; ++epoch) {
    const Batch batch = FillAll(dataset, epoch);
    ASSERT_EQ(batch.labels.size(), 200 * 19);  // 15% of 126.
    for (size_t i = 0; i < batch.labels.size(); ++i, ++targets) {
      const int32_t shown = batch.token_ids[batch.target_tokens[i]];
      ASSERT_GE(batch.labels[i], kFirstWordId);
      ++by_position[batch.target_tokens[i] % 128];
      if (shown == kMaskId) {
        ++masked;
      } else if (shown == batch.labels[i]) {
        ++kept;
      } else {
        ASSERT_TRUE(shown > kMaskId && shown < kVocabulary) << shown;
        replacement_sum += shown;
      }
    }
  }
  // Each bound is about four standard deviations.
  EXPECT_NEAR(masked / targets, 0.8, 0.008);
  EXPECT_NEAR(kept / targets, 0.1, 0.006);
  EXPECT_NEAR(replacement_sum / (targets - masked - kept) / kVocabulary, 0.5, 0.02);
  for (int position = 2; position <= 126; ++position) {
    if (position % 7 != 1) {
      EXPECT_NEAR(by_position[position], targets / 108, 70) << position;
    }
  }
}

TEST_F(CorpusDatasetTest, ShortOfOrdinaryTokensMasksUnknownOnesBeforeDocumentEnds) {
  Use({kUnkId, kSepId, 10, kSepId, kUnkId, kSepId});
  config_.task_settings.Of<Settings>().mask_probability = 0.5;
  EXPECT_THAT(FillAll(Create().value(), 0).labels, ElementsAre(kUnkId, 10, kUnkId));
}

TEST_F(CorpusDatasetTest, MasksFollowSeedEpochAndSampleAlone) {
  Use(Ids(4 * 126, 10));
  const auto masks = [&](const Ids& samples, int64_t epoch) {
    Batch batch;
    Create().value().Fill(samples, epoch, batch);
    return Ids(batch.token_ids.end() - 128, batch.token_ids.end());
  };
  const Ids first = masks({2}, 0);
  EXPECT_EQ(masks({3, 0, 2}, 0), first);
  EXPECT_NE(masks({1}, 0), first);
  EXPECT_NE(masks({2}, 1), first);
  config_.seed = 1;
  EXPECT_NE(masks({2}, 0), first);
}

TEST_F(CorpusDatasetTest, SecondTextFollowsOrComesFromAnotherDocument) {
  config_.task_settings.Of<Settings>().next_sentence = true;
  config_.data.max_length = 23;
  for (const int longest : {30, 9000}) {
    const Ids ids = NumberedIds(random_, 20'000, longest / 3, longest);
    Use(ids);
    Ids document(kVocabulary);
    for (int32_t count = 0; const int32_t id : ids) document[id] = id == kSepId ? ++count : count;
    const CorpusDataset dataset = Create().value();
    double swapped = 0;
    std::set<std::pair<bool, size_t>> first_samples;
    constexpr int kEpochs = 8;
    for (int epoch = 0; epoch < kEpochs; ++epoch) {
      const std::vector<Sample> samples = SamplesOf(dataset, epoch);
      first_samples.emplace(samples[0].swapped, samples[0].second.size());
      for (const Sample& sample : samples) {
        const int32_t before = sample.first.back();
        const int32_t after = sample.second.front();
        ASSERT_TRUE(before != kSepId && after != kSepId);
        ASSERT_EQ(after == before + 1, !sample.swapped);
        ASSERT_EQ(document[after] == document[before], !sample.swapped);
        swapped += sample.swapped ? 1 : 0;
      }
    }
    EXPECT_NEAR(swapped / kEpochs / dataset.size(), 0.5, 0.03);
    EXPECT_GT(first_samples.size(), 3);
  }
}

TEST_F(CorpusDatasetTest, CutsBetweenWords) {
  Ids ids(400);
  for (int32_t& id : ids) id = Between(random_, 0, 2) == 0 ? kSuffixId : 10;
  Use(ids);
  config_.task_settings.Of<Settings>().next_sentence = true;
  config_.data.max_length = 23;
  for (const Sample& sample : SamplesOf(Create().value(), 0)) EXPECT_EQ(sample.second[0], 10);
}

TEST_F(CorpusDatasetTest, FingerprintTellsTextLengthAndPartApart) {
  config_.data.eval_fraction = 0.5;
  Use(Ids(504, 10));
  std::set<uint64_t> fingerprints;
  for (const Part part : {Part::kAll, Part::kKept, Part::kHeldOut, Part::kAll}) {
    fingerprints.insert(Create(part).value().Fingerprint());
  }
  Use(Ids(504, 11));
  fingerprints.insert(Create().value().Fingerprint());
  config_.data.max_length = 64;
  fingerprints.insert(Create().value().Fingerprint());
  EXPECT_EQ(fingerprints.size(), 5);
}

TEST_F(CorpusDatasetTest, RefusesWhatMakesNoSamples) {
  Use({10, 11, 12});
  config_.data.eval_fraction = 0.5;
  EXPECT_THAT(Create(Part::kKept), IsBadInput("cannot split 1 sample"));
  config_.task_settings.Of<Settings>().next_sentence = true;
  EXPECT_THAT(Create(), IsBadInput("data.train: has 3 tokens"));
  config_.data.max_length = 6;
  EXPECT_THAT(Create(), IsBadInput("the least is 7"));
  tokenizer_.has_token_types = false;
  EXPECT_THAT(Create(), IsBadInput("needs token types"));
  tokenizer_.has_token_types = true;
  tokenizer_.vocabulary.resize(kSuffixId);
  EXPECT_THAT(Create(), IsBadInput("only special tokens"));
}

TEST(PackingTest, HandlesATrillionIds) {
  constexpr int64_t kIds = 1'000'000'000'001;
  const Packing packing(kIds, 509, /*paired=*/true);
  EXPECT_EQ(packing.Length(0), 509);
  EXPECT_EQ(packing.Length(packing.windows() - 1), 508);
  EXPECT_EQ(packing.End(packing.windows() - 1), kIds);
  EXPECT_EQ(packing.Partner(packing.Partner(5)), 5);
}

}  // namespace
}  // namespace shoal::pretraining
