// The folders best/step-N of a run. Each is a model folder with a record of its evaluation, and
// checksums.
#ifndef PS_RUN_BEST_FOLDER_H_
#define PS_RUN_BEST_FOLDER_H_

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "ps/checkpoint/checksums.h"
#include "ps/checkpoint/index.h"
#include "ps/run/evaluation.h"
#include "ps/run/model_reader.h"

namespace shoal::ps {

// What models are judged by. Scores can be compared only under one criterion.
struct Criterion {
  std::string metric;
  bool lower_is_better = false;
  uint64_t data = 0;  // The fingerprint of the evaluation's data and settings.

  static Criterion Of(const Config& config, const Manifest& manifest);

  // Returns nothing unless the metric is a finite number.
  std::optional<double> ValueIn(const Evaluation& evaluation) const;
  bool Beats(double value, double other) const {
    return lower_is_better ? value < other : value > other;
  }

  bool operator==(const Criterion&) const = default;
};

struct BestRecord {
  int64_t step = 0;
  Criterion criterion;
  Evaluation evaluation;  // Always has a value for the criterion.
  RunIds runs;
  // The evaluations in a row, up to this one, that were no gain by train.patience_threshold.
  int64_t evaluations_without_gain = 0;

  double value() const { return *criterion.ValueIn(evaluation); }
};

// Nothing if `json` is not such a record.
std::optional<BestRecord> ParseBestRecord(std::string_view json);

std::string BestsFolder(const std::string& run_dir);
std::string BestPath(const std::string& run_dir, int64_t step);

// A whole model in a folder from MakeStagingFolder.
struct StagedModel {
  std::string folder;
  std::string weights_file;
  std::string weights_checksum_line;
};

// Adds the record and the checksums to `model`, and puts it in its place in `run_dir`.
absl::Status PublishBest(const StagedModel& model, const std::string& run_dir,
                         const BestRecord& record);

struct BestFolder {
  // Checks the record and the weights' header. Only damage and absence are DataLoss. A folder of
  // release 0.2.0 has no checksums, and gets them now.
  static absl::StatusOr<BestFolder> Open(const std::string& run_dir, int64_t step,
                                         const ParameterList& parameters,
                                         const std::string& weights_file);

  // Checks every byte of the weights. Cancelled says that `stop` was requested.
  absl::Status CheckWeights(const std::stop_token& stop = {}) const;

  BestRecord record;
  ModelReader weights;
  ChecksumList checksums;
  std::string weights_file;
};

}  // namespace shoal::ps

#endif  // PS_RUN_BEST_FOLDER_H_
