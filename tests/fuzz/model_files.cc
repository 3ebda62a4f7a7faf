// What comes with a model, and the two binary formats of data.
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "tests/fuzz/parsers.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/model_folder.h"
#include "worker/io/images/cifar.h"
#include "worker/io/images/idx.h"
#include "worker/io/images/image_file.h"
#include "worker/io/images/image_transform.h"
#include "worker/io/testing/fixtures.h"
#include "worker/io/testing/image_encoders.h"
#include "worker/io/testing/tiny_tokenizers.h"
#include "worker/io/tokenizer/character_map.h"
#include "worker/io/tokenizer/spec_reader.h"
#include "worker/io/tokenizer/spec_writer.h"
#include "worker/io/tokenizer/tokenizer.h"
#include "worker/tasks/base/class_names.h"
#include "worker/tasks/base/model_config.h"
#include "worker/tasks/base/pretrained_weights.h"
#include "worker/tasks/encoder/bert_settings.h"
#include "worker/tasks/holdout/training_record.h"
#include "worker/tasks/image/image_input.h"
#include "worker/tasks/image/timm_config.h"
#include "worker/tasks/pretraining/token_file.h"

namespace shoal::fuzz {
namespace {

constexpr std::string_view kVocabulary =
    "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n##b\ncafe\n,\n中\nᄒ\n##ᅡ\n";
constexpr std::string_view kText = "Ab, CAFÉ\u0301 中文 하 [MASK]<new> İx\u00AD\tab";
constexpr std::string_view kBpeText = "ab's  é <mask>\tÆ\x01 e\u0301▁aaa</s> <new>";
constexpr uint64_t kTokenFileKey = 7;

const TokenizerSpec& SeedSpec() {
  static const auto* const spec = [] {
    const ScratchFolder folder;
    return new TokenizerSpec(
        ReadTokenizerFile(folder.Write("vocab.txt", kVocabulary), std::nullopt).value().spec);
  }();
  return *spec;
}

void CheckTokens(const Tokenizer& tokenizer, int32_t size, std::string_view text) {
  const auto [ids, offsets] = tokenizer.TokenizeWithOffsets(text);
  CHECK(ids == tokenizer.Tokenize(text));
  CHECK_EQ(ids.size(), offsets.size());
  for (const int32_t id : ids) CHECK(0 <= id && id < size);
  for (TextRange last; const TextRange range : offsets) {
    CHECK(0 <= range.begin && range.begin <= range.end && range.end <= std::ssize(text));
    CHECK_LE(last.end, range.end);
    // Only BPE's trimming of spaces can empty a range, or move its begin past the next one's.
    CHECK(tokenizer.kind() == TokenizerKind::kByteLevelBpe ||
          (last.begin <= range.begin && range.begin < range.end));
    last = range;
  }
  CHECK_LE(tokenizer.Encode(text, text.substr(text.size() / 2), 8).ids.size(), 8U);
}

// A text, then each of `names` that is not empty.
absl::Status TokenizerFolder(std::string_view input, std::initializer_list<const char*> names) {
  const std::string_view text = TakePart(input);
  const ScratchFolder scratch;
  for (const char* name : names) {
    if (const std::string_view file = TakePart(input); !file.empty()) scratch.Write(name, file);
  }
  LocalFolder folder(scratch.path());
  const absl::StatusOr<LoadedTokenizer> loaded = ReadTokenizer(folder, std::nullopt);
  RETURN_IF_ERROR(BlamesInput(loaded.status()));
  const TokenizerSpec& spec = loaded->spec;
  // An id near the limit is fine, but slow.
  if (spec.size() > 1000) return absl::OkStatus();
  const Tokenizer tokenizer(spec);
  CheckTokens(tokenizer, spec.size(), text);

  // An exported model must read text as it did in training.
  for (const auto& [name, content] : TokenizerFiles(spec, 512)) {
    scratch.Write("export/" + name, content);
  }
  LocalFolder exported(scratch.path() + "/export");
  const absl::StatusOr<LoadedTokenizer> again = ReadTokenizer(exported, std::nullopt);
  CHECK_OK(again);
  CHECK(Tokenizer(again->spec).Tokenize(text) == tokenizer.Tokenize(text));
  return absl::OkStatus();
}

absl::Status VocabTxt(std::string_view input) {
  return TokenizerFolder(input, {"vocab.txt", "added_tokens.json", "special_tokens_map.json",
                                 "tokenizer_config.json"});
}

absl::Status TokenizerJson(std::string_view input) {
  return TokenizerFolder(input, {"tokenizer.json", "tokenizer_config.json", "config.json"});
}

absl::Status MergesTxt(std::string_view input) {
  return TokenizerFolder(input, {"vocab.json", "merges.txt", "tokenizer_config.json",
                                 "added_tokens.json", "special_tokens_map.json"});
}

std::string MergesSeed() {
  return Parts({kBpeText, Json::parse(TinyBpeJson())["model"]["vocab"].dump(),
                "#version: 0.2\na b\nĠ ab\n",
                R"({"tokenizer_class": "RobertaTokenizer", "add_prefix_space": true})",
                R"({"<new>": 18})", R"({"mask_token": {"content": "<mask>", "rstrip": true}})"});
}

TokenizerSpec SpecOf(const std::string& tokenizer_json) {
  const ScratchFolder folder;
  const std::string path = folder.Write("tokenizer.json", tokenizer_json);
  return ReadTokenizerFile(path, std::nullopt).value().spec;
}

// A text, then SentencePiece's map of characters, which tokenizer.json hides in Base64.
absl::Status PrecompiledMap(std::string_view input) {
  const std::string_view text = TakePart(input);
  if (!CharacterMap::IsValid(input)) return absl::InvalidArgumentError("the map is damaged");
  static const auto* const unigram = new TokenizerSpec(SpecOf(TinyUnigramJson()));
  TokenizerSpec spec = *unigram;
  spec.character_map = input;
  CheckTokens(Tokenizer(spec), spec.size(), text);
  return absl::OkStatus();
}

std::vector<std::string> VocabSeeds() {
  const char* config = R"({"do_lower_case": false, "strip_accents": true, "added_tokens_decoder": )"
                       R"({"13": {"content": "İx", "single_word": true, "normalized": true}}})";
  return {Parts({kText, kVocabulary}),
          Parts({kText, kVocabulary, R"({"<new>": 12})",
                 R"({"unk_token": {"content": "[UNK]"}, "additional_special_tokens": ["a"]})",
                 config})};
}

std::vector<std::string> TokenizerJsonSeeds() {
  auto files = TokenizerFiles(SeedSpec(), 512);
  return {
      Parts({kText, Json::parse(files["tokenizer.json"]).dump(),
             Json::parse(files["tokenizer_config.json"]).dump(), R"({"model_type": "bert"})"}),
      Parts({kText, R"({"model": {"vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 4}}, )"
                    R"("normalizer": {"type": "BertNormalizer"}, )"
                    R"("pre_tokenizer": {"type": "BertPreTokenizer"}, "post_processor": )"
                    R"({"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]}, )"
                    R"("added_tokens": [{"id": 5, "content": "<new>", "special": false}]})"}),
      Parts({kBpeText, TinyBpeJson()}),
      Parts({kBpeText, TinyBpeJson(), R"({"trim_offsets": false, "extra_special_tokens": ["a"]})",
             R"({"model_type": "roberta"})"}),
      Parts({kBpeText, TinyUnigramJson()}),
      Parts({kBpeText, TinyUnigramJson(), R"({"tokenizer_class": "XLMRobertaTokenizer"})"})};
}

