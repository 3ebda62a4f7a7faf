// tests/parity/test_tokenizer.py compares with transformers; this needs nothing but the build.
#include "worker/io/tokenizer/tokenizer.h"

#include <gmock/gmock.h>

#include <array>
#include <random>

#include "absl/strings/str_join.h"
#include "worker/io/files/json_file.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/tokenizer/spec_reader.h"
#include "worker/io/tokenizer/spec_writer.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kVocabulary[] =
    "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n##a\nun\n##aff\n##able\ncafe\n中\n,\n[\n]\nmask\n";
constexpr int kSize = 17;

class TokenizerTest : public testing::Test {
 protected:
  absl::StatusOr<LoadedTokenizer> Load(std::optional<bool> lowercase = std::nullopt) const {
    LocalFolder folder(folder_.path());
    return ReadTokenizer(folder, lowercase);
  }

  std::string Pieces(std::string_view text) const {
    const TokenizerSpec spec = Load().value().spec;
    std::vector<std::string> pieces;
    for (const int32_t id : Tokenizer(spec).Tokenize(text)) {
      pieces.push_back(spec.vocabulary.at(id));
    }
    return absl::StrJoin(pieces, " ");
  }

  ScratchFolder folder_;
  std::string vocab_path_ = folder_.Write("vocab.txt", kVocabulary);
};

TEST_F(TokenizerTest, CutsWordsIntoTheLongestPieces) {
  EXPECT_EQ(Pieces("Unaffable,CAFÉ\u00A0a中b"), "un ##aff ##able , cafe a 中 b");
  EXPECT_EQ(Pieces("unaffablex a\x07\u200Ba\xFF"), "[UNK] a ##a");
  EXPECT_EQ(Pieces("a[MASK]b [mask]"), "a [MASK] b [ mask ]");
  EXPECT_EQ(Pieces(std::string(101, 'a')), "[UNK]");
  EXPECT_THAT(Pieces(std::string(100, 'a')), testing::StartsWith("a ##a"));
}

TEST_F(TokenizerTest, OffsetsAreInTheOriginalText) {
  const Tokenizer tokenizer(Load().value().spec);
  const auto parts = [&](std::string_view text) {
    std::vector<std::string_view> found;
    const TokensWithOffsets tokens = tokenizer.TokenizeWithOffsets(text);
    found.reserve(tokens.offsets.size());
    for (const auto [begin, end] : tokens.offsets) found.push_back(text.substr(begin, end - begin));
    return absl::StrJoin(found, "|");
  };
  EXPECT_EQ(parts(" Ünaffable,\tCAFÉ\u00A0a中b"), "Ün|aff|able|,|CAFÉ|a|中|b");
  EXPECT_EQ(parts("É[MASK]ca\u200Bfe\u0301 unaffx"), "É|[MASK]|ca\u200Bfe|unaffx");
  EXPECT_EQ(parts("\x07\u0301 "), "");
}

TEST_F(TokenizerTest, OffsetsAndAppendingKeepTheIds) {
  const Tokenizer tokenizer(Load().value().spec);
  const std::vector<std::string> bits = {"a",  "B",      "un",     "aff",   " ",      "\n",
                                         ",",  "中",     "É",      "İ",     "한",     "\xFF",
                                         "\a", "\u0301", "\u0323", "[SEP]", "\u200B", "\u302E"};
  std::mt19937 random(2);
  for (int round = 0; round < 2000; ++round) {
    std::string text;
    for (size_t count = random() % 20; count > 0; --count) text += bits[random() % bits.size()];
    const TokensWithOffsets tokens = tokenizer.TokenizeWithOffsets(text);
    ASSERT_EQ(tokens.ids, tokenizer.Tokenize(text));
    ASSERT_EQ(tokens.offsets.size(), tokens.ids.size());
    TextRange previous;
    for (const TextRange range : tokens.offsets) {
      ASSERT_TRUE(previous.begin <= range.begin && range.begin < range.end &&
                  previous.end <= range.end && range.end <= std::ssize(text))
          << text;
      previous = range;
    }
    std::vector<int32_t> ids = {-1};
    tokenizer.AppendIds(text, ids);
    ASSERT_EQ(ids.front(), -1);
    ASSERT_EQ(std::vector(ids.begin() + 1, ids.end()), tokens.ids);
  }
}

