#ifndef WORKER_TASKS_BASE_PRETRAINED_WEIGHTS_H_
#define WORKER_TASKS_BASE_PRETRAINED_WEIGHTS_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/tensors/parameters.h"
#include "common/tensors/safetensors_reader.h"
#include "worker/io/files/model_folder.h"
#include "worker/tasks/base/class_names.h"

namespace shoal {

// Opens model.safetensors, or else every shard that model.safetensors.index.json lists.
absl::StatusOr<std::vector<SafetensorsFile>> OpenWeightFiles(ModelFolder& folder);

// How a model's tensors may differ from the stored ones.
struct LoadingRules {
  std::string base;                   // A prefix that stored names may lack.
  std::vector<std::string> optional;  // Tensors with these prefixes may be missing.
  // Tensors with this prefix may be missing or have another shape, and then all of them are new.
  std::string head;
  HeadReuse head_reuse;   // What becomes of the head's tensors if they fit.
  bool uses_all = false;  // Any other stored tensor that the model lacks is an error.
  // Other names for layers. A layer's name is a tensor's up to its last dot.
  std::map<std::string, std::string, std::less<>> layer_aliases;
  // A tensor's name, without the base, and that of one tied to it, which a file may hold instead.
  std::vector<std::pair<std::string, std::string>> tied;
};

// The stored tensor for each of a model's parameters that has one. Immutable.
class PretrainedWeights {
 public:
  // Fails if any other tensor is missing, or has another shape or a type that is not read.
  // LayerNorm's `gamma` and `beta` stand for `weight` and `bias`.
  static absl::StatusOr<PretrainedWeights> Match(std::vector<SafetensorsFile> files,
                                                 const ParameterList& parameters,
                                                 const LoadingRules& rules);

  // Lines for start-up: what is loaded from `source`, new and unused.
  std::vector<std::string> Notes(const std::string& source) const;

  bool covers_all() const { return new_.empty(); }
  // The tensors that are not loaded, for a message.
  std::string DescribeNew() const;

  // Writes the loaded tensors into the flat space. Fails on a value that is not finite.
  absl::Status Read(absl::Span<float> weights) const;

 private:
  struct Source {
    const SafetensorsFile* file;
    const std::string* name;
    const StoredTensor* tensor;
  };

  PretrainedWeights() = default;

  std::vector<SafetensorsFile> files_;
  std::vector<std::pair<Parameter, Source>> loaded_;
  std::vector<std::string> new_;
  std::vector<std::string> unused_;
  std::string other_head_;  // Says how a stored head differs; else empty.
  std::string head_prefix_;
  std::vector<int32_t> head_rows_;  // A copy of HeadReuse::rows; empty if the head is new.
};

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_PRETRAINED_WEIGHTS_H_
