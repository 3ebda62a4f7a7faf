// Byte-level BPE and Unigram. tests/parity/test_tokenizer.py compares them with transformers.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_join.h"
#include "worker/io/files/json_file.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/testing/tiny_tokenizers.h"
#include "worker/io/tokenizer/byte_level.h"
#include "worker/io/tokenizer/spec_reader.h"
#include "worker/io/tokenizer/spec_writer.h"
#include "worker/io/tokenizer/tokenizer.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class TokenizerKindsTest : public testing::Test {
 protected:
  absl::StatusOr<LoadedTokenizer> Load(std::optional<bool> lowercase = std::nullopt) const {
    LocalFolder folder(folder_.path());
    return ReadTokenizer(folder, lowercase);
  }

  TokenizerSpec SpecOf(const std::string& tokenizer_json) const {
    folder_.Write("tokenizer.json", tokenizer_json);
    return Load().value().spec;
  }

  // Loads `tokenizer_json` with `value` at `pointer`.
  absl::StatusOr<LoadedTokenizer> LoadWith(const std::string& tokenizer_json, const char* pointer,
                                           const char* value) const {
    Json edited = Json::parse(tokenizer_json);
    edited[Json::json_pointer(pointer)] = Json::parse(value);
    folder_.Write("tokenizer.json", edited.dump());
    return Load();
  }

  ScratchFolder folder_;
};

std::string Pieces(const TokenizerSpec& spec, std::string_view text) {
  std::vector<std::string> pieces;
  for (const int32_t id : Tokenizer(spec).Tokenize(text)) pieces.push_back(spec.vocabulary.at(id));
  return absl::StrJoin(pieces, " ");
}

std::string Parts(const TokenizerSpec& spec, std::string_view text) {
  const TokensWithOffsets tokens = Tokenizer(spec).TokenizeWithOffsets(text);
  return absl::StrJoin(tokens.offsets, "|", [&](std::string* joined, TextRange range) {
    joined->append(text.substr(range.begin, range.end - range.begin));
  });
}

TokenizerSpec ReadExport(const TokenizerSpec& spec) {
  const ScratchFolder exported;
  for (const auto& [name, content] : TokenizerFiles(spec, 64)) exported.Write(name, content);
  exported.Write("config.json", R"({"model_type": "bert"})");
  LocalFolder folder(exported.path());
  return ReadTokenizer(folder, std::nullopt).value().spec;
}

std::string RandomWord(std::mt19937& random, size_t longest) {
  std::string word(1 + random() % longest, 'a');
  for (char& letter : word) letter = "ab"[random() % 2];
  return word;
}

TEST(ByteLevelTest, CutsWordsByThePatternOfGpt2) {
  std::vector<std::string_view> words;
  for (std::string_view text = "I'll 'll  pay\t\n3.5€!'s 中文e\u0301\xFF  "; !text.empty();) {
    words.push_back(FirstByteLevelWord(text));
    text.remove_prefix(words.back().size());
  }
  EXPECT_EQ(absl::StrJoin(words, "|"), "I|'ll| '|ll| | pay|\t|\n|3|.|5|€!'|s| 中文e|\u0301\xFF|  ");
}

TEST_F(TokenizerKindsTest, BpeMergesByRankAndTrimsOffsets) {
  TokenizerSpec spec = SpecOf(TinyBpeJson());
  EXPECT_THAT(Load().value().note, HasSubstr("18 tokens, byte-level BPE"));
  EXPECT_EQ(Pieces(spec, "aaa ab's  é \n<mask> a"), "aa a Ġab 's Ġ Ġ Ã © <mask> Ġa");
  EXPECT_EQ(Parts(spec, "aaa ab's  é \n<mask> a"), "aa|a|ab|'s|||é|é|<mask>|a");
  spec.offset_trimming = OffsetTrimming::kNone;
  EXPECT_EQ(Parts(spec, "a ab <mask>"), "a| ab| <mask>");
}

TEST_F(TokenizerKindsTest, UnigramNormalisesFusesUnknownsAndPrefersALongLastPiece) {
  const TokenizerSpec spec = SpecOf(TinyUnigramJson());
  EXPECT_EQ(Pieces(spec, " Æ\tA\x01 e\u0301xyb <mask>"), "▁ ab ▁a ▁ é <unk> b <mask>");
  EXPECT_EQ(Parts(spec, " Æ\tA\x01 e\u0301xyb <mask>"), "Æ|Æ|A|e|e|xy|b| <mask>");
  EXPECT_EQ(Pieces(spec, "baaa"), "▁ b a aa");
}

