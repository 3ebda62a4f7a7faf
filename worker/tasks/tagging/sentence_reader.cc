#include "worker/tasks/tagging/sentence_reader.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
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
                        ", not a string or a number");
    }
    items.push_back(item.is_string() ? item.get<std::string>() : JsonText(item));
  }
  return items;
}

absl::StatusOr<std::string> ReadRecords(const Config& config, std::string_view text,
                                        const std::string& path, SentenceSet& set) {
  const std::vector<std::string> word_fields =
      NameOr(config.data.text, {"tokens", "words", "text"});
  const std::vector<std::string> usual_tags = {"ner_tags", "tags", "labels"};
  const std::vector<std::string> tag_fields =
      NameOr(LabelFields(config.data, usual_tags), usual_tags);
  int64_t empty = 0;
  const auto add = [&](const Record& record) -> absl::Status {
    Sentence sentence;
    ASSIGN_OR_RETURN(sentence.id, IdOf(config, record));
    ASSIGN_OR_RETURN(sentence.words, Items(record, word_fields, "data.text", "word"));
    if (config.purpose != Purpose::kPredict) {
      ASSIGN_OR_RETURN(const std::vector<std::string> tags,
                       Items(record, tag_fields, "data.label", "tag"));
      if (tags.size() != sentence.words.size()) {
        return InputError(record.place, "has ", Counted(std::ssize(sentence.words), "word"),
                          " but ", Counted(std::ssize(tags), "tag"));
      }
      if (tags.empty()) {
        ++empty;
        return absl::OkStatus();
      }
      for (const std::string& tag : tags) {
        if (Trimmed(tag).empty()) return InputError(record.place, "a tag is empty");
        set.AddTag(Trimmed(tag), [&] { return record.place; }, sentence);
      }
    }
    set.sentences.push_back(std::move(sentence));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      ForEachRecord(text, path, add, /*keep_spellings=*/config.purpose != Purpose::kPredict));
  std::string format = "JSON records";
  if (empty > 0) absl::StrAppend(&format, ", ", Counted(empty, "row"), " with no words left out");
  return format;
}

}  // namespace

absl::StatusOr<SentenceSet> ReadSentences(const Config& config, DataKey key,
                                          std::vector<std::string>& notes) {
  if (config.data.text.size() > 1) {
    return InputError(config.Place("data.text"), "token_classification takes one column of words");
  }
  SentenceSet set;
  const auto read = [&](std::string_view text, const std::string& path) {
    const std::string& format = config.data.format;
    const bool is_json = format == "auto" ? HasExtension(path, ".jsonl") || StartsLikeRecords(text)
                                          : format == "jsonl";
    return is_json ? ReadRecords(config, text, path, set) : ReadConll(config, text, path, set);
  };
  RETURN_IF_ERROR(ReadDataFiles(config, key, read, notes));
  if (set.sentences.empty()) return InputError(DataPattern(config, key), "has no sentences");
  return set;
}

}  // namespace shoal::tagging