// Tokenises any bytes with each kind of tokenizer, and with WordPiece cased and uncased.
absl::Status Text(std::string_view input) {
  static const auto* const tokenizers = [] {
    TokenizerSpec spec = SeedSpec();
    spec.added.push_back({.content = "<new>", .id = 5, .single_word = true});
    TokenizerSpec cased = spec;
    cased.normalizer.lowercase = false;
    auto* with_sizes = new std::vector<std::pair<Tokenizer, int32_t>>();
    for (const auto& each : {spec, cased, SpecOf(TinyBpeJson()), SpecOf(TinyUnigramJson())}) {
      with_sizes->emplace_back(Tokenizer(each), each.size());
    }
    return with_sizes;
  }();
  for (const auto& [tokenizer, size] : *tokenizers) CheckTokens(tokenizer, size, input);
  return absl::OkStatus();
}

absl::Status ReadBertConfig(const std::string& path) {
  ModelConfigFile file = {.path = path};
  ASSIGN_OR_RETURN(file.fields, ReadJsonObject(path));
  const Config config = {.model = {.pretrained = path}};
  ASSIGN_OR_RETURN(const EncoderFamily* const family, ChooseEncoderFamily(config, file));
  const std::vector<std::string> classes = HeadNamesIn(file.fields);
  ASSIGN_OR_RETURN(const BertSettings settings,
                   ResolveBertSettings(config, *family, file, SeedSpec()));
  CHECK_GE(MaxTokensOf(settings.bert), config.data.max_length);
  CHECK_EQ(settings.bert.hidden_size % settings.bert.num_attention_heads, 0);
  CHECK(ClassNamesIn(Json::parse(ClassifierConfigText(settings.fields, classes))) == classes);
  return absl::OkStatus();
}