TEST_F(TokenizerKindsTest, BpeEqualsMergingTheBestPairAgainAndAgain) {
  TokenizerSpec spec = SpecOf(TinyBpeJson());
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    spec.vocabulary.resize(7);
    spec.merges.clear();
    const auto rank_of = [&](int32_t left, int32_t right) {
      const auto joins = [&](Merge merge) { return merge.left == left && merge.right == right; };
      return std::ranges::find_if(spec.merges, joins) - spec.merges.begin();
    };
    while (spec.merges.size() < 10) {
      const auto size = static_cast<int32_t>(spec.vocabulary.size());
      const auto draw = [&] { return 5 + static_cast<int32_t>(random() % (size - 5)); };
      const Merge merge = {draw(), draw(), size};
      if (rank_of(merge.left, merge.right) < std::ssize(spec.merges)) continue;
      spec.merges.push_back(merge);
      spec.vocabulary.push_back(spec.vocabulary[merge.left] + spec.vocabulary[merge.right]);
    }
    std::ranges::shuffle(spec.merges, random);
    const std::string word = RandomWord(random, 60);
    std::vector<int32_t> ids;
    for (const char letter : word) ids.push_back(letter == 'a' ? 5 : 6);
    while (true) {
      auto best = std::pair(std::ssize(spec.merges), size_t{0});
      for (size_t at = 0; at + 1 < ids.size(); ++at) {
        best = std::min(best, {rank_of(ids[at], ids[at + 1]), at});
      }
      if (best.first == std::ssize(spec.merges)) break;
      ids[best.second] = spec.merges[best.first].joined;
      ids.erase(ids.begin() + best.second + 1);
    }
    ASSERT_EQ(Tokenizer(spec).Tokenize(word), ids) << word;
  }
}

TEST_F(TokenizerKindsTest, UnigramFindsTheBestOfAllWaysToCutAWord) {
  TokenizerSpec spec = SpecOf(TinyUnigramJson());
  spec.add_prefix_space = false;
  std::mt19937 random(2);
  for (int round = 0; round < 100; ++round) {
    spec.vocabulary.resize(8);
    while (spec.vocabulary.size() < 18) {
      const std::string piece = RandomWord(random, 4);
      if (std::ranges::count(spec.vocabulary, piece) == 0) spec.vocabulary.push_back(piece);
    }
    spec.scores.resize(spec.vocabulary.size());
    for (double& score : spec.scores) score = -1.0 - random() % 9;
    const auto best_score = [&](const auto& self, std::string_view rest) -> double {
      double best = rest.empty() ? 0 : -HUGE_VAL;
      for (size_t id = 0; id < spec.vocabulary.size(); ++id) {
        if (!rest.starts_with(spec.vocabulary[id])) continue;
        best =
            std::max(best, spec.scores[id] + self(self, rest.substr(spec.vocabulary[id].size())));
      }
      return best;
    };
    const std::string word = RandomWord(random, 10);
    std::string spelled;
    double score = 0;
    for (const int32_t id : Tokenizer(spec).Tokenize(word)) {
      spelled += spec.vocabulary[id];
      score += spec.scores[id];
    }
    ASSERT_EQ(spelled, word);
    ASSERT_EQ(score, best_score(best_score, word)) << word;
  }
}

TEST_F(TokenizerKindsTest, AnyBytesGiveOrderedOffsetsAndFillTheRoom) {
  const std::vector<std::string> bits = {"a",  "b",    "'s",   " ",      "  ",  "\n",     "\t",
                                         "é",  "Æ",    "▁",    "\u0301", "e",   "\x01",   "\xFF",
                                         "😀", "\xC3", "\x80", "\u3000", "<s>", "<mask>", "Ġ"};
  std::mt19937 random(3);
  for (const auto& [json, prefix] : {std::pair(TinyBpeJson(), false),
                                     {TinyBpeJson(), true},
                                     {TinyUnigramJson(), false},
                                     {TinyUnigramJson(), true}}) {
    TokenizerSpec spec = SpecOf(json);
    spec.add_prefix_space = prefix;
    const Tokenizer tokenizer(spec);
    for (int round = 0; round < 1000; ++round) {
      std::string text;
      for (size_t count = random() % 20; count > 0; --count) text += bits[random() % bits.size()];
      const auto [ids, offsets] = tokenizer.TokenizeWithOffsets(text);
      ASSERT_EQ(ids, tokenizer.Tokenize(text));
      ASSERT_EQ(offsets.size(), ids.size());
      for (int32_t end = 0; const TextRange range : offsets) {
        ASSERT_TRUE(0 <= range.begin && range.begin <= range.end && end <= range.end &&
                    range.end <= std::ssize(text))
            << text;
        end = range.end;
      }
      const int max_length = 4 + static_cast<int>(random() % 30);
      ASSERT_EQ(tokenizer.Encode(text, text, max_length).ids.size(),
                std::min<size_t>(2 * ids.size() + 4, max_length));
    }
  }
}

