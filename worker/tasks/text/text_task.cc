#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/engine/dataset.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/input_error.h"
#include "worker/io/labels/row_labels.h"
#include "worker/io/table/labeled_table.h"
#include "worker/io/tokenizer/tokenizer.h"
#include "worker/tasks/base/holdout.h"
#include "worker/tasks/base/row_scorer.h"
#include "worker/tasks/base/task.h"
#include "worker/tasks/encoder/bert_source.h"
#include "worker/tasks/encoder/bert_task.h"
#include "worker/tasks/text/spec/text_spec.h"
#include "worker/tasks/text/table_labels.h"

namespace shoal::text {
namespace {

// Tokenised texts or pairs, with their labels.
class TextDataset final : public Dataset {
 public:
  explicit TextDataset(RowLabels labels) : labels_(std::move(labels)) {}

  // Once for each row of the labels, in order, before the data set is shared.
  void Add(const Encoding& encoding);

  int64_t size() const override { return std::ssize(first_lengths_); }
  int Tokens(int32_t sample, int64_t epoch) const override;
  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override;
  uint64_t Fingerprint() const override;

 private:
  std::vector<int32_t> token_ids_;
  std::vector<int64_t> offsets_ = {0};
  std::vector<int32_t> first_lengths_;
  RowLabels labels_;
};

void TextDataset::Add(const Encoding& encoding) {
  token_ids_.insert(token_ids_.end(), encoding.ids.begin(), encoding.ids.end());
  offsets_.push_back(std::ssize(token_ids_));
  first_lengths_.push_back(encoding.first_length);
}

int TextDataset::Tokens(int32_t sample, int64_t /*epoch*/) const {
  return static_cast<int>(offsets_[sample + 1] - offsets_[sample]);
}

void TextDataset::Fill(absl::Span<const int32_t> samples, int64_t /*epoch*/, Batch& batch) const {
  batch.samples.assign(samples.begin(), samples.end());
  labels_.Fill(samples, batch);
  batch.target_tokens.clear();
  batch.next_sentence.clear();
  batch.offsets.assign(1, 0);
  batch.token_ids.clear();
  batch.token_types.clear();
  batch.pixels.clear();
  for (const int32_t sample : samples) {
    batch.token_ids.insert(batch.token_ids.end(), token_ids_.begin() + offsets_[sample],
                           token_ids_.begin() + offsets_[sample + 1]);
    batch.token_types.insert(batch.token_types.end(), first_lengths_[sample], 0);
    batch.token_types.resize(batch.token_ids.size(), 1);
    batch.offsets.push_back(static_cast<int32_t>(batch.token_ids.size()));
  }
}

uint64_t TextDataset::Fingerprint() const {
  return labels_.Fingerprint(FingerprintOf(token_ids_, offsets_, first_lengths_));
}

using Tables = std::vector<LabeledTable>;

BertHead HeadFor(LabelKind label) {
  if (label == LabelKind::kList) return BertHead::kMultiLabel;
  return label == LabelKind::kValue ? BertHead::kRegression : BertHead::kClassification;
}

// Calls `visit` with the file and row of each of `samples`, which rise and count across `files`.
template <typename Visitor>
void ForEachSample(const Tables& files, const std::vector<int32_t>& samples, const Visitor& visit) {
  auto file = files.begin();
  int64_t first = 0;
  for (const int32_t sample : samples) {
    for (; sample >= first + file->samples(); ++file) first += file->samples();
    visit(*file, file->first_row() + sample - first);
  }
}

// A column with no text at all is the wrong one, or was lost in an export.
absl::Status CheckForText(const Config& config, const Tables& files) {
  if (config.purpose == Purpose::kPredict) return absl::OkStatus();
  for (const LabeledTable& file : files) {
    for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
      for (const int column : file.columns.text) {
        if (!Trimmed(file.table.Cell(row, column)).empty()) return absl::OkStatus();
      }
    }
  }
  return InputError(files.front().table.path(), "every text is empty, in the column of data.text");
}

// Gives a task its data sets and its scorer, with notes on them.
class DataBuilder {
 public:
  DataBuilder(const Config& config, const TokenizerSpec& tokenizer, const TableLabels& labels,
              Task& task)
      : config_(config), tokenizer_(tokenizer), labels_(labels), task_(task) {}

