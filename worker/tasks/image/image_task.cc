#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "common/base/philox.h"
#include "common/base/status_macros.h"
#include "common/config/config.h"
#include "models/vision/convnet.h"
#include "worker/io/files/input_error.h"
#include "worker/io/labels/classes.h"
#include "worker/tasks/base/class_balance.h"
#include "worker/tasks/base/holdout.h"
#include "worker/tasks/base/pretrained_weights.h"
#include "worker/tasks/base/row_scorer.h"
#include "worker/tasks/base/task.h"
#include "worker/tasks/image/image_dataset.h"
#include "worker/tasks/image/image_input.h"
#include "worker/tasks/image/image_network.h"
#include "worker/tasks/image/image_set.h"
#include "worker/tasks/image/spec/image_spec.h"

namespace shoal::image {
namespace {

// Folders grow, so an image file is held out by its content rather than by its place. That also
// keeps copies on one side. The images of an array are held out as rows are.
absl::StatusOr<RowSplit> SplitImageSet(const Config& config, const ImageSet& set) {
  if (!config.data.eval_fraction || set.hashes.empty()) return SplitRows(config, set.size, "image");
  const PhiloxKey key = KeyFor(config.seed, RandomPurpose::kHoldout);
  std::vector<double> draws(set.size);
  std::ranges::transform(set.hashes, draws.begin(), [key](uint64_t hash) {
    return Philox(key, {static_cast<uint32_t>(hash), static_cast<uint32_t>(hash >> 32), 0, 0})[0] *
           0x1p-32;
  });
  const auto [lowest, highest] = std::ranges::minmax(draws);
  if (lowest == highest) {
    return InputError(config.Place("data.eval_fraction"), "needs two pictures that differ");
  }
  RowSplit split;
  for (int32_t image = 0; image < set.size; ++image) {
    const double draw = draws[image];
    const bool held = draw == lowest || (draw < *config.data.eval_fraction && draw < highest);
    (held ? split.eval : split.train).push_back(image);
  }
  return split;
}

bool ReadsTrainData(const Config& config) {
  return config.purpose == Purpose::kTrain || config.data.eval_fraction;
}

// The convnet takes arrays of images as they are unless it is given a size.
// `whose` says in a message what has the size `input`.
absl::Status CheckConvnetFits(const Config& config, const ImageSet& set, ImageSize input,
                              std::string_view whose) {
  if (config.model.type != ModelType::kConvnet) return absl::OkStatus();
  const bool has_size = config.task_settings.Of<Settings>().image_size.has_value();
  if (std::min(input.height, input.width) < ConvnetConfig::kMinImageSize) {
    return InputError(has_size ? config.Place("data.image_size") : set.source, "its images are ",
                      DescribeImages(input), "; the convnet needs sides of at least ",
                      ConvnetConfig::kMinImageSize);
  }
  const bool converts = input.channels % 2 == 1 && (!set.shape || has_size);
  const bool resizes = set.shape && set.shape->channels == input.channels && has_size;
  if (converts || resizes || set.shape == input) return absl::OkStatus();
  return InputError(set.source, "its images are ",
                    set.shape ? DescribeImages(*set.shape) : "pictures", ", but ", whose, " are ",
                    DescribeImages(input));
}

absl::StatusOr<Classes> ChooseClasses(Config config, const ImageModelSource& source,
                                      const ImageSet& set) {
  // IDX and CIFAR count their classes from 0, whether or not a file has the first one.
  if (set.hashes.empty() && !config.data.first_label) config.data.first_label = 0;
  SeenLabels seen;
  for (const ImageSet::Label& label : set.labels) seen.emplace(label.name, label.place);
  const bool takes_published =
      !set.published_classes.empty() &&
      (source.class_names.empty() ||
       (config.model.family().from_imagenet && config.purpose == Purpose::kTrain));
  return Classes::Choose(config, seen,
                         takes_published ? set.published_classes : source.class_names);
}

absl::StatusOr<RowLabels> ClassesOfImages(const ImageSet& set, const Classes& classes) {
  SeenLabels seen;
  for (const auto& [name, place] : set.labels) seen.emplace(name, place);
  RETURN_IF_ERROR(classes.CheckSpellings(seen));
  std::vector<int32_t> class_of;
  for (const auto& [name, place] : set.labels) {
    const std::optional<int32_t> index = classes.Find(name);
    if (!index) return classes.Unknown(name, place);
    class_of.push_back(*index);
  }
  RowLabels labels(LabelKind::kClass, classes.size());
  for (const int32_t label : set.label_of) labels.AddClass(class_of[label]);
  while (labels.rows() < set.size) labels.AddUnlabeled();
  return labels;
}

// Puts sets of images into a task.
class DataBuilder {
 public:
  DataBuilder(const Config& config, const Classes& classes, const ImageTransform& input, Task& task)
      : config_(config), classes_(classes), input_(input), task_(task) {}

  absl::Status Add(const ImageSet& set, Split split) {
    ASSIGN_OR_RETURN(const RowLabels labels, ClassesOfImages(set, classes_));
    if (split == Split::kTest) {
      SetEval(config_.purpose == Purpose::kPredict ? "Input" : "Evaluation data", set,
              AllRows(set.size), labels);
    } else {
      ASSIGN_OR_RETURN(const RowSplit rows, SplitImageSet(config_, set));
      if (config_.purpose == Purpose::kTrain) {
        task_.train = MakeDataset("Training data", set, rows.train, labels, Augmented());
      }
      if (!rows.eval.empty()) SetEval("Evaluation data, held out", set, rows.eval, labels);
    }
    task_.notes.insert(task_.notes.end(), set.notes.begin(), set.notes.end());
    return absl::OkStatus();
  }