TEST_F(TokenizerTest, CutsTheLongerTextFirst) {
  const Tokenizer tokenizer(Load().value().spec);
  EXPECT_THAT(tokenizer.Encode("a a a", std::nullopt, 4).ids, ElementsAre(2, 5, 5, 3));
  EXPECT_THAT(tokenizer.Encode("a a a a", "b", 7).ids, ElementsAre(2, 5, 5, 5, 3, 6, 3));
  const Encoding tie = tokenizer.Encode("a a", "b b", 6);
  EXPECT_THAT(tie.ids, ElementsAre(2, 5, 3, 6, 6, 3));
  EXPECT_EQ(tie.first_length, 3);
  EXPECT_TRUE(tie.truncated);
  EXPECT_FALSE(tokenizer.Encode("a a", "b b", 7).truncated);
}

TEST_F(TokenizerTest, AnyBytesFillTheRoomAndNoMore) {
  const Tokenizer tokenizer(Load().value().spec);
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string texts[2];
    size_t tokens = 3;
    for (std::string& text : texts) {
      text.resize(random() % 60);
      for (char& c : text) c = static_cast<char>(random());
      tokens += tokenizer.Tokenize(text).size();
    }
    const int max_length = 3 + static_cast<int>(random() % 30);
    const Encoding encoding = tokenizer.Encode(texts[0], texts[1], max_length);
    ASSERT_EQ(encoding.ids.size(), std::min<size_t>(tokens, max_length));
    ASSERT_LT(std::ranges::max(encoding.ids), kSize);
    ASSERT_EQ(encoding.ids[encoding.first_length - 1], 3);
  }
}

TEST_F(TokenizerTest, CaseFollowsTheConfigThenTheFilesThenTheTokens) {
  EXPECT_THAT(Load().value().note, HasSubstr("17 tokens, lower-cased (guessed"));
  folder_.Write("vocab.txt", std::string(kVocabulary) + "Éa\n");
  EXPECT_FALSE(Load().value().spec.normalizer.lowercase);
  EXPECT_EQ(Pieces("Éa A"), "Éa [UNK]");
  folder_.Write("tokenizer_config.json", R"({"do_lower_case": true})");
  EXPECT_TRUE(Load().value().spec.normalizer.lowercase);
  EXPECT_FALSE(Load(false).value().spec.normalizer.lowercase);
}

TEST_F(TokenizerTest, OnlyLineFeedsEndVocabularyLines) {
  folder_.Write("vocab.txt", "[UNK]\r\n[CLS]\r\n[SEP]\r\n\u2028\r\nx\u0085\fy\r\na\r\n\r\n");
  const TokenizerSpec spec = ReadTokenizerFile(vocab_path_, std::nullopt).value().spec;
  EXPECT_EQ(spec.size(), 6);
  EXPECT_EQ(spec.pad_token, "");
  EXPECT_THAT(Tokenizer(spec).Tokenize("a"), ElementsAre(5));
}

TEST_F(TokenizerTest, AddedTokensSurviveAnExport) {
  folder_.Write("added_tokens.json", R"({"New York": 17, "<url>": 18})");
  folder_.Write("special_tokens_map.json", R"({"additional_special_tokens": ["<url>"]})");
  const TokenizerSpec spec = Load().value().spec;
  const auto files = TokenizerFiles(spec, 64);
  const ScratchFolder exported;
  for (const auto& [name, content] : files) exported.Write(name, content);
  LocalFolder folder(exported.path());
  const TokenizerSpec again = ReadTokenizer(folder, std::nullopt).value().spec;
  EXPECT_EQ(TokenizerFiles(again, 64), files);
  EXPECT_THAT(Tokenizer(again).Tokenize("aNEW YORK<url><URL>"), ElementsAre(5, 17, 18, 1, 1, 1));
}

TEST_F(TokenizerTest, AddedTokensComeFromTheFilesThatTransformersReads) {
  const auto files = TokenizerFiles(Load().value().spec, 64);
  const auto ids = [&] { return Tokenizer(Load().value().spec).Tokenize("aaa aa"); };
  folder_.Write("tokenizer.json", files.at("tokenizer.json"));
  folder_.Write("added_tokens.json", R"({"aa": 17, "aaa": 18})");
  EXPECT_THAT(ids(), ElementsAre(18, 17));
  const auto with_added = TokenizerFiles(Load().value().spec, 64);
  folder_.Write("tokenizer.json", with_added.at("tokenizer.json"));
  folder_.Write("tokenizer_config.json", files.at("tokenizer_config.json"));
  EXPECT_THAT(ids(), ElementsAre(5, 7, 7, 5, 7));
}

TEST_F(TokenizerTest, RefusesAddedTokensThatTransformersWouldNumberOtherwise) {
  for (const char* json :
       {R"({"new": 18})", R"({"new": 5})", R"({"cafe": 17})", R"({"new": 17, "old": 17})"}) {
    folder_.Write("added_tokens.json", json);
    EXPECT_THAT(Load(), IsBadInput("but transformers gives it another")) << json;
  }
  folder_.Write("added_tokens.json", R"({"cafe": 11, "new": 17})");
  EXPECT_EQ(Load().value().spec.size(), kSize + 1);
  folder_.Write("special_tokens_map.json", R"({"additional_special_tokens": ["<e1>"]})");
  EXPECT_THAT(Load(), IsBadInput("\"<e1>\" is neither in the vocabulary nor among the added"));
}

