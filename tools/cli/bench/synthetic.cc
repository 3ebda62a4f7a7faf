#include "tools/cli/bench/synthetic.h"

#include <algorithm>
#include <cstdint>
#include <random>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/io/tokenizer/tokenizer.h"
#include "worker/tasks/encoder/bert_source.h"
#include "worker/tasks/image/spec/image_spec.h"
#include "worker/tasks/load_task.h"
#include "worker/tasks/pretraining/spec/pretraining_spec.h"

namespace shoal::bench {
namespace {

using Words = std::vector<std::string>;

constexpr int kBertVocabulary = 30522;
constexpr int kMaxVocabulary = 1'000'000;
constexpr int kImageClasses = 10;
// Sizes are in tokens or pixels. A run that needs more than kUsualSize repeats its data.
constexpr int64_t kUsualSize = 2'000'000;
constexpr int64_t kMaxSize = 200'000'000;

bool MakesUpVocabulary(const ModelConfig& model) {
  return model.pretrained.empty() && !model.vocab.starts_with('/');
}

// A job with the same model that is sure to load, whatever its task and data were.
Config Probe(const Config& config) {
  Config probe{.model = config.model, .origins = config.origins};
  probe.model.freeze.clear();
  probe.data.train = config.data.train;
  probe.data.max_length = config.data.max_length;
  return probe;
}

// Each of `words` is one token, at the start of a text and after a space.
struct Vocabulary {
  Words words;
  int special_tokens_of_pair = 3;
};

absl::StatusOr<Vocabulary> ReadWords(const Config& config) {
  ASSIGN_OR_RETURN(const BertSource source, OpenBertSource(Probe(config)));
  const TokenizerSpec& spec = source.tokenizer.spec;
  const Tokenizer tokenizer(spec);
  Words words;
  for (const std::string& token : spec.vocabulary) {
    // BPE and Unigram begin a word's first token with a character that is not ASCII.
    const std::string word(std::ranges::find_if(token, absl::ascii_isascii), token.end());
    const bool is_plain = std::ranges::all_of(
        word, [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); });
    if (word.empty() || !is_plain) continue;
    if (tokenizer.Tokenize(absl::StrCat(word, " ", word)).size() == 2) words.push_back(word);
  }
  if (!words.empty()) return Vocabulary{std::move(words), spec.SpecialTokens(/*pair=*/true)};
  return absl::InvalidArgumentError("--synthetic: the vocabulary has no word of a-z and 0-9 alone");
}

absl::StatusOr<Vocabulary> MakeUpWords(const ModelConfig& model, const std::string& path) {
  const Words special = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
  int size = 0;
  const auto field = model.config.find("vocab_size");
  if (field == model.config.end() || !absl::SimpleAtoi(field->second, &size)) {
    size = kBertVocabulary;
  }
  Words words(std::clamp<size_t>(size, special.size() + 1, kMaxVocabulary) - special.size());
  for (size_t i = 0; i < words.size(); ++i) words[i] = absl::StrCat("w", i);
  RETURN_IF_ERROR(WriteFileAtomically(
      path, absl::StrCat(absl::StrJoin(special, "\n"), "\n", absl::StrJoin(words, "\n"), "\n"),
      /*sync=*/false));
  return Vocabulary{std::move(words)};
}

class TextWriter {
 public:
  TextWriter(const Config& config, Vocabulary vocabulary)
      : config_(config), vocabulary_(std::move(vocabulary)), random_(config.seed) {}

  // Returns the file's content, and adds the keys that describe it.
  std::string Write(int64_t rows, Words& overrides) {
    std::string text;
    const int64_t room = config_.data.max_length - 2;  // [CLS] and [SEP] take two tokens.
    const std::string_view kind = config_.task->data_kind;
    if (kind == "corpus") {
      overrides.emplace_back("data.format=text");
      for (int64_t row = 0; row < rows; ++row) {
        absl::StrAppend(&text, Draw(room - pretraining::PredictsNextSentence(config_), " "), "\n");
      }
    } else if (kind == "sentences") {
      overrides.emplace_back("data.format=conll");
      for (int64_t row = 0; row < rows; ++row) {
        absl::StrAppend(&text, Draw(room, "\tO\n"), "\tB-thing\n\n");
      }
    } else if (kind == "questions") {
      overrides.insert(overrides.end(),
                       {"data.format=jsonl", "data.doc_stride=0", "data.max_question_length=1"});
      const int64_t context = config_.data.max_length - vocabulary_.special_tokens_of_pair - 1;
      for (int64_t row = 0; row < rows; ++row) text += Question(row, context);
    } else {
      overrides.insert(overrides.end(), {"data.format=tsv", "data.text=text", "data.header=true"});
      if (config_.task->Reads("data.labels")) overrides.emplace_back("data.labels=[a, b]");
      text = "text\tlabel\n";
      for (int64_t row = 0; row < rows; ++row) {
        absl::StrAppend(&text, Draw(room, " "), "\t", row % 2, "\n");
      }
    }
    return text;
  }