absl::Status ConfigJson(std::string_view input) {
  const ScratchFolder folder;
  return BlamesInput(ReadBertConfig(folder.Write("config.json", input)));
}

absl::Status ReadTimmConfig(const std::string& path) {
  const Config config = {.model = {.type = ModelType::kResNet50}};
  ASSIGN_OR_RETURN(const ModelConfigFile file, ReadModelConfig(path, "resnet50"));
  RETURN_IF_ERROR(image::ReadTimmNetwork(config, file, ImageFamily::kResNet).status());
  ASSIGN_OR_RETURN(const ImageTransform input, image::ChooseImageInput(config, file, std::nullopt));
  CHECK_GE(input.shape.height, 1);
  CHECK_LE(MatchClasses(HeadNamesIn(file.fields), {"a", "b"}, false).rows.size(), 2U);
  return absl::OkStatus();
}

absl::Status TimmConfig(std::string_view input) {
  const ScratchFolder folder;
  return BlamesInput(ReadTimmConfig(folder.Write("config.json", input)));
}

absl::Status ShardIndex(std::string_view input) {
  const ScratchFolder scratch;
  scratch.Write("model.safetensors.index.json", input);
  scratch.Write("a.safetensors", std::string_view("\2\0\0\0\0\0\0\0{}", 10));
  LocalFolder folder(scratch.path());
  return BlamesInput(OpenWeightFiles(folder).status());
}

// The input holds an IDX file of images, and then one of labels if there is any.
absl::Status Idx(std::string_view input) {
  const std::string pixels(TakePart(input));
  const absl::StatusOr<LabeledImages> images =
      ParseIdx({"images", input.empty() ? "" : "labels"}, pixels, std::string(input));
  RETURN_IF_ERROR(BlamesInput(images.status()));
  const auto [height, width, channels] = images->shape;
  CHECK(!images->labels.empty());
  CHECK_EQ(images->pixels.size(), images->labels.size() * height * width * channels);
  return absl::OkStatus();
}

absl::Status EncodedImage(std::string_view input) {
  absl::StatusOr<Image> image = DecodeImage(input, "image", /*max_pixels=*/1 << 14);
  RETURN_IF_ERROR(BlamesInput(image.status()));
  CHECK_EQ(std::ssize(image->pixels), image->shape.bytes());
  const ImageTransform transform = {
      .shape = {5, 5, 3},
      .augmentation = {.crop = static_cast<Crop>(input.size() % 3), .min_crop_area = 0.1}};
  CHECK_EQ(std::ssize(transform.Apply(*std::move(image), 0, 0).pixels), transform.shape.bytes());
  return absl::OkStatus();
}

std::vector<std::string> ImageSeeds() {
  const std::string turned("II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0", 22);
  const auto plain = [](int channels) {
    return Image{{3, 2, channels}, std::string(size_t{6} * channels, 'x')};
  };
  return {PngBytes(plain(2)), PngBytes(plain(3), /*interlaced=*/true), JpegBytes(plain(1), turned),
          JpegBytes(plain(3), turned, /*progressive=*/true), JpegBytes(plain(4))};
}

// Records are longer than inputs, so the first byte adds the zeros of up to two images.
absl::Status Cifar(std::string_view input) {
  const size_t size = size_t{3072} * (TakeByte(input) % 3);
  LabeledImages images;
  RETURN_IF_ERROR(
      BlamesInput(ParseCifar(std::string(input) + std::string(size, 0), "train.bin", images)));
  CHECK_EQ(images.pixels.size(), images.labels.size() * images.shape.bytes());
  return absl::OkStatus();
}

