#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/engine/dataset.h"
#include "worker/io/files/input_error.h"
#include "worker/io/labels/row_labels.h"
#include "worker/io/spill/spill_array.h"
#include "worker/io/spill/spill_strings.h"
#include "worker/io/table/labeled_table.h"
#include "worker/io/tokenizer/tokenizer.h"
#include "worker/tasks/base/class_balance.h"
#include "worker/tasks/base/holdout.h"
#include "worker/tasks/base/row_scorer.h"
#include "worker/tasks/base/task.h"
#include "worker/tasks/encoder/bert_source.h"
#include "worker/tasks/encoder/bert_task.h"
#include "worker/tasks/text/spec/text_spec.h"
#include "worker/tasks/text/table_labels.h"
#include "worker/tasks/text/text_dataset.h"

namespace shoal::text {
namespace {

using Tables = std::vector<LabeledTable>;

BertHead HeadFor(LabelKind label) {
  if (label == LabelKind::kList) return BertHead::kMultiLabel;
  return label == LabelKind::kValue ? BertHead::kRegression : BertHead::kClassification;
}

SpillArray<int32_t> SamplesWith(const SpillArray<bool>& flags, bool flag) {
  SpillArray<int32_t> samples;
  for (int32_t sample = 0; sample < std::ssize(flags); ++sample) {
    if (flags[sample] == flag) samples.push_back(sample);
  }
  return samples;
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
    ASSIGN_OR_RETURN(const RowLabels labels, ReadLabels(files));
    SpillArray<bool> held_out(labels.rows());
    if (config_.data.eval_fraction) {
      ASSIGN_OR_RETURN(const Holdout holdout, Holdout::Create(config_, labels.rows(), "row"));
      held_out = holdout.Flags();
    }
    if (config_.purpose == Purpose::kTrain) {
      ASSIGN_OR_RETURN(task_.train,
                       Encode("Training data", files, SamplesWith(held_out, false), labels));
    }
    if (!config_.data.eval_fraction) return absl::OkStatus();
    return SetEval("Evaluation data, held out", files, SamplesWith(held_out, true), labels);
  }

  absl::Status AddEvalFiles(Tables files) {
    ASSIGN_OR_RETURN(const RowLabels labels, ReadLabels(files));
    SpillArray<int32_t> samples(labels.rows());
    std::iota(samples.begin(), samples.end(), 0);
    return SetEval(config_.purpose == Purpose::kPredict ? "Input" : "Evaluation data", files,
                   samples, labels);
  }

 private:
  absl::StatusOr<RowLabels> ReadLabels(Tables& files) {
    RETURN_IF_ERROR(CheckForText(config_, files));
    ASSIGN_OR_RETURN(RowLabels labels, labels_.Read(files));
    NoteFormats(files);
    return labels;
  }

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

  absl::Status SetEval(std::string_view title, const Tables& files,
                       absl::Span<const int32_t> samples, const RowLabels& labels) {
    ASSIGN_OR_RETURN(task_.eval, Encode(title, files, samples, labels));
    SpillStrings ids;
    ForEachSample(files, samples, [&ids](const LabeledTable& file, int64_t row) {
      if (file.columns.id) ids.push_back(file.Id(row));
    });
    task_.scorer = MakeRowScorer({labels.Subset(samples), labels_.OutputNames(), std::move(ids),
                                  config_.task_settings.Of<Settings>().threshold});
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Dataset>> Encode(std::string_view title, const Tables& files,
                                                  absl::Span<const int32_t> samples,
                                                  const RowLabels& labels) {
    return EncodeTexts(config_, tokenizer_, files, samples, labels.Subset(samples), title,
                       task_.notes);
  }

  const Config& config_;
  Tokenizer tokenizer_;
  const TableLabels& labels_;
  Task& task_;
};

absl::StatusOr<Task> LoadTextTask(const Config& config) {
  Tables train;
  if (config.purpose == Purpose::kTrain || config.data.eval_fraction) {
    ASSIGN_OR_RETURN(train, ReadLabeledTables(config, DataKey::kTrain));
  }
  ASSIGN_OR_RETURN(BertSource source, OpenBertSource(config));
  ASSIGN_OR_RETURN(const TableLabels labels,
                   TableLabels::Create(config, train, source.class_names));

  Task task;
  DataBuilder builder(config, source.tokenizer.spec, labels, task);
  if (!train.empty()) RETURN_IF_ERROR(builder.AddTrainFiles(std::move(train)));
  if (!config.data.eval.empty()) {
    ASSIGN_OR_RETURN(Tables eval, ReadLabeledTables(config, DataKey::kEval));
    RETURN_IF_ERROR(builder.AddEvalFiles(std::move(eval)));
  }
  task.notes.insert(task.notes.end(), labels.notes().begin(), labels.notes().end());
  if (config.task->label == LabelKind::kClass) {
    RETURN_IF_ERROR(AddClassBalance(config, *labels.classes(), task));
  }
  source.data_orders_classes = labels.classes() && labels.classes()->from_metadata();
  RETURN_IF_ERROR(
      AddBert(config, std::move(source), HeadFor(config.task->label), labels.OutputNames(), task));
  return task;
}

}  // namespace

const TaskLoader kLoader = {FetchBert, LoadTextTask};

}  // namespace shoal::text
