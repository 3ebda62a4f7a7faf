#ifndef WORKER_IO_LABELS_CLASSES_H_
#define WORKER_IO_LABELS_CLASSES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal {

// Each distinct label of a data set, with the place where it first appears.
using SeenLabels = std::map<std::string, std::string, std::less<>>;

// A classifier's class names, in order: at least two, and all different.
class Classes {
 public:
  static constexpr int kMaxClasses = 100000;

  // Takes `data.labels` or its file if set; else `model_names`, a pretrained head's or a published
  // data set's, if they match the training labels; else `data_names`, which the training files'
  // metadata gives; else the training labels sorted, numbers by value.
  //
  // A job that does not train has the model's classes in the model's order, whatever `labels`.
  // `data.labels` must agree with those, or else name classes that the model only numbers.
  static absl::StatusOr<Classes> Choose(const Config& config, const SeenLabels& labels,
                                        const std::vector<std::string>& model_names,
                                        const std::vector<std::string>& data_names = {});

  // Returns these classes for a file whose metadata calls its label numbers `data_names`. A name
  // that the training files have keeps the class that it has there. Find takes other unknown names
  // as it would take their numbers, provided that the file has as many classes as these, and that
  // either side only numbers its classes. Two lists of words may be in any order, so they are
  // matched by number only where a lone evaluation's command line has `data.first_label=0`.
  Classes ForFile(const std::vector<std::string>& data_names) const;

  // Whether `data.labels` is set, to a list or a file.
  static bool AreListed(const Config& config);

  const std::vector<std::string>& names() const { return names_; }
  int size() const { return static_cast<int>(names_.size()); }

  // Whether the classes have transformers' placeholders for names: LABEL_0 and so on.
  bool unnamed() const;

  // Whether the classes are those of Choose's `data_names`.
  bool from_metadata() const { return from_metadata_; }

  // The class that `label` names: by its LabelKey, else the only one with its LooseLabelKey or,
  // failing that, its NumberKey.
  std::optional<int32_t> FindName(std::string_view label) const;

  // Returns the class that `label` names or, if no name is a whole number, the one that a whole
  // number indexes, counting from `data.first_label`. A number indexes none if the training files'
  // metadata numbers the classes otherwise.
  std::optional<int32_t> Find(std::string_view label) const;

  // Fails if Find would put two spellings of a number, such as 3.1 and 3.10, into one class. Choose
  // checks the labels that it is given; this is for those of the evaluation data.
  absl::Status CheckSpellings(const SeenLabels& labels) const;

  // The error for a label at `place` that Find does not know.
  absl::Status Unknown(std::string_view label, std::string_view place) const;

  // Describes the classes in a line for start-up.
  std::string Note() const;

 private:
  // A class, or nothing where several have the key.
  using SharedKeys = std::map<std::string, std::optional<int32_t>>;

  explicit Classes(const Config& config);

  static absl::StatusOr<Classes> ForTraining(const Config& config, const SeenLabels& labels,
                                             const std::vector<std::string>& model_names,
                                             const std::vector<std::string>& data_names);
  static absl::StatusOr<Classes> OfModel(const Config& config,
                                         const std::vector<std::string>& model_names);

  absl::Status Add(std::string_view name, std::string_view place);
  absl::Status AddSorted(const SeenLabels& labels);
  void RememberTrainingNames(const std::vector<std::string>& data_names);
  bool Match(const SeenLabels& labels) const;
  absl::Status CheckFirstLabel(const Config& config, const SeenLabels& labels) const;

  std::vector<std::string> names_;
  std::map<std::string, int32_t, std::less<>> indices_;
  SharedKeys loose_indices_;
  SharedKeys number_indices_;
  std::optional<int64_t> first_label_;
  bool listed_;
  bool trains_;
  bool order_is_confirmed_;
  SeenLabels training_numbers_;  // The labels given to Choose that are numbers.
  bool has_numeric_name_ = false;
  std::string source_;
  bool from_metadata_ = false;
  using Aliases = std::map<std::string, int32_t, std::less<>>;
  Aliases training_aliases_;  // The class of each of Choose's `data_names` that has one.
  // Choose's `data_names`, if they give a number another meaning than its place in these classes.
  std::vector<std::string> other_numbering_;
  // ForFile sets the class of the file's names, and lists the names if some have no class.
  Aliases aliases_;
  std::vector<std::string> unmatched_names_;
};

}  // namespace shoal

#endif  // WORKER_IO_LABELS_CLASSES_H_
