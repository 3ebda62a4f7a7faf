// What users train on: tables, sentences and questions, in any encoding and wrapping.
#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text_decoder.h"
#include "tests/fuzz/parsers.h"
#include "worker/io/columnar/file_format.h"
#include "worker/io/columnar/metadata.h"
#include "worker/io/files/dataset_folder.h"
#include "worker/io/files/json_objects.h"
#include "worker/io/files/text_file.h"
#include "worker/io/files/utf8.h"
#include "worker/io/labels/classes.h"
#include "worker/io/labels/label_list.h"
#include "worker/io/table/labeled_table.h"
#include "worker/io/testing/fixtures.h"
#include "worker/tasks/answering/question_reader.h"
#include "worker/tasks/answering/spec/answering_spec.h"
#include "worker/tasks/tagging/entities.h"
#include "worker/tasks/tagging/sentence_reader.h"
#include "worker/tasks/tagging/spec/tagging_spec.h"
#include "worker/tasks/text/spec/text_spec.h"
#include "worker/tasks/text/table_labels.h"

namespace shoal::fuzz {
namespace {

using namespace std::string_literals;

// Turns two bytes of input into a series of choices. Two zeros choose the first value each time.
class Choices {
 public:
  explicit Choices(std::string_view& input) : number_(TakeByte(input)) {
    number_ += 256 * TakeByte(input);
  }

  size_t Below(size_t count) { return std::exchange(number_, number_ / count) % count; }

  template <typename T>
  T OneOf(std::initializer_list<T> values) {
    return values.begin()[Below(values.size())];
  }

  // Unset, or one of the first `count` values.
  template <typename T>
  std::optional<T> Setting(size_t count) {
    const size_t choice = Below(count + 1);
    return choice == 0 ? std::nullopt : std::optional(static_cast<T>(choice - 1));
  }

