#include "worker/tasks/holdout/holdout_check.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/tasks/holdout/model_history.h"
#include "worker/tasks/holdout/row_subset.h"
#include "worker/tasks/holdout/sample_keys.h"
#include "worker/tasks/holdout/training_record.h"

namespace shoal::holdout {
namespace {

// Unrelated data sets share a few rows, which are left out. A greater share of the held-out rows
// means the same data with another split, of which too little would remain to compare scores.
constexpr double kMaxTrainedShare = 0.25;
constexpr double kMaxFalseMatchRate = 0.1;

Config ForTraining(Config config) {
  config.purpose = Purpose::kTrain;
  config.data.eval.clear();
  return config;
}

Training TrainingOf(const Config& config, const Task& task) {
  return Training::Of(config, task.train->size(), task.train->Fingerprint());
}

void SetKeys(const SampleKeys& keys, Training& training) {
  training.keys = KeyFilter::Of(keys.train);
  training.keyed_share = keys.train_share;
}

// Compares the held-out rows of a job that has `data.eval_fraction` with what its model has read.
class HeldOutRows {
 public:
  // `own` and `keys` describe the job's own split.
  HeldOutRows(const Config& config, const TaskLoader& loader, const Training& own,
              const SampleKeys& keys, Task& task)
      : config_(config), loader_(loader), own_(own), keys_(keys), task_(task) {}

  // Gives the trainings in `history` the keys that they lack, where it finds them.
  absl::Status Check(ModelHistory& history) {
    resumes_ = history.resumed.has_value();
    trained_.assign(task_.scorer->rows(), false);
    if (!reads_corpus()) {
      trained_ = MatchRows(*task_.scorer, keys_.held_out, [this](uint64_t key) {
        return std::ranges::binary_search(keys_.train, key);
      });
    }
    if (resumes_ && HasScoredEveryRow(*history.resumed)) {
      // A run keeps its evaluation data, because its best model was chosen by that.
      Note("Kept in the evaluation, as this run has scored them so far");
      return absl::OkStatus();
    }
    for (Training& earlier : history.trainings) {
      if (earlier.kind == own_.kind && !earlier.HasSameSamples(own_)) {
        RETURN_IF_ERROR(Compare(earlier));
      }
    }
    if (trained_count() == rows()) {
      return InputError(config_.Place("data.eval_fraction"),
                        "every held-out row has the same input as a row that is trained on; hold "
                        "out more, or name other rows in data.eval instead");
    }
    Note("Left out of the evaluation");
    if (trained_count() > 0) LeaveOutRows(trained_, task_);
    return absl::OkStatus();
  }

 private:
  bool reads_corpus() const { return config_.task->reads_corpus; }
  int64_t rows() const { return std::ssize(trained_); }
  int64_t trained_count() const { return std::count(trained_.begin(), trained_.end(), true); }

  bool HasScoredEveryRow(const ModelHistory::Checkpoint& checkpoint) const {
    // The sum is Manifest::eval_fingerprint.
    return checkpoint.training.HasSameSamples(own_) &&
           checkpoint.eval_fingerprint ==
               task_.eval->Fingerprint() + 3 * task_.scorer->Fingerprint();
  }

  void Note(std::string_view title) {
    if (trained_count() == 0) return;
    task_.notes.push_back(absl::StrCat(title, ": ", trained_count(), " of ",
                                       Counted(rows(), "held-out row"),
                                       ", whose input is also trained on"));
  }

  absl::Status Compare(Training& earlier) {
    if (earlier.samples > 0 && (reads_corpus() || !earlier.keys)) {
      const bool same_data = FindSamples(SplitAs(earlier), earlier);
      if (same_data && reads_corpus()) return CompareSplitsOfCorpus(earlier);
    }
    if (reads_corpus() && OverridesTokenizer() &&
        FindSamples(WithTokenizerOfModel(SplitAs(earlier)), earlier)) {
      return CannotTell("has read this corpus with another tokenizer");
    }
    if (!earlier.keys && earlier.job) {
      Config job = *earlier.job;
      job.model = config_.model;
      FindSamples(ForTraining(std::move(job)), earlier);
    }
    if (!earlier.keys) {
      return CannotTell(absl::StrCat(
          "has no record of its training rows in a ", kTrainingRecordFile,
          earlier.samples > 0 ? ", and its data has changed" : ", and is not in its run's folder"));
    }
    if (earlier.keys->FalseMatchRate() > kMaxFalseMatchRate) {
      return CannotTell("was trained on more rows than its record can tell apart");
    }
    ASSIGN_OR_RETURN(const std::vector<bool> matches, Match(earlier));
    int64_t found = 0;
    for (int64_t row = 0; row < rows(); ++row) {
      if (matches[row] && !trained_[row]) ++found;
      if (matches[row]) trained_[row] = true;
    }
    trained_earlier_ += static_cast<double>(found) / earlier.keyed_share;
    if (trained_earlier_ <= kMaxTrainedShare * static_cast<double>(rows())) return absl::OkStatus();
    return OtherSplit(absl::StrCat(earlier.keyed_share < 1 ? "at least " : "", trained_count(),
                                   " of the ", Counted(rows(), "row"), " that it holds out"),
                      earlier);
  }

  bool OverridesTokenizer() const {
    return !resumes_ && (!config_.model.vocab.empty() || config_.model.lowercase.has_value());
  }

