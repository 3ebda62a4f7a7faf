// A model's parameters, as servers and workers both see them: named fp32 tensors that lie back to
// back, with no padding, in one flat space.
#ifndef COMMON_PARAMETERS_H_
#define COMMON_PARAMETERS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace shoal {

struct Parameter {
  std::string name;            // As in PyTorch's state dict.
  std::vector<int64_t> shape;  // Row-major, as PyTorch stores it.
  bool decays = true;          // False for biases and normalisation weights.
  int64_t offset = 0;          // In the flat space.
  int64_t size = 0;
  bool frozen = false;  // Keeps its initial values, and has no gradient or optimizer state.
  // A running statistic of batch norm. In the place of a gradient, workers' pushes add up to the
  // step's own value of it, towards which the servers move it.
  bool statistic = false;

  bool operator==(const Parameter&) const = default;
};

class ParameterList {
 public:
  // Whether a shape that came from outside is one that Add can take.
  bool HasRoomFor(const std::vector<int64_t>& shape) const {
    int64_t room = (int64_t{1} << 40) - total_size_;
    for (const int64_t extent : shape) {
      if (extent < 1 || extent > room) return false;
      room /= extent;
    }
    return room > 0;
  }

  // Appends a tensor and returns its offset in the flat space.
  int64_t Add(std::string name, std::vector<int64_t> shape, bool decays) {
    int64_t size = 1;
    for (const int64_t extent : shape) size *= extent;
    tensors_.push_back({std::move(name), std::move(shape), decays, total_size_, size});
    return std::exchange(total_size_, total_size_ + size);
  }

  void MarkStatistic(size_t index) { tensors_[index].statistic = true; }
  void Freeze(size_t index) { tensors_[index].frozen = true; }

  // Whether any of the flat space from `begin` to `end` belongs to a tensor that is not frozen.
  bool Trains(int64_t begin, int64_t end) const {
    auto tensor = std::ranges::partition_point(
        tensors_, [begin](const Parameter& t) { return t.offset + t.size <= begin; });
    for (; tensor != tensors_.end() && std::max(begin, tensor->offset) < end; ++tensor) {
      if (!tensor->frozen) return true;
    }
    return false;
  }

  // The tensors that are not frozen, back to back in a flat space of their own.
  ParameterList Trained() const {
    ParameterList trained;
    for (const Parameter& t : tensors_) {
      if (!t.frozen) trained.Add(t.name, t.shape, t.decays);
    }
    return trained;
  }

  const std::vector<Parameter>& tensors() const { return tensors_; }
  int64_t total_size() const { return total_size_; }

  bool operator==(const ParameterList&) const = default;

 private:
  std::vector<Parameter> tensors_;
  int64_t total_size_ = 0;
};

}  // namespace shoal

#endif  // COMMON_PARAMETERS_H_