 private:
  size_t number_;
};

std::string TakeEncoding(Choices& choices) {
  return choices.OneOf<std::string>({"", "utf-16le", "shift_jis", "windows-1252"});
}

// Makes a config from the first four bytes of `input`, and removes them.
Config TakeConfig(std::string_view& input) {
  using Names = std::vector<std::string>;
  Config config;
  DataConfig& data = config.data;
  Choices job(input);
  config.task =
      job.OneOf({&text::ClassificationSpec(), &text::MultiLabelSpec(), &text::RegressionSpec()});
  data.label = job.OneOf<Names>({{"label"}, {"x", "y"}, {"1"}, {"a.b"}});
  if (config.task != &text::MultiLabelSpec()) data.label.resize(1);
  data.text = job.OneOf<Names>({{"text"}, {"0"}, {"text", "more"}, {}});
  config.purpose = job.OneOf({Purpose::kTrain, Purpose::kPredict, Purpose::kEvaluate});
  data.id = job.OneOf<std::string>({"", "id"});
  data.labels = job.OneOf<Names>({{}, {"x", "y"}});
  data.label_separator = job.OneOf<std::string>({",", " "});
  Choices format(input);
  data.format = format.OneOf<std::string>({"auto", "tsv", "csv", "jsonl"});
  data.delimiter = format.Setting<Delimiter>(3);
  data.decimal = format.Setting<DecimalMark>(2);
  data.skip_lines = format.Setting<int64_t>(3);
  data.header = format.Setting<bool>(2);
  data.quoting = format.Setting<Quoting>(2);
  data.encoding = TakeEncoding(format);
  return config;
}

// The values of TakeConfig's first byte that seeds use.
enum Setup : char { kUsual = 0, kLists = 1, kNumbers = 2, kFlags = 4, kByNumber = 18, kOwn = 36 };

std::string Seed(Setup setup, std::string_view file) {
  return absl::StrCat(std::string{setup, 0, 0, 0}, file);
}

void CheckText(std::string_view text) {
  while (!text.empty()) CHECK_GT(PopCodePoint(text), 0);
}

absl::Status ReadTable(Config config, const std::string& path) {
  config.data.train = path;
  ASSIGN_OR_RETURN(std::vector<LabeledTable> files, ReadLabeledTables(config, DataKey::kTrain));
  const LabeledTable& file = files.front();
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    for (const int column : file.columns.text) CheckText(file.table.Cell(row, column));
    if (file.columns.id) CHECK(Json::accept(file.Id(row))) << file.Id(row);
  }
  const std::vector<std::string> model_names =
      config.purpose == Purpose::kTrain ? std::vector<std::string>() : std::vector{"x"s, "y"s};
  ASSIGN_OR_RETURN(const text::TableLabels labels,
                   text::TableLabels::Create(config, files, model_names));
  ASSIGN_OR_RETURN(const RowLabels rows, labels.Read(files));
  CHECK_EQ(rows.rows(), file.samples());
  return absl::OkStatus();
}

absl::Status TableFile(std::string_view input) {
  const Config config = TakeConfig(input);
  const ScratchFolder folder;
  return BlamesInput(ReadTable(config, folder.Write("train", input)));
}

std::vector<std::string> TableSeeds() {
  return {
      Seed(kUsual, "text\tlabel\ngood\tx\n\"bad\ty\nfine\tx \n"),
      Seed(kUsual, "A title\n\nid,text,label\r\n1,\"a, \"\"b\"\"\nc\",1.0\r\n2,d,0\r\n,,\r\n"),
      Seed(kUsual, "{\"text\": \"a\", \"label\": true}\n{\"text\": 5, \"label\": 0, \"id\": 1}"),
      Seed(kUsual, R"([{"text": "\u00e9", "label": "x"}, {"text": "b", "label": "y"}])"),
      Seed(kByNumber, "one thing\t0\nanother thing\t1\n"),
      Seed(kLists, "text,label\na,\"x,y\"\nb,\"['x', 'z']\"\nc,[0 1]\nd,\n"),
      Seed(kFlags, "text,x,y\na,1,0\nb,0,1.0\n"),
      Seed(kNumbers, "sep=;\ntext;label\na;1.250,5\nb;-2e3\nc;1 000\n")};
}

absl::Status ReadTags(const Config& config) {
  std::vector<std::string> notes;
  ASSIGN_OR_RETURN(const tagging::SentenceSet set,
                   tagging::ReadSentences(config, DataKey::kTrain, notes));
  if (config.purpose != Purpose::kTrain) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Classes classes, Classes::Choose(config, set.tags, {}));
  const tagging::EntityReader entities(classes.names());
  for (const tagging::Sentence& sentence : set.sentences) {
    CHECK(!sentence.words.empty() && sentence.words.size() == sentence.tags.size());
    std::vector<int32_t> labels;
    for (const std::string& tag : sentence.tags) {
      const std::optional<int32_t> label = classes.Find(tag);
      if (!label) return classes.Unknown(tag, "train");
      labels.push_back(*label);
    }
    for (const tagging::Entity& entity : entities.Read(labels)) {
      CHECK(0 <= entity.begin && entity.begin < entity.end && entity.end <= std::ssize(labels));
    }
  }
  return absl::OkStatus();
}

absl::Status Sentences(std::string_view input) {
  Config config = TakeConfig(input);
  config.task = &tagging::Spec();
  const ScratchFolder folder;
  config.data.train = folder.Write("train", input);
  return BlamesInput(ReadTags(config));
}

absl::Status Questions(std::string_view input) {
  Config config = TakeConfig(input);
  config.task = &answering::Spec();
  const ScratchFolder folder;
  config.data.train = folder.Write("train", input);
  std::vector<std::string> notes;
  const absl::StatusOr<answering::QuestionSet> set =
      answering::ReadQuestions(config, DataKey::kTrain, notes);
  RETURN_IF_ERROR(BlamesInput(set.status()));
  for (const answering::Question& question : set->questions) {
    CHECK(0 <= question.context && question.context < set->contexts.size());
    const std::string_view context = set->contexts[question.context];
    const auto [begin, end] = question.first_answer;
    CHECK(0 <= begin && begin <= end && end <= std::ssize(context));
    CHECK_EQ(begin == end, question.answers.empty());
    CheckText(context.substr(begin, end - begin));
  }
  return absl::OkStatus();
}