  Config WithTokenizerOfModel(Config job) const {
    if (!OverridesTokenizer()) return job;
    job.model.vocab.clear();
    job.model.lowercase.reset();
    return job;
  }

  // Returns this job with the settings by which `earlier` made its samples.
  Config SplitAs(const Training& earlier) const {
    Config job = ForTraining(earlier.cut.AppliedTo(config_));
    job.seed = earlier.seed;
    job.data.eval_fraction = earlier.eval_fraction;
    return job;
  }

  // Whether `job` has the samples of `earlier`, which then gets their keys if it lacks them.
  bool FindSamples(const Config& job, Training& earlier) const {
    const absl::StatusOr<Task> task = loader_.load(job);
    if (!task.ok() || !TrainingOf(job, *task).HasSameSamples(earlier)) return false;
    if (earlier.keys) return true;
    if (const auto keys = ReadSampleKeys(job, *task); keys.ok()) SetKeys(*keys, earlier);
    return true;
  }

  absl::Status CompareSplitsOfCorpus(const Training& earlier) const {
    // A smaller fraction holds out a part of what a greater one does.
    if (earlier.cut == own_.cut && earlier.seed == own_.seed &&
        earlier.eval_fraction >= own_.eval_fraction) {
      return absl::OkStatus();
    }
    return OtherSplit("text that it holds out", earlier);
  }

  absl::StatusOr<std::vector<bool>> Match(const Training& earlier) const {
    const auto is_known = [&earlier](uint64_t key) { return earlier.keys->Contains(key); };
    if (reads_corpus()) {
      return MatchPassages(*task_.eval, earlier.cut.max_length, is_known);
    }
    if (config_.task->input != Modality::kText ||
        (earlier.cut == own_.cut && !OverridesTokenizer())) {
      return MatchRows(*task_.scorer, keys_.held_out, is_known);
    }
    // The same rows are cut into samples as they were then.
    const Config job = WithTokenizerOfModel(earlier.cut.AppliedTo(config_));
    ASSIGN_OR_RETURN(const Task task, loader_.load(job));
    ASSIGN_OR_RETURN(const SampleKeys keys, ReadSampleKeys(job, task));
    if (task.scorer->rows() != rows()) {
      return InputError(config_.Place("data.train"), "changed while it was being read");
    }
    return MatchRows(*task.scorer, keys.held_out, is_known);
  }

  std::string ModelName() const {
    return resumes_ ? "the run in " + Printable(config_.output_dir)
                    : "the model " + Printable(config_.model.pretrained);
  }

  std::string_view WayOut() const {
    return resumes_ ? "choose another output_dir, or name unseen rows in data.eval"
                    : "name unseen rows in data.eval, and leave data.eval_fraction empty";
  }

  absl::Status CannotTell(std::string_view reason) const {
    return InputError(config_.Place("data.eval_fraction"),
                      "cannot tell which rows are unseen: ", ModelName(), " ", reason, "; ",
                      WayOut());
  }

  absl::Status OtherSplit(std::string_view what, const Training& earlier) const {
    if (!earlier.eval_fraction) {
      return InputError(config_.Place("data.eval_fraction"), ModelName(), " was trained on ", what,
                        ", in a run that held none out; ", WayOut());
    }
    return InputError(
        config_.Place("data.eval_fraction"), ModelName(), " was trained on ", what,
        ", so other rows would be held out than in its training; give the data as it was, seed ",
        earlier.seed, reads_corpus() ? ", " + earlier.cut.Describe(*config_.task) : "",
        " and data.eval_fraction ", *earlier.eval_fraction, ", or else ", WayOut());
  }

  const Config& config_;
  const TaskLoader& loader_;
  const Training& own_;
  const SampleKeys& keys_;
  Task& task_;
  bool resumes_ = false;
  std::vector<bool> trained_;  // Whether each held-out row is known to be trained on.
  // An estimate of the rows that only earlier trainings have read.
  double trained_earlier_ = 0;
};

}  // namespace

absl::Status CheckHoldout(const Config& config, const TaskLoader& loader, Task& task) {
  const bool trains = config.purpose == Purpose::kTrain;
  if (!trains && !config.data.eval_fraction) return absl::OkStatus();
  ASSIGN_OR_RETURN(ModelHistory history, ReadModelHistory(config, task.revision));
  // An evaluation has not kept its training side.
  Task reloaded;
  if (!trains) {
    ASSIGN_OR_RETURN(reloaded, loader.load(ForTraining(config)));
  }
  const Task& both_sides = trains ? task : reloaded;
  Training own = TrainingOf(config, both_sides);
  ASSIGN_OR_RETURN(const SampleKeys keys, ReadSampleKeys(config, both_sides));
  if (config.data.eval_fraction) {
    if (both_sides.eval->size() != task.eval->size()) {
      return InputError(config.Place("data.train"), "changed while it was being read");
    }
    RETURN_IF_ERROR(HeldOutRows(config, loader, own, keys, task).Check(history));
  }
  if (!trains) return absl::OkStatus();
  SetKeys(keys, own);
  history.trainings.push_back(std::move(own));
  task.export_files[kTrainingRecordFile] = TrainingRecordText(std::move(history.trainings));
  return absl::OkStatus();
}

}  // namespace shoal::holdout
