#include "worker/tasks/tagging/sentence_reader.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
#include "worker/io/columnar/records.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/json_records.h"
#include "worker/io/files/utf8.h"
#include "worker/io/table/layout.h"
#include "worker/tasks/tagging/conll.h"

namespace shoal::tagging {
namespace {

// A number is for CoNLL, and leaves `usual`.
std::vector<std::string> NameOr(const std::vector<std::string>& given,
                                const std::vector<std::string>& usual) {
  int64_t column;
  return given.empty() || absl::SimpleAtoi(given.front(), &column) ? usual : given;
}

// A list of strings and numbers, or a string to divide at white space.
absl::StatusOr<std::vector<std::string>> Items(const Record& record,
                                               const std::vector<std::string>& names,
                                               std::string_view key, std::string_view noun) {
  ASSIGN_OR_RETURN(const Json* const list, FindField(record, names, key));
  std::vector<std::string> items;
  if (list->is_string()) {
    items = absl::StrSplit(list->get_ref<const std::string&>(), absl::ByAnyChar(" \t\n\r"),
                           absl::SkipEmpty());
    return items;
  }
  if (!list->is_array()) {
    return InputError(record.place, "the ", noun, "s are ", ShowJson(*list), ", not a list");
  }
  items.reserve(list->size());
  for (const Json& item : *list) {
    if (!item.is_string() && !item.is_number()) {
      return InputError(record.place, noun, " ", items.size() + 1, " is ", ShowJson(item),
                        ", not a string or a number",
                        item.is_null() && noun == "tag" ? "; a ClassLabel of -1 is null too" : "");
    }
    items.push_back(item.is_string() ? item.get<std::string>() : JsonText(item));
  }
  return items;
}

// Adds the sentences of files whose rows have a list of words and one of tags.
class RecordReader {
 public:
  RecordReader(const Config& config, SentenceSet& set)
      : config_(config),
        set_(set),
        word_fields_(NameOr(config.data.text, {"tokens", "words", "text"})) {
    const std::vector<std::string> usual_tags = {"ner_tags", "tags", "labels"};
    tag_fields_ = NameOr(LabelFields(config.data, usual_tags), usual_tags);
  }

  absl::StatusOr<std::string> ReadJson(std::string_view text, const std::string& path) {
    const auto add = [this](const Record& record) { return Add(record); };
    RETURN_IF_ERROR(ForEachRecord(text, path, add, /*keep_spellings=*/labeled()));
    return Describe("JSON records");
  }

  absl::StatusOr<std::string> ReadColumnar(const ColumnarFile& file) {
    std::vector<int> columns;
    ASSIGN_OR_RETURN(columns.emplace_back(), ChooseColumn(file, word_fields_, "data.text"));
    if (labeled()) {
      ASSIGN_OR_RETURN(columns.emplace_back(), ChooseColumn(file, tag_fields_, "data.label"));
      if (set_.tag_names.empty()) set_.tag_names = file.columns()[columns.back()].class_names;
    }
    RETURN_IF_ERROR(AddIdColumn(config_, file, columns));
    RETURN_IF_ERROR(shards_.Add(file, columns));
    RETURN_IF_ERROR(
        ForEachRecord(file, columns, [this](const Record& record) { return Add(record); }));
    return Describe(file.format_name());
  }

 private:
  bool labeled() const { return config_.purpose != Purpose::kPredict; }

  absl::Status Add(const Record& record) {
    Sentence sentence;
    ASSIGN_OR_RETURN(sentence.id, IdOf(config_, record));
    ASSIGN_OR_RETURN(sentence.words, Items(record, word_fields_, "data.text", "word"));
    if (labeled()) {
      ASSIGN_OR_RETURN(const std::vector<std::string> tags,
                       Items(record, tag_fields_, "data.label", "tag"));
      if (tags.size() != sentence.words.size()) {
        return InputError(record.place, "has ", Counted(std::ssize(sentence.words), "word"),
                          " but ", Counted(std::ssize(tags), "tag"));
      }
      if (tags.empty()) {
        ++empty_rows_;
        return absl::OkStatus();
      }
      for (const std::string& tag : tags) {
        if (Trimmed(tag).empty()) return InputError(record.place, "a tag is empty");
        set_.AddTag(Trimmed(tag), [&] { return record.place; }, sentence);
      }
    }
    set_.sentences.push_back(sentence);
    return SpillSpace::OfProcess().Check();
  }

  // Describes the file that was just read.
  std::string Describe(std::string_view format) {
    const int64_t empty = std::exchange(empty_rows_, 0);
    if (empty == 0) return std::string(format);
    return absl::StrCat(format, ", ", Counted(empty, "row"), " with no words left out");
  }

  const Config& config_;
  SentenceSet& set_;
  std::vector<std::string> word_fields_;
  std::vector<std::string> tag_fields_;
  ShardCheck shards_;
  int64_t empty_rows_ = 0;
};

}  // namespace

absl::StatusOr<SentenceSet> ReadSentences(const Config& config, DataKey key,
                                          std::vector<std::string>& notes) {
  if (config.data.text.size() > 1) {
    return InputError(config.Place("data.text"), "token_classification takes one column of words");
  }
  SentenceSet set;
  RecordReader records(config, set);
  const auto read_text = [&](std::string_view text, const std::string& path) {
    const std::string& format = config.data.format;
    const bool is_json = format == "auto" ? HasExtension(path, ".jsonl") || StartsLikeRecords(text)
                                          : format == "jsonl";
    return is_json ? records.ReadJson(text, path) : ReadConll(config, text, path, set);
  };
  const auto read_columnar = [&](const ColumnarFile& file) { return records.ReadColumnar(file); };
  RETURN_IF_ERROR(ReadDataFiles(config, key, read_text, read_columnar, notes));
  if (set.sentences.empty()) return InputError(DataPattern(config, key), "has no sentences");
  return set;
}

}  // namespace shoal::tagging