std::vector<std::string> QuestionSeeds() {
  return {Seed(kOwn, R"({"version": "v2.0", "data": [{"paragraphs": [{"context": "é b c b", )"
                     R"("qas": [{"id": "1", "question": "q", "answers": [{"text": "b", )"
                     R"("answer_start": 6}]}, {"question": "r", "is_impossible": true}]}]}]})"),
          Seed(kOwn, R"({"context": "a b", "question": "q", )"
                     R"("answers": {"text": [" b"], "answer_start": [0]}})"
                     "\n"
                     R"({"context": "a 5", "question": "q", "answers": ["5"]})")};
}

// One cell of a multi-label table.
absl::Status LabelList(std::string_view input) {
  const std::vector<std::string> labels = SplitLabelList(input, ",");
  for (const std::string& label : labels) CHECK(!label.empty() && label == Trimmed(label));
  return labels.empty() ? absl::InvalidArgumentError("no labels") : absl::OkStatus();
}

// The file that data.labels names.
absl::Status ClassFile(std::string_view input) {
  const ScratchFolder folder;
  const absl::StatusOr<Classes> classes =
      Classes::Choose({.data = {.labels_file = folder.Write("labels.txt", input)}}, {}, {});
  RETURN_IF_ERROR(BlamesInput(classes.status()));
  for (int i = 0; i < classes->size(); ++i) CHECK(classes->Find(classes->names()[i]) == i);
  return absl::OkStatus();
}

// Decodes a text whole and in pieces, which must give the same result.
absl::Status EncodedText(std::string_view input) {
  Choices choices(input);
  const EncodingKey encoding = {TakeEncoding(choices)};
  const size_t piece = 1 + TakeByte(input);
  std::string whole;
  const absl::Status status = TextDecoder("file", encoding).Decode(input, true, whole).status();
  if (status.ok()) CheckText(whole);

  TextDecoder decoder("file", encoding);
  std::string text;
  for (size_t begin = 0, end = 0; end < input.size();) {
    end = std::min(input.size(), end + piece);
    const absl::StatusOr<size_t> taken =
        decoder.Decode(input.substr(begin, end - begin), end == input.size(), text);
    RETURN_IF_ERROR(BlamesInput(taken.status()));
    begin += *taken;
    CHECK_LE(begin, end);
  }
  CHECK_EQ(text, whole);
  return BlamesInput(status);
}

absl::Status Wrapped(std::string_view input) {
  const ScratchFolder folder;
  const std::string path = folder.Write("file", input);
  const absl::StatusOr<TextFile> file = ReadTextFile(path, 1 << 16);
  RETURN_IF_ERROR(BlamesInput(file.status()));
  std::string streamed;
  CHECK_OK(StreamTextFile(path, std::nullopt, [&](std::string_view text) {
    streamed += text;
    return absl::OkStatus();
  }));
  CHECK_EQ(streamed, file->text);
  return absl::OkStatus();
}

absl::Status Objects(std::string_view input) {
  JsonObjects objects("file", input, 1, /*max_bytes=*/1024);
  for (size_t count = 0;; ++count) {
    const absl::StatusOr<bool> more = objects.Next();
    if (!more.value_or(false)) return BlamesInput(more.status());
    CHECK(objects.object().is_object() && count < input.size());
  }
}

