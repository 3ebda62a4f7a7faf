#include <unistd.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "worker/io/files/data_files.h"
#include "worker/io/files/input_error.h"
#include "worker/io/hub/environment.h"
#include "worker/tasks/base/scorer.h"
#include "worker/tasks/base/task.h"
#include "worker/tasks/encoder/bert_source.h"
#include "worker/tasks/encoder/bert_task.h"
#include "worker/tasks/pretraining/corpus_cache.h"
#include "worker/tasks/pretraining/corpus_dataset.h"
#include "worker/tasks/pretraining/spec/pretraining_spec.h"

namespace shoal::pretraining {
namespace {

// A row is a sample. The scorer keeps no labels, but draws the masks of epoch 0 again.
class PretrainingScorer : public Scorer {
 public:
  explicit PretrainingScorer(CorpusDataset dataset) : dataset_(std::move(dataset)) {}

  int64_t rows() const override { return dataset_.size(); }
  int64_t LogitRows(const Dataset& /*data*/, int32_t /*sample*/) const override { return 1; }
  Scores Score(int64_t begin, int64_t end, const Outputs& outputs) const override;
  uint64_t Fingerprint() const override { return dataset_.Fingerprint(); }

  // The loader refuses a job that would call Predict.
  std::string Predict(int64_t begin, int64_t end, const Outputs& outputs) const override;
  int64_t PredictionBytes() const override { return 0; }

 private:
  CorpusDataset dataset_;
};

Scores PretrainingScorer::Score(int64_t begin, int64_t end, const Outputs& outputs) const {
  Scores scores;
  Batch batch;
  size_t target = 0;
  for (int64_t row = begin; row < end; ++row) {
    dataset_.Fill({static_cast<int32_t>(row)}, 0, batch);
    for (const int32_t label : batch.labels) {
      scores.AddTerm("masked_lm_loss", outputs.losses.at(target));
      scores.AddTerm("accuracy", outputs.choices.at(target) == label ? 1 : 0);
      ++target;
    }
    if (batch.next_sentence.empty()) continue;
    const int64_t first = 2 * (row - begin);
    const int choice = outputs.logits.at(first + 1) > outputs.logits.at(first) ? 1 : 0;
    scores.AddTerm("next_sentence_accuracy", choice == batch.next_sentence.front() ? 1 : 0);
  }
  CHECK_EQ(target, outputs.losses.size());
  return scores;
}

std::string PretrainingScorer::Predict(int64_t /*begin*/, int64_t /*end*/,
                                       const Outputs& /*outputs*/) const {
  LOG(FATAL) << "pre-training has no predictions";
}

using Part = CorpusDataset::Part;

struct Inputs {
  BertSource source;
  // A corpus that the job does not read is null.
  std::shared_ptr<const TokenFile> train;
  std::shared_ptr<const TokenFile> eval;
  std::vector<std::string> notes;
};

absl::StatusOr<std::shared_ptr<const TokenFile>> Open(const Config& config, const Corpus& corpus,
                                                      Inputs& inputs) {
  if (corpus.paths.empty()) return nullptr;
  const CacheOptions options = {.folder = hub::DataCacheFolder(config.data.cache_dir) + "/corpora",
                                .threads = AvailableCores(),
                                .terminal = isatty(STDERR_FILENO) != 0};
  ASSIGN_OR_RETURN(TokenFile file, OpenCorpus(corpus, inputs.source.tokenizer.spec, options));
  const TokenFileHeader& header = file.header();
  const int64_t tokens = header.ids - (header.documents - 1);
  inputs.notes.push_back(absl::StrFormat(
      "%s: %s, %s, %s, %s (%.2f%% unknown); cached in %s", Printable(corpus.name), corpus.formats,
      Counted(std::ssize(corpus.paths), "file"), Counted(header.documents, "document"),
      Counted(tokens, "token"), 100.0 * header.unknown / tokens, Printable(file.path())));
  return std::make_shared<const TokenFile>(std::move(file));
}

// Whatever can be refused at once is, before any text is tokenised.
absl::StatusOr<Inputs> OpenInputs(const Config& config) {
  const DataConfig& data = config.data;
  if (config.purpose == Purpose::kPredict) {
    return InputError(config.Place("task"),
                      "pretraining has nothing to predict; score the model with shoal eval, or "
                      "fine-tune it on a task first");
  }
  const bool reads_train = config.purpose == Purpose::kTrain || data.eval_fraction;
  if (reads_train && data.train.empty()) {
    return InputError(config.Place("data.train"), "is not set");
  }
  // A corpus that the job does not read has no files.
  ASSIGN_OR_RETURN(const Corpus train,
                   reads_train ? ListCorpus(config, DataKey::kTrain) : Corpus());
  ASSIGN_OR_RETURN(const Corpus eval,
                   data.eval.empty() ? Corpus() : ListCorpus(config, DataKey::kEval));
  Inputs inputs;
  ASSIGN_OR_RETURN(inputs.source, OpenBertSource(config));
  RETURN_IF_ERROR(CorpusDataset::Check(config, inputs.source.tokenizer.spec));
  ASSIGN_OR_RETURN(inputs.train, Open(config, train, inputs));
  ASSIGN_OR_RETURN(inputs.eval, Open(config, eval, inputs));
  return inputs;
}

std::string Describe(std::string_view title, const Dataset& dataset, const Config& config) {
  return absl::StrCat(title, ": ", Counted(dataset.size(), "sample"), " of up to ",
                      config.data.max_length, " tokens");
}

absl::StatusOr<std::string> FetchPretrainingInputs(const Config& config) {
  ASSIGN_OR_RETURN(std::string revision, FetchBert(config));
  RETURN_IF_ERROR(OpenInputs(config).status());
  return revision;
}

absl::StatusOr<Task> LoadPretrainingTask(const Config& config) {
  ASSIGN_OR_RETURN(Inputs inputs, OpenInputs(config));
  const TokenizerSpec& tokenizer = inputs.source.tokenizer.spec;
  const bool holds_out = config.data.eval_fraction.has_value();
  Task task = {.notes = std::move(inputs.notes)};
  if (config.purpose == Purpose::kTrain) {
    ASSIGN_OR_RETURN(CorpusDataset train,
                     CorpusDataset::Create(config, "data.train", tokenizer, inputs.train,
                                           holds_out ? Part::kKept : Part::kAll));
    task.notes.push_back(Describe("Training data", train, config));
    task.train = std::make_unique<CorpusDataset>(std::move(train));
  }
  if (holds_out || inputs.eval != nullptr) {
    ASSIGN_OR_RETURN(
        CorpusDataset eval,
        holds_out
            ? CorpusDataset::Create(config, "data.train", tokenizer, inputs.train, Part::kHeldOut)
            : CorpusDataset::Create(config, "data.eval", tokenizer, inputs.eval, Part::kAll));
    task.notes.push_back(Describe("Evaluation data", eval, config) +
                         (holds_out ? ", held out of data.train" : ""));
    task.eval = std::make_unique<CorpusDataset>(eval);
    task.scorer = std::make_unique<PretrainingScorer>(std::move(eval));
  }
  const BertHead head = PredictsNextSentence(config) ? BertHead::kPretraining : BertHead::kMaskedLm;
  RETURN_IF_ERROR(AddBert(config, std::move(inputs.source), head, {}, task));
  return task;
}

}  // namespace

const TaskLoader kLoader = {FetchPretrainingInputs, LoadPretrainingTask};

}  // namespace shoal::pretraining