TEST_F(TokenizerTest, RefusesOtherTokenizers) {
  folder_.Write("vocab.txt", "[UNK]\t10\n[CLS]\t9\n");
  EXPECT_THAT(Load(), IsBadInput("vocab.txt: has no token \"[UNK]\""));
  for (const auto& [json, message] : std::map<std::string, std::string>{
           {R"({"model": {"type": "WordLevel"}})", "type is \"WordLevel\""},
           {R"({"model": 3})", "no WordPiece vocabulary"},
           {R"({"model": {"vocab": {"a": -1}}})", "token \"a\" has id -1"},
           {R"({"model": {"vocab": {"a": 9000000000}}})", "ids are whole numbers below"},
           {R"({"model": {"vocab": {"a": 1, "b": 1}}})", "two tokens have id 1"},
           {R"({"model": {"vocab": {}}, "added_tokens": [{"id": 1}]})", "has no text"}}) {
    folder_.Write("tokenizer.json", json);
    EXPECT_THAT(Load(), IsBadInput(message));
  }
}

TEST_F(TokenizerTest, AcceptsOnlyClassesAndSettingsThatItKnows) {
  for (const auto& [file, json, message] : std::vector<std::array<std::string, 3>>{
           {"config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})", "tokenizer_class"},
           {"config.json", R"({"model_type": "roformer"})", "has a tokenizer of its own"},
           {"config.json", R"({"auto_map": {"AutoTokenizer": ["own.Mine", null]}})", "auto_map"},
           {"tokenizer_config.json", R"({"auto_map": ["own.Mine", null]})", "auto_map"},
           {"tokenizer_config.json", R"({"tokenizer_class": "MPNetTokenizer"})", "MPNetTokenizer"},
           {"tokenizer_config.json", R"({"tokenizer_class": "TokenizersBackend"})",
            "has no tokenizer.json"},
           {"tokenizer_config.json", R"({"do_basic_tokenize": false})", "do_basic_tokenize"},
           {"tokenizer_config.json", R"({"never_split": ["[MASK]", "a,b"]})", "\"a,b\""}}) {
    folder_.Write(file, json);
    EXPECT_THAT(Load(), IsBadInput(message));
    folder_.Write(file, "{}");
  }
}

TEST_F(TokenizerTest, AcceptsOnlyBertsStagesOfATokenizerJson) {
  const Json bert = Json::parse(TokenizerFiles(Load().value().spec, 64).at("tokenizer.json"));
  const auto load_with = [&](const char* pointer, const Json& value) {
    Json edited = bert;
    edited[Json::json_pointer(pointer)] = value;
    folder_.Write("tokenizer.json", edited.dump());
    return Load();
  };
  folder_.Write("config.json", R"({"model_type": "bert"})");
  EXPECT_THAT(load_with("/normalizer", nullptr), IsBadInput("normalizer is null"));
  EXPECT_THAT(load_with("/pre_tokenizer", nullptr), IsBadInput("pre_tokenizer is null"));
  EXPECT_THAT(load_with("/truncation/direction", "Left"), IsBadInput("direction is \"Left\""));
  EXPECT_THAT(load_with("/post_processor/pair/3/Sequence/type_id", 0),
              IsBadInput("post_processor is"));
  EXPECT_THAT(load_with("/normalizer/lowercase", false), IsBadInput("set model.lowercase"));
  EXPECT_EQ(Load(false).status(), absl::OkStatus());
  EXPECT_EQ(load_with("/post_processor", nullptr).status(), absl::OkStatus());
  folder_.Write("tokenizer_config.json", R"({"tokenizer_class": "PreTrainedTokenizerFast"})");
  EXPECT_THAT(Load(), IsBadInput("post_processor is null"));
}

TEST_F(TokenizerTest, WithoutTokenTypesAPairIsAllOfTypeZeroAlsoInAnExport) {
  folder_.Write("tokenizer_config.json", R"({"model_input_names": ["input_ids"]})");
  for (int exports = 0; exports < 2; ++exports) {
    const TokenizerSpec spec = Load().value().spec;
    EXPECT_EQ(Tokenizer(spec).Encode("a", "b", 9).first_length, 5);
    for (const auto& [name, content] : TokenizerFiles(spec, 64)) folder_.Write(name, content);
  }
}

}  // namespace
}  // namespace shoal
