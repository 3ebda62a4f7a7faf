#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/labels/classes.h"
#include "worker/io/tokenizer/spec_writer.h"
#include "worker/tasks/base/class_balance.h"
#include "worker/tasks/base/holdout.h"
#include "worker/tasks/base/task.h"
#include "worker/tasks/encoder/bert_source.h"
#include "worker/tasks/encoder/bert_task.h"
#include "worker/tasks/tagging/encoded_sentences.h"
#include "worker/tasks/tagging/sentence_reader.h"
#include "worker/tasks/tagging/spec/tagging_spec.h"
#include "worker/tasks/tagging/tagging_scorer.h"

namespace shoal::tagging {
namespace {

struct Split {
  SentenceSet train;  // This set's tags include those that are held out.
  SentenceSet eval;
};

absl::StatusOr<Split> ReadSplit(const Config& config, std::vector<std::string>& notes) {
  Split split;
  if (config.purpose == Purpose::kTrain || config.data.eval_fraction) {
    ASSIGN_OR_RETURN(split.train, ReadSentences(config, DataKey::kTrain, notes));
  }
  if (config.data.eval_fraction) {
    const SentenceList all = std::exchange(split.train.sentences, {});
    split.eval.tag_names = split.train.tag_names;
    ASSIGN_OR_RETURN(const Holdout holdout, Holdout::Create(config, all.size(), "sentence"));
    const SpillArray<bool> held_out = holdout.Flags();
    for (int64_t index = 0; index < all.size(); ++index) {
      (held_out[index] ? split.eval : split.train).sentences.push_back(all[index]);
    }
  } else if (!config.data.eval.empty()) {
    ASSIGN_OR_RETURN(split.eval, ReadSentences(config, DataKey::kEval, notes));
  }
  return split;
}

absl::Status CheckTags(const Config& config, const Split& split, const Classes& classes) {
  for (const SentenceSet* set : {&split.train, &split.eval}) {
    const Classes for_set = classes.ForFile(set->tag_names);
    for (const auto& [tag, place] : set->tags) {
      if (!for_set.Find(tag)) return for_set.Unknown(tag, place);
    }
  }
  RETURN_IF_ERROR(classes.CheckSpellings(split.eval.tags));
  const SeenLabels& tags = split.train.tags;
  if (!Classes::AreListed(config) && tags.contains("O") && tags.contains("0") &&
      classes.FindName("0")) {
    return InputError(tags.at("0"), "the tag is the digit 0, and others are the letter O; correct ",
                      "it, or list both with the other tags in data.labels");
  }
  // Entities would be scored, and all be right: to seqeval, digits are one long entity.
  const auto is_number = [](const std::string& name) {
    return std::ranges::all_of(name, absl::ascii_isdigit);
  };
  if (config.purpose != Purpose::kPredict && !split.eval.sentences.empty() &&
      std::ranges::all_of(classes.names(), is_number)) {
    return InputError(config.Place("data.labels"), "the tags are numbers, which do not show where ",
                      "entities begin; list their names here, such as [O, B-PER, I-PER]");
  }
  return absl::OkStatus();
}

absl::StatusOr<Task> LoadTaggingTask(const Config& config) {
  Task task;
  ASSIGN_OR_RETURN(Split split, ReadSplit(config, task.notes));
  ASSIGN_OR_RETURN(BertSource source, OpenBertSource(config));
  ASSIGN_OR_RETURN(
      const Classes classes,
      Classes::Choose(config, split.train.tags, source.class_names, split.train.tag_names));
  RETURN_IF_ERROR(CheckTags(config, split, classes));

  AdaptToSplitWords(source.tokenizer.spec);
  const Tokenizer tokenizer(source.tokenizer.spec);
  const auto encode = [&](SentenceSet& set, std::string_view title) {
    return EncodeSentences(config, tokenizer, classes.ForFile(set.tag_names),
                           std::move(set.sentences), title, task.notes);
  };
  if (config.purpose == Purpose::kTrain) {
    ASSIGN_OR_RETURN(auto train, encode(split.train, "Training data"));
    task.train = std::make_unique<TaggingDataset>(std::move(train));
  }
  if (!split.eval.sentences.empty()) {
    ASSIGN_OR_RETURN(const auto eval, encode(split.eval, EvalTitle(config)));
    task.eval = std::make_unique<TaggingDataset>(eval);
    task.scorer = std::make_unique<TaggingScorer>(eval, classes.names());
  }
  task.notes.push_back(classes.Note());
  RETURN_IF_ERROR(AddClassBalance(config, classes, task));
  source.data_orders_classes = classes.from_metadata();
  RETURN_IF_ERROR(AddBert(config, std::move(source), BertHead::kTokens, classes.names(), task));
  return task;
}

}  // namespace

const TaskLoader kLoader = {FetchBert, LoadTaggingTask};

}  // namespace shoal::tagging