 private:
  ImageTransform Augmented() const {
    ImageTransform transform = input_;
    const Settings& settings = config_.task_settings.Of<Settings>();
    transform.augmentation = {static_cast<uint64_t>(config_.seed), settings.crop,
                              settings.min_crop_area, settings.flip};
    return transform;
  }

  void SetEval(std::string_view title, const ImageSet& set, const std::vector<int32_t>& images,
               const RowLabels& labels) {
    task_.scorer = MakeRowScorer({.labels = labels.Subset(images),
                                  .class_names = classes_.names(),
                                  .ids = SpillStrings(set.ids),
                                  .counts_top5 = true});
    task_.eval = MakeDataset(title, set, images, labels, input_);
  }

  // `labels` are the whole set's.
  std::unique_ptr<Dataset> MakeDataset(std::string_view title, const ImageSet& set,
                                       const std::vector<int32_t>& images, const RowLabels& labels,
                                       const ImageTransform& transform) {
    task_.notes.push_back(absl::StrCat(title, ": ", Counted(std::ssize(images), "image"),
                                       set.shape ? " of " + DescribeImages(*set.shape) : "", ", ",
                                       set.format, ", from ", Printable(set.source)));
    std::vector<int32_t> classes(images.size());
    std::ranges::transform(images, classes.begin(),
                           [&](int32_t image) { return labels.Class(image); });
    return std::make_unique<ImageDataset>(
        std::ssize(images) == set.size ? set.store : set.store->Subset(images), std::move(classes),
        transform,
        /*reads_ahead=*/!set.shape || !transform.Keeps(*set.shape));
  }

  const Config& config_;
  const Classes& classes_;
  const ImageTransform& input_;
  Task& task_;
};

// A data set's images are resized and augmented, so the keys come from the images as given.
absl::StatusOr<SampleKeys> KeysOfImages(const Config& config, const Task& task) {
  ASSIGN_OR_RETURN(const ImageSet set, ReadImages(config, Split::kTrain));
  ASSIGN_OR_RETURN(const RowSplit split, SplitImageSet(config, set));
  if ((task.train && task.train->size() != std::ssize(split.train)) ||
      (config.data.eval_fraction && task.eval->size() != std::ssize(split.eval))) {
    return InputError(config.Place("data.train"), "changed while it was being read");
  }
  const auto keys_of = [&set](const std::vector<int32_t>& images) {
    SpillArray<uint64_t> keys(images.size());
    std::ranges::transform(images, keys.begin(), [&set](int32_t image) {
      return set.store->Subset({image})->Fingerprint();
    });
    return keys;
  };
  return SampleKeys{.train = keys_of(split.train), .held_out = keys_of(split.eval)};
}

absl::StatusOr<std::string> FetchImageInputs(const Config& config) {
  ASSIGN_OR_RETURN(const ImageModelSource source, OpenImageModelSource(config));
  if (ReadsTrainData(config)) RETURN_IF_ERROR(FetchImages(config, Split::kTrain));
  if (!config.data.eval.empty()) RETURN_IF_ERROR(FetchImages(config, Split::kTest));
  if (source.pretrained == nullptr) return "";
  RETURN_IF_ERROR(OpenWeightFiles(*source.pretrained).status());
  return source.pretrained->commit();
}

absl::StatusOr<Task> LoadImageTask(const Config& config) {
  ASSIGN_OR_RETURN(const ImageModelSource source, OpenImageModelSource(config));
  if (!config.data.id.empty()) {
    return InputError(config.Place("data.id"),
                      "images have no columns; a picture's id is its path");
  }
  const Split first_split = ReadsTrainData(config) ? Split::kTrain : Split::kTest;
  ASSIGN_OR_RETURN(const ImageSet first, ReadImages(config, first_split));
  ASSIGN_OR_RETURN(const ImageTransform input, ChooseImageInput(config, source.file, first.shape));
  RETURN_IF_ERROR(CheckConvnetFits(config, first, input.shape, "the model's"));
  ASSIGN_OR_RETURN(const Classes classes, ChooseClasses(config, source, first));

  Task task = {.read_sample_keys = KeysOfImages};
  DataBuilder data(config, classes, input, task);
  RETURN_IF_ERROR(data.Add(first, first_split));
  if (first_split == Split::kTrain && !config.data.eval.empty()) {
    ASSIGN_OR_RETURN(const ImageSet eval, ReadImages(config, Split::kTest));
    RETURN_IF_ERROR(CheckConvnetFits(config, eval, input.shape, "the training images"));
    RETURN_IF_ERROR(data.Add(eval, Split::kTest));
  }
  task.notes.push_back(classes.Note());
  RETURN_IF_ERROR(AddClassBalance(config, classes, task));
  task.notes.push_back(DescribeImageInput(input));
  RETURN_IF_ERROR(
      AddImageNetwork(config, source, input, classes, !first.published_classes.empty(), task));
  return task;
}

}  // namespace

const TaskLoader kLoader = {FetchImageInputs, LoadImageTask};

}  // namespace shoal::image
