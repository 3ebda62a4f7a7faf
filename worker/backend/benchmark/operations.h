// What the kernel benchmark times.
#ifndef WORKER_BACKEND_BENCHMARK_OPERATIONS_H_
#define WORKER_BACKEND_BENCHMARK_OPERATIONS_H_

#include <functional>
#include <string>
#include <vector>

#include "models/device.h"
#include "models/encoder/bert_config.h"
#include "worker/backend/benchmark/operands.h"

namespace shoal::benchmark {

struct Sizes {
  BertConfig bert;
  int length = 128;  // The tokens of a sample.
  // The samples of a micro-batch in fine-tuning, and of one that fills 8 GiB in pre-training.
  std::vector<int> samples = {32, 205};
  ImageShape images = {128, 56, 56, 64};  // As in the first stage of ResNet-50.
};

struct Operation {
  using Call = std::function<void(Device&)>;

  std::string name;  // The method of Device, and the shape.
  double flops = 0;  // 0 unless the operation multiplies matrices.
  // Makes the tensors, and returns what calls the operation once.
  std::function<Call(Operands&)> prepare;
};

// Lists every operation of Device that computes, called as the models call it.
std::vector<Operation> ListOperations(const Sizes& sizes);

}  // namespace shoal::benchmark

#endif  // WORKER_BACKEND_BENCHMARK_OPERATIONS_H_