// In quadratic time this would not end.
TEST_F(TokenizerKindsTest, TakeAWordOrARunOfSpacesOfAMillionBytes) {
  const std::string word(1'000'000, 'a');
  const Tokenizer bpe(SpecOf(TinyBpeJson()));
  EXPECT_EQ(bpe.TokenizeWithOffsets(word).ids.size(), 500'000);
  EXPECT_THAT(bpe.Tokenize(std::string(1'000'000, ' ') + "<mask>"), ElementsAre(4));
  const Tokenizer unigram(SpecOf(TinyUnigramJson()));
  EXPECT_EQ(unigram.TokenizeWithOffsets(word).ids.size(), 500'001);
  EXPECT_THAT(unigram.Tokenize(std::string(1'000'000, '?')), ElementsAre(5, 3));
}

TEST_F(TokenizerKindsTest, APairHasTwoSeparatorsAndNoTokenTypes) {
  const Tokenizer tokenizer(SpecOf(TinyBpeJson()));
  const Encoding pair = tokenizer.Encode("a a a", "b", 7);
  EXPECT_THAT(pair.ids, ElementsAre(0, 5, 15, 2, 2, 6, 2));
  EXPECT_EQ(pair.first_length, 7);
  EXPECT_FALSE(pair.has_empty_text);
  EXPECT_TRUE(tokenizer.Encode("a", "", 7).has_empty_text);
}

TEST_F(TokenizerKindsTest, AnExportCarriesTheOwnFilesAndTheSpaceOfSplitWords) {
  for (const char* model : {"{}", R"({"model_type": "roberta"})"}) {
    folder_.Write("config.json", model);
    TokenizerSpec spec = SpecOf(TinyBpeJson());
    EXPECT_EQ(TokenizerFiles(spec, 64).at("tokenizer.json"), TinyBpeJson());
    const uint64_t fingerprint = TokenizerFingerprint(spec);
    EXPECT_EQ(TokenizerFingerprint(ReadExport(spec)), fingerprint);
    AdaptToSplitWords(spec);
    EXPECT_NE(TokenizerFingerprint(spec), fingerprint);
    EXPECT_EQ(Pieces(spec, "ab"), "Ġab");
    EXPECT_EQ(Pieces(ReadExport(spec), "ab"), "Ġab");
  }
}

TEST_F(TokenizerKindsTest, ReadsOlderFilesOfBpeButNotOfUnigram) {
  folder_.Write("config.json", R"({"model_type": "xlm-roberta"})");
  EXPECT_THAT(Load(), IsBadInput("does not read sentencepiece.bpe.model"));
  folder_.Write("config.json", R"({"model_type": "roberta"})");
  folder_.Write("vocab.json", Json::parse(TinyBpeJson())["model"]["vocab"].dump());
  EXPECT_THAT(Load(), IsBadInput("nor both vocab.json and merges.txt"));
  folder_.Write("merges.txt", "#version: 0.2\r\na b\r\nĠ ab\r\n");
  EXPECT_EQ(Pieces(ReadExport(Load().value().spec), "aab ab"), "a ab Ġab");
  EXPECT_THAT(Load(/*lowercase=*/true), IsBadInput("leave model.lowercase out"));
}

TEST_F(TokenizerKindsTest, RefusesByNameWhatItDoesNotImplement) {
  using Edits = std::vector<std::tuple<const char*, const char*, const char*>>;
  for (const auto& [pointer, value, message] :
       Edits{{"/normalizer", R"({"type": "NFC"})", "normalizer is {\"type\":\"NFC\"}"},
             {"/pre_tokenizer/type", R"("Whitespace")", "pre_tokenizer is"},
             {"/pre_tokenizer/use_regex", "false", "use_regex is false"},
             {"/post_processor/type", R"("ByteLevel")", "post_processor is"},
             {"/post_processor/sep/1", "1", "post_processor is"},
             {"/model/dropout", "0.1", "dropout is 0.1"},
             {"/model/end_of_word_suffix", R"("</w>")", "end_of_word_suffix"},
             {"/model/ignore_merges", "true", "ignore_merges"},
             {"/model/unk_token", R"("<unk>")", "where a byte has no token"},
             {"/model/merges/0", R"("b b")", "the merge \"b b\" does not join"},
             {"/added_tokens/4/id", "9", "transformers gives it another"}}) {
    EXPECT_THAT(LoadWith(TinyBpeJson(), pointer, value), IsBadInput(message));
  }
  for (const auto& [pointer, value, message] :
       Edits{{"/normalizer/type", R"("Lowercase")", "normalizer is \"Lowercase\""},
             {"/normalizer/precompiled_charsmap", R"("CAAAAAA=")", "is damaged"},
             {"/pre_tokenizer", R"({"type": "Metaspace"})", "pre_tokenizer is"},
             {"/pre_tokenizer/pretokenizers/1/prepend_scheme", R"("first")", "prepend_scheme"},
             {"/post_processor/pair/4/Sequence/type_id", "1", "post_processor is"},
             {"/model/byte_fallback", "true", "byte_fallback"},
             {"/model/unk_id", "0", "not the id of the unknown token"},
             {"/model/vocab/5", R"(["a"])", "with its score"}}) {
    EXPECT_THAT(LoadWith(TinyUnigramJson(), pointer, value), IsBadInput(message));
  }
  folder_.Write("tokenizer.json", TinyUnigramJson());
  folder_.Write("config.json", R"({"model_type": "roberta"})");
  EXPECT_THAT(Load(), IsBadInput("its model is not byte-level BPE"));
  folder_.Write("tokenizer_config.json",
                R"({"tokenizer_class": "XLMRobertaTokenizer", "mask_token": "[MASK]"})");
  EXPECT_THAT(Load(), IsBadInput("\"[MASK]\" is neither in the vocabulary"));
}

}  // namespace
}  // namespace shoal
