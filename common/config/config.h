// A job's settings. docs/configuration.md describes each key; config_file.h reads and writes them.
#ifndef COMMON_CONFIG_CONFIG_H_
#define COMMON_CONFIG_CONFIG_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/tensors/precision.h"

namespace shoal {

enum class TaskKind {
  kClassification,
  kImageClassification,
  kMultiLabel,
  kRegression,
  kTokenClassification,
  kQuestionAnswering,
  kPretraining,
};
enum class ModelType {
  kBert,
  kConvnet,
  kMobileNetV2,
  kResNet50,
  kResNet101,
  kResNet101V2,
  kExternal
};
enum class DataFormat {
  kAuto,
  kTsv,
  kIdx,
  kCsv,
  kJsonLines,
  kConll,
  kSquad,
  kText,
  kCifar,
  kPictures,
  kConllu
};
enum class Crop { kCenter, kShifted, kResized };
enum class Interpolation { kBilinear, kBicubic };
enum class Delimiter { kTab, kComma, kSemicolon };
enum class DecimalMark { kPoint, kComma };
enum class Quoting { kNone, kCsv };
enum class Direction { kLower, kHigher };
enum class OptimizerType { kAdamw, kLamb, kSgd };
enum class Schedule { kLinear, kConstant, kCosine, kPolynomial };
enum class Mode { kSync, kAsync };
enum class DeviceKind { kAuto, kCpu, kCuda };
enum class WireFormat { kFp32, kBf16 };
enum class Transport { kAuto, kTcp };
enum class Security { kNone, kToken, kEncrypted };

// What a job is for. The other two have no steps: they run `model.pretrained` once over the
// evaluation data, which for a prediction is its input and needs no labels.
enum class Purpose { kTrain, kEvaluate, kPredict };

// Also for what a pretrained model's config.json says of its images.
inline constexpr int kMaxImageSize = 2048;
inline constexpr double kMinCenterFraction = 0.1;
inline constexpr double kMinImageDeviation = 1e-3;

// In every section, an empty string or optional means unset, or `auto`. Paths are absolute.

struct ModelConfig {
  ModelType type = ModelType::kBert;
  std::string pretrained;  // A folder, or else a hub name.
  std::string revision;    // Of a hub name: a branch, tag or commit.
  // Fields of a Hugging Face config.json, each as JSON text. They override the pretrained model's.
  std::map<std::string, std::string> config;
  std::string vocab;  // A vocab.txt or a folder with a tokenizer, or else a hub name.
  std::optional<bool> lowercase;
  std::optional<double> dropout;
  std::vector<std::string> freeze;   // Patterns of tensor names.
  double batch_norm_momentum = 0.1;  // A step's share in the running statistics.

  // The model and the data belong to the user's script.
  bool is_external() const { return type == ModelType::kExternal; }
  bool reads_images() const { return type != ModelType::kBert && !is_external(); }
  bool has_batch_norm() const { return reads_images() && type != ModelType::kConvnet; }
};

struct DataConfig {
  std::string train;  // A file, a glob or a folder, or else the name `fashion_mnist`.
  std::string eval;
  std::optional<double> eval_fraction;  // Of `train`. Never set together with `eval`.
  std::vector<std::string> text;        // One or two columns, by name or by number from 0.
  // One column; for multi_label, one that holds lists, or several of 0 and 1.
  std::vector<std::string> label = {"label"};
  std::string label_separator = ",";
  std::vector<std::string> labels;  // Class names; at most one of this and `labels_file` is set.
  std::string labels_file;
  std::optional<int64_t> first_label;  // The number by which the data means the first class name.
  std::string id;                      // A column that is copied into predictions.
  DataFormat format = DataFormat::kAuto;
  std::optional<Delimiter> delimiter;
  std::optional<DecimalMark> decimal;
  std::optional<int64_t> skip_lines;  // Of a title above a table.
  std::optional<bool> header;
  std::optional<Quoting> quoting;
  std::string encoding;  // As ICU names it. Unset: UTF-8, or what a byte-order mark declares.
  std::string cache_dir;
  int64_t max_length = 128;
  bool shuffle = true;

  double threshold = 0.5;  // multi_label: the probability above which a label is predicted.

  int64_t doc_stride = 128;  // question_answering: the tokens that neighbouring windows share.
  int64_t max_question_length = 64;
  int64_t max_answer_length = 30;
  std::optional<bool> allow_no_answer;  // Unset: whether the data is SQuAD 2.0.
  double no_answer_threshold = 0;       // By how much "no answer" must beat the best span's score.

  double mask_probability = 0.15;  // pretraining
  bool next_sentence = false;

