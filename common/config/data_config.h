#ifndef COMMON_CONFIG_DATA_CONFIG_H_
#define COMMON_CONFIG_DATA_CONFIG_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shoal {

// The choices that the readers of tables and images offer.
enum class Delimiter { kTab, kComma, kSemicolon };
enum class DecimalMark { kPoint, kComma };
enum class Quoting { kNone, kCsv };
enum class Crop { kCenter, kShifted, kResized };
enum class Interpolation { kBilinear, kBicubic };

// What a row is labelled with: one class, a list of classes, or a number.
enum class LabelKind { kClass, kList, kValue };

// The keys of `data` that tasks share. A task's own are in Config::task_settings.
struct DataConfig {
  std::string train;  // A file, a glob or a folder, or else the name `fashion_mnist`.
  std::string eval;
  std::optional<double> eval_fraction;  // The share of `train` to hold out; not with `eval`.
  std::vector<std::string> text;        // One or two columns, by name or by number from 0.
  // One column. A task whose labels are lists may instead have a column of 0 and 1 for each class.
  std::vector<std::string> label = {"label"};
  std::string label_separator = ",";
  std::vector<std::string> labels;  // Class names; at most one of this and `labels_file` is set.
  std::string labels_file;
  std::optional<int64_t> first_label;  // The number by which the data means the first class name.
  std::string id;                      // A column that is copied into predictions.
  std::string format = "auto";         // Or one of TaskSpec::formats.
  std::optional<Delimiter> delimiter;
  std::optional<DecimalMark> decimal;
  std::optional<int64_t> skip_lines;  // The lines of a title above a table.
  std::optional<bool> header;
  std::optional<Quoting> quoting;
  std::string encoding;  // ICU's name. Unset: UTF-8, or what a byte-order mark declares.
  std::string cache_dir;
  int64_t max_length = 128;
  bool shuffle = true;
};

}  // namespace shoal

#endif  // COMMON_CONFIG_DATA_CONFIG_H_