// The parts are a Parquet file's metadata from `datasets` and from pandas, and a cell. What lies
// between the file's signatures is Arrow's to parse, and that project fuzzes it.
absl::Status ColumnMetadata(std::string_view input) {
  std::vector<Column> columns = {{.name = "label", .kind = ColumnKind::kInteger}};
  RETURN_IF_ERROR(BlamesInput(AddClassNames("file", TakePart(input), columns)));
  MarkIndex(TakePart(input), columns);
  ASSIGN_OR_RETURN(Json cell, ParseJson(input, "cell"));
  if (columns[0].class_names.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(BlamesInput(NameClasses(columns[0].class_names, cell)));
  CHECK(!cell.is_number_integer());
  return absl::OkStatus();
}

// The first two bytes pick the use. The other parts are the names and contents of a folder's files.
absl::Status DatasetFolder(std::string_view input) {
  const auto use = Choices(input).OneOf({Purpose::kTrain, Purpose::kEvaluate, Purpose::kPredict});
  const ScratchFolder folder;
  while (!input.empty()) {
    std::string_view name = TakePart(input);
    const bool nested = absl::ConsumePrefix(&name, "train/");
    const std::string_view content = TakePart(input);
    if (!IsPlainFileName(name) || name.size() > 100 || name == "train") continue;
    folder.Write(absl::StrCat(nested ? "train/" : "", name), content);
  }
  const absl::StatusOr<std::vector<std::string>> files =
      ListDatasetFolder(folder.path(), use, "key");
  RETURN_IF_ERROR(BlamesInput(files.status()));
  for (const std::string& path : *files) {
    CHECK(path.starts_with(folder.path()) && PathExists(path)) << path;
    RETURN_IF_ERROR(BlamesInput(FindColumnarFormat(path, "auto").status()));
  }
  return absl::OkStatus();
}

}  // namespace

const std::vector<Parser>& Parsers() {
  static const auto* const parsers = new std::vector<Parser>{
      {"table", TableFile, TableSeeds()},
      {"sentences",
       Sentences,
       {Seed(kOwn, "-DOCSTART- -X- O\n\nAda NNP B-PER\nran VBD O\n\n# id = 2\nRome NNP S-LOC\n"),
        Seed(kOwn,
             "# text = au\n1-2\tau\t_\t_\t_\t_\t_\t_\t_\t_\n1\ta\t_\tADP\t_\t_\t_\t_\t_\t_\n"
             "2\tle\t_\tDET\t_\t_\t_\t_\t_\t_\n"),
        Seed(kOwn, "#\ta\tb\n\"\"\"\"\tO\n\"a\"\t\"B-x\"\n"), Seed(kOwn, "New York\tB-LOC\n#\tO\n"),
        Seed(kOwn,
             R"({"id": 1, "tokens": ["a", 5], "ner_tags": [0, 1]} {"text": "b", "tags": "1"})")}},
      {"questions", Questions, QuestionSeeds()},
      {"label_list", LabelList, {"a, b", R"(["a", 1])", "['it\\'s', \"b\"]", "[0 1]"}},
      {"classes",
       ClassFile,
       {"negative\npositive\n", "0\n1.0\n2\n", R"(["a", 3.10])", R"({"0": "a", "1": "b"})"}},
      {"text",
       EncodedText,
       {"\0\0\5\uFEFFcafé\r\n😀\n"s, "\3\0\2caf\xE9\r\x93x\x94\r"s,
        "\0\0\7"s + Utf16(u"\uFEFFa😀\r\n"), "\1\0\7"s + Utf16(u"ab\ncd\n")}},
      {"wrapped",
       Wrapped,
       {Gzipped("a\n") + Gzipped("b\n"), Compressed("bzip2", "a\n"), Compressed("xz", "a\n"),
        Compressed("zstd", "a\n"), Zipped({{"README", "a"}, {"d/train.tsv", "b\tc\n"}})}},
      {"objects",
       Objects,
       {"{\"a\": NaN, \"b\": \"}\\\"\"}\n// note\n{\n\"c\": [-Infinity, {}]\n}\n",
        "[{}, {\"a\": 1}]"}},
      {"column_metadata",
       ColumnMetadata,
       {Parts({R"({"info": {"features": {"label": [{"_type": "ClassLabel", "names": ["a", 2]}]}}})",
               R"({"index_columns": ["label", {"kind": "range"}]})", "[0, [1, -1]]"})}},
      {"dataset_folder",
       DatasetFolder,
       {"\0\0"s + Parts({"dataset_dict.json", R"({"splits": ["train"]})", "train/state.json",
                         R"({"_data_files": [{"filename": "a.arrow"}]})", "train/a.arrow",
                         "ARROW1\0\0ARROW1"s}),
        "\1\0"s + Parts({"dev-00000-of-00001.parquet", "PAR1\x15PAR1", "train_1.parquet", ""})}},
  };
  return *parsers;
}

}  // namespace shoal::fuzz