  // image_classification. What is unset follows the pretrained model, or else the model's type.
  std::optional<int64_t> image_size;
  std::optional<double> center_fraction;  // Of the shorter side, that a centred crop keeps.
  std::optional<Interpolation> interpolation;
  std::vector<double> mean;  // One for all channels, or one for each.
  std::vector<double> std;
  Crop crop = Crop::kCenter;  // These three apply to training alone.
  double min_crop_area = 0.08;
  bool flip = false;
  bool skip_broken_images = false;
};

struct TrainConfig {
  int64_t global_batch_size = 32;
  std::optional<int64_t> micro_batch_size;  // Always set if Config::fixes_micro_batches.
  std::optional<Precision> precision;       // Unset until the first worker has chosen.
  double loss_scale = 1024;                 // Of fp16, at the start.
  int64_t loss_scale_growth_steps = 1000;   // Applied steps in a row that double the scale.
  bool recompute_activations = false;
  bool deterministic = false;
  double label_smoothing = 0;
  std::optional<double> epochs;
  std::optional<int64_t> max_steps;
  std::optional<int64_t> eval_every_steps;
  std::string best_metric;
  std::optional<Direction> best_is;  // Which values of best_metric are better; set if that is.
  // The job finishes after this many evaluations in a row without a better best_metric.
  std::optional<int64_t> patience;
  bool drop_last = false;              // Whether an epoch leaves out a last step that is not full.
  int64_t max_skipped_steps = 10;      // This many non-finite steps in a row stop the job.
  double max_skipped_fraction = 0.05;  // A greater share of non-finite steps fails the job.
};

struct ParameterGroup {
  std::string match;
  double lr_scale = 1;
  std::optional<double> weight_decay;
  std::optional<std::array<double, 2>> clamp;  // The bounds of its values after each update.
};

struct OptimizerConfig {
  OptimizerType type = OptimizerType::kAdamw;
  double lr = 2e-5;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double momentum = 0;  // Of SGD.
  bool nesterov = false;
  double weight_decay = 0.01;
  std::optional<std::vector<std::string>> no_decay;
  std::vector<ParameterGroup> groups;
  bool bias_correction = true;
  double clip_norm = 1;
  Schedule schedule = Schedule::kLinear;
  std::optional<int64_t> warmup_steps;
  std::optional<double> warmup_ratio;
  double power = 1;  // Of the polynomial schedule.
  // The last rate of the polynomial schedule (1e-7 if unset) and of the cosine one (0 if unset).
  std::optional<double> lr_end;
};

struct ClusterConfig {
  Mode mode = Mode::kSync;
  int64_t max_staleness = 4;
  bool scale_lr_by_staleness = false;
  int64_t servers = 1;
  int64_t workers = 1;
  std::optional<int64_t> gpus_per_worker;
  int64_t replicas = 1;
  DeviceKind device = DeviceKind::kAuto;
  std::optional<WireFormat> wire;  // See Config::WireFor.
  Transport transport = Transport::kAuto;
  std::optional<int64_t> connections;  // From a worker to each server.
  std::string interface;
  std::optional<Security> security;
  int64_t max_lease_failures = 4;
  bool check_data = true;  // Whether a script's new worker must reproduce another worker's loss.
  // A worker that computes one lease for longer is ended. Unset: by the time of earlier leases.
  std::optional<double> stuck_timeout_s;
  double worker_timeout_s = 10;
  double server_timeout_s = 30;
  double reconnect_timeout_s = 300;
  double wait_timeout_s = 86400;

  // The bound that holds in either mode.
  int64_t staleness_bound() const { return mode == Mode::kAsync ? max_staleness : 0; }
};

struct CheckpointConfig {
  std::optional<int64_t> every_steps;
  double every_seconds = 300;  // Unless `every_steps` is set.
  int64_t keep = 3;
};

struct TraceConfig {
  int64_t first_step = 5;
  int64_t steps = 0;
};

struct Config {
  std::string output_dir;
  int64_t seed = 0;
  TaskKind task = TaskKind::kClassification;
  ModelConfig model;
  DataConfig data;
  TrainConfig train;
  OptimizerConfig optimizer;
  ClusterConfig cluster;
  CheckpointConfig checkpoint;
  TraceConfig trace;

  Purpose purpose = Purpose::kTrain;  // Set by the command, not by a key.

  // Where each key that was set was set: "job.yaml:12" or "command line".
  std::map<std::string, std::string, std::less<>> origins;

  // Whether the result depends on how a step is cut into micro-batches, so that the job fixes that.
  bool fixes_micro_batches() const {
    return train.deterministic || model.has_batch_norm() || model.is_external();
  }

  // Whether a tensor that a checkpoint calls a `statistic` is a moving average, rather than a sum
  // of changes. Format 1 leaves that to the config beside it.
  bool averages_statistics() const { return !model.is_external(); }

  // Whether the workers that `shoal train` starts may take minutes to join, as a script does that
  // first imports PyTorch and makes its model.
  bool workers_join_slowly() const { return model.is_external() && cluster.workers > 0; }

  // What leases begin at multiples of.
  int64_t lease_grain() const { return fixes_micro_batches() ? *train.micro_batch_size : 1; }

  // cluster.wire, in a job of that precision. Only bf16 rounds the weights that far anyway.
  WireFormat WireFor(Precision precision) const {
    // A script's autocast reads some weights in fp32.
    const bool narrow =
        precision == Precision::kBf16 && !train.deterministic && !model.is_external();
    return cluster.wire.value_or(narrow ? WireFormat::kBf16 : WireFormat::kFp32);
  }

  // How a message about `key` begins: "job.yaml:12: data.text", or "data.text" for a default.
  std::string Place(std::string_view key) const {
    const auto origin = origins.find(key);
    return (origin == origins.end() ? "" : origin->second + ": ") + std::string(key);
  }
};

}  // namespace shoal

#endif  // COMMON_CONFIG_CONFIG_H_