 private:
  std::string Draw(int64_t count, std::string_view separator) {
    const Words& words = vocabulary_.words;
    std::string text;
    for (int64_t i = 0; i < count; ++i) {
      absl::StrAppend(&text, i == 0 ? "" : separator, words[random_() % words.size()]);
    }
    return text;
  }

  // A question of one word, whose answer is the context's first word.
  std::string Question(int64_t id, int64_t context_words) {
    const std::string context = Draw(context_words, " ");
    return absl::StrCat(R"({"id": ")", id, R"(", "question": ")", Draw(1, ""), R"(", "context": ")",
                        context, R"(", "answers": {"text": [")",
                        context.substr(0, context.find(' ')), R"("], "answer_start": [0]}})", "\n");
  }

  const Config& config_;
  Vocabulary vocabulary_;
  std::mt19937 random_;
};

// An IDX file of random bytes below `limit`.
std::string RandomIdx(const std::vector<int64_t>& shape, int limit, std::mt19937& random) {
  std::string bytes = {0, 0, 8, static_cast<char>(shape.size())};
  int64_t size = 1;
  for (const int64_t extent : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(extent >> shift);
    size *= extent;
  }
  for (int64_t i = 0; i < size; ++i) bytes += static_cast<char>(random() % limit);
  return bytes;
}

// An image has Fashion-MNIST's shape, or CIFAR's if the job reads CIFAR or colour.
std::vector<int64_t> ImageExtents(const Config& config) {
  const bool colour = config.model.family().takes_rgb || config.data.format == "cifar" ||
                      config.data.format == "pictures" ||
                      config.task_settings.Of<image::Settings>().mean.size() == 3;
  return colour ? std::vector<int64_t>{32, 32, 3} : std::vector<int64_t>{28, 28};
}

absl::Status WriteImages(const Config& config, int64_t rows, const std::string& folder,
                         Words& overrides) {
  std::mt19937 random(config.seed);
  const std::string images = folder + "/train-images-idx3-ubyte";
  std::vector<int64_t> shape = ImageExtents(config);
  shape.insert(shape.begin(), rows);
  overrides.insert(overrides.end(),
                   {"data.train=" + images, "data.labels=[a, b, c, d, e, f, g, h, i, j]"});
  RETURN_IF_ERROR(WriteFileAtomically(images, RandomIdx(shape, 256, random), /*sync=*/false));
  return WriteFileAtomically(folder + "/train-labels-idx1-ubyte",
                             RandomIdx({rows}, kImageClasses, random), /*sync=*/false);
}

absl::Status WriteTexts(const Config& config, int64_t rows, const std::string& folder,
                        Words& overrides) {
  const bool made_up = MakesUpVocabulary(config.model);
  ASSIGN_OR_RETURN(Vocabulary vocabulary,
                   made_up ? MakeUpWords(config.model, folder + "/vocab.txt") : ReadWords(config));
  if (made_up) overrides.push_back("model.vocab=" + folder + "/vocab.txt");
  overrides.push_back("data.train=" + folder + "/train");
  return WriteFileAtomically(folder + "/train",
                             TextWriter(config, std::move(vocabulary)).Write(rows, overrides),
                             /*sync=*/false);
}

}  // namespace

absl::Status FetchForSyntheticData(const Config& config) {
  if (config.model.family().input == Modality::kImages || MakesUpVocabulary(config.model)) {
    return absl::OkStatus();
  }
  return FetchInputs(Probe(config)).status();
}

absl::StatusOr<Words> WriteSyntheticData(const Config& config, const std::string& folder) {
  const bool images = config.task->input == Modality::kImages;
  constexpr std::array kKinds = {"corpus", "images", "questions", "sentences", "table"};
  if (std::ranges::count(kKinds, config.task->data_kind) == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("--synthetic cannot make up data for task ", config.task->name));
  }
  const int64_t batch = config.train.global_batch_size;
  const int64_t batch_size =
      batch * (images ? ImageExtents(config)[0] * ImageExtents(config)[1] : config.data.max_length);
  if (batch_size > kMaxSize) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--synthetic: a batch would have ", Counted(batch_size, images ? "pixel" : "token"),
        "; the limit is ", Counted(kMaxSize, images ? "pixel" : "token")));
  }
  int64_t rows = batch * std::clamp<int64_t>(kUsualSize / batch_size, 1, *config.train.max_steps);
  if (pretraining::PredictsNextSentence(config) && rows % 2 == 1) {
    rows += batch;  // Such samples come in pairs.
  }

  RETURN_IF_ERROR(CreateDirectories(folder));
  Words overrides = {"data.cache_dir=" + folder};
  for (const char* key :
       {"text", "label", "label_separator", "labels", "first_label", "id", "format", "delimiter",
        "decimal", "skip_lines", "header", "quoting", "encoding"}) {
    overrides.push_back(absl::StrCat("data.", key, "="));
  }
  // The job's weights may name classes that the made-up data does not have.
  if (config.train.class_weights.is_set()) overrides.emplace_back("train.class_weights=balanced");
  RETURN_IF_ERROR((images ? WriteImages : WriteTexts)(config, rows, folder, overrides));
  return overrides;
}

}  // namespace shoal::bench