// An odd first byte mends the checksums, which would otherwise turn nearly every input away.
absl::Status Tokens(std::string_view input) {
  const bool mends = TakeByte(input) % 2 == 1;
  std::string bytes(input);
  auto mend = [&](size_t begin, size_t end) {
    const uint64_t checksum = FingerprintOf(input.substr(begin, end - begin));
    std::memcpy(&bytes[end], &checksum, sizeof(checksum));
  };
  if (mends && bytes.size() >= sizeof(pretraining::TokenFileHeader) + sizeof(uint64_t)) {
    mend(0, offsetof(pretraining::TokenFileHeader, checksum));
    mend(sizeof(pretraining::TokenFileHeader), bytes.size() - sizeof(uint64_t));
  }
  const ScratchFolder folder;
  ASSIGN_OR_RETURN(
      const pretraining::TokenFile file,
      pretraining::TokenFile::Open(folder.Write("tokens", bytes), kTokenFileKey, SeedSpec()));
  // AddressSanitizer does not see a read past the end of a mapped file.
  CHECK_LE(sizeof(pretraining::TokenFileHeader) + file.header().ids * file.header().id_bytes,
           bytes.size());
  for (int64_t i = 0; i < file.header().ids; ++i) CHECK_LT(file.At(i), SeedSpec().size());
  return absl::OkStatus();
}

std::vector<std::string> TokensSeeds() {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/tokens";
  pretraining::TokenFileWriter writer =
      pretraining::TokenFileWriter::Create(path, kTokenFileKey, SeedSpec()).value();
  CHECK_OK(writer.Append({5, 6, 3, 7, 1}));
  CHECK_OK(writer.Publish(/*documents=*/2, /*unknown=*/1));
  const std::string bytes = ReadFile(path, 1 << 20).value();
  return {'\0' + bytes, '\1' + bytes};
}

}  // namespace

const std::vector<Parser>& Parsers() {
  static const auto* const parsers = new std::vector<Parser>{
      {"vocab", VocabTxt, VocabSeeds()},
      {"tokenizer", TokenizerJson, TokenizerJsonSeeds()},
      {"text", Text, {std::string(kText), std::string(kBpeText)}},
      {"config",
       ConfigJson,
       {R"({"model_type": "bert", "hidden_size": 8, "num_attention_heads": 2, "vocab_size": 12, )"
        R"("hidden_act": "relu", "layer_norm_eps": "1e-12", "pad_token_id": 0, )"
        R"("is_decoder": false, "id2label": {"0": "no", "1": 1}})",
        R"({"architectures": ["XLMRobertaModel"], "hidden_size": 12, "pad_token_id": 1, )"
        R"("max_position_embeddings": 514, "type_vocab_size": 1, "bos_token_id": 0})",
        R"({"model_type": "distilbert", "dim": 8, "n_heads": 2, "n_layers": 1, "hidden_dim": 4, )"
        R"("qa_dropout": 0.1, "seq_classif_dropout": 0.2, "sinusoidal_pos_embds": true})"}},
      {"timm",
       TimmConfig,
       {R"({"architecture": "resnet50", "label_names": ["b", "a"], "model_args": )"
        R"({"layers": [1, 1, 1, 0], "channels": [64, 128, 256, 256], "drop_rate": 0.1}, )"
        R"("pretrained_cfg": {"input_size": [3, 8, 8], "crop_mode": "center", "std": [1]}})",
        R"({"architecture": "resnet50", "crop_pct": 0.9, "labels": {"0": "a", "1": "b"}})"}},
      {"trained_on",
       [](std::string_view input) {
         return BlamesInput(holdout::ParseTrainingRecord(input, "record").status());
       },
       {holdout::TrainingRecordText(
           {{.cut = {.max_length = 8}, .keys = holdout::KeyFilter::Of({1, 2})}})}},
      {"shards", ShardIndex, {R"({"weight_map": {"weight": "a.safetensors"}})"}},
      {"idx",
       Idx,
       {Parts({IdxBytes({2, 1, 3}, "abcdef"), IdxBytes({2}, "\1\2")}),
        IdxBytes({1, 2, 1, 3}, "abcdef")}},
      {"image", EncodedImage, ImageSeeds()},
      {"cifar", Cifar, {"\1\7", "\2abc\1"}},
      {"tokens", Tokens, TokensSeeds()},
      {"merges", MergesTxt, {MergesSeed()}},
      {"character_map",
       PrecompiledMap,
       {Parts({kBpeText, SpecOf(TinyUnigramJson()).character_map})}},
  };
  return *parsers;
}

}  // namespace shoal::fuzz