  absl::Status AddTrainFiles(Tables files) {
    RETURN_IF_ERROR(CheckForText(config_, files));
    ASSIGN_OR_RETURN(const RowLabels labels, labels_.Read(files));
    ASSIGN_OR_RETURN(const RowSplit split, SplitRows(config_, labels.rows(), "row"));
    NoteFormats(files);
    if (config_.purpose == Purpose::kTrain) {
      task_.train = Encode("Training data", files, split.train, labels);
    }
    if (!split.eval.empty()) SetEval("Evaluation data, held out", files, split.eval, labels);
    return absl::OkStatus();
  }

  absl::Status AddEvalFiles(Tables files) {
    RETURN_IF_ERROR(CheckForText(config_, files));
    ASSIGN_OR_RETURN(const RowLabels labels, labels_.Read(files));
    NoteFormats(files);
    SetEval(config_.purpose == Purpose::kPredict ? "Input" : "Evaluation data", files,
            AllRows(labels.rows()), labels);
    return absl::OkStatus();
  }

 private:
  // One line for each way in which files were read.
  void NoteFormats(const Tables& files) {
    std::map<std::string, std::vector<std::string>> paths;
    for (const LabeledTable& file : files) paths[file.format].push_back(file.table.path());
    for (const auto& [format, group] : paths) {
      task_.notes.push_back(absl::StrCat(
          Printable(group.front()),
          group.size() > 1 ? " and " + Counted(std::ssize(group) - 1, "more file") : "", ": ",
          format));
    }
  }

  void SetEval(std::string_view title, const Tables& files, const std::vector<int32_t>& samples,
               const RowLabels& labels) {
    task_.eval = Encode(title, files, samples, labels);
    std::vector<std::string> ids;
    ForEachSample(files, samples, [&ids](const LabeledTable& file, int64_t row) {
      if (file.columns.id) ids.push_back(file.Id(row));
    });
    task_.scorer = MakeRowScorer({labels.Subset(samples), labels_.OutputNames(), std::move(ids),
                                  config_.task_settings.Of<Settings>().threshold});
  }

  std::unique_ptr<Dataset> Encode(std::string_view title, const Tables& files,
                                  const std::vector<int32_t>& samples, const RowLabels& labels) {
    const auto max_length = static_cast<int>(config_.data.max_length);
    auto dataset = std::make_unique<TextDataset>(labels.Subset(samples));
    int64_t truncated = 0;
    int64_t empty = 0;
    ForEachSample(files, samples, [&](const LabeledTable& file, int64_t row) {
      const std::vector<int>& text = file.columns.text;
      std::optional<std::string_view> second;
      if (text.size() == 2) second = file.table.Cell(row, text[1]);
      const Encoding encoding =
          tokenizer_.Encode(file.table.Cell(row, text[0]), second, max_length);
      dataset->Add(encoding);
      if (encoding.truncated) ++truncated;
      if (encoding.first_length == 2 || std::ssize(encoding.ids) == encoding.first_length + 1) {
        ++empty;
      }
    });
    std::string note = absl::StrCat(title, ": ", Counted(dataset->size(), "sample"));
    if (truncated > 0) absl::StrAppend(&note, ", ", truncated, " cut to ", max_length, " tokens");
    if (empty > 0) absl::StrAppend(&note, ", ", empty, " with an empty text");
    task_.notes.push_back(std::move(note));
    return dataset;
  }

  const Config& config_;
  Tokenizer tokenizer_;
  const TableLabels& labels_;
  Task& task_;
};

absl::StatusOr<Task> LoadTextTask(const Config& config) {
  Tables train;
  if (config.purpose == Purpose::kTrain || config.data.eval_fraction) {
    ASSIGN_OR_RETURN(train, ReadLabeledTables(config, "data.train", config.data.train));
  }
  ASSIGN_OR_RETURN(BertSource source, OpenBertSource(config));
  ASSIGN_OR_RETURN(const TableLabels labels,
                   TableLabels::Create(config, train, source.class_names));

  Task task;
  DataBuilder builder(config, source.tokenizer.spec, labels, task);
  if (!train.empty()) RETURN_IF_ERROR(builder.AddTrainFiles(std::move(train)));
  if (!config.data.eval.empty()) {
    const char* const key = config.purpose == Purpose::kPredict ? "--input" : "data.eval";
    ASSIGN_OR_RETURN(Tables eval, ReadLabeledTables(config, key, config.data.eval));
    RETURN_IF_ERROR(builder.AddEvalFiles(std::move(eval)));
  }
  task.notes.insert(task.notes.end(), labels.notes().begin(), labels.notes().end());
  RETURN_IF_ERROR(
      AddBert(config, std::move(source), HeadFor(config.task->label), labels.OutputNames(), task));
  return task;
}

}  // namespace

const TaskLoader kLoader = {FetchBert, LoadTextTask};

}  // namespace shoal::text
