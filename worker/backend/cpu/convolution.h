#ifndef WORKER_BACKEND_CPU_CONVOLUTION_H_
#define WORKER_BACKEND_CPU_CONVOLUTION_H_

#include <memory>

#include "absl/status/status.h"
#include "models/device.h"
#include "worker/backend/cpu/memory.h"
#include "worker/backend/cpu/threads.h"

namespace shoal::cpu {

// Device's convolutions, on oneDNN primitives, of which it keeps a bounded number for the shapes it
// has seen. oneDNN's exceptions come back as a status.
class Convolutions {
 public:
  // `scratch` must outlive the object.
  Convolutions(Threads threads, Scratch& scratch);
  ~Convolutions();

  absl::Status Forward(ConvolutionShape shape, const float* x, Affine layer, float* y);
  absl::Status BackwardInput(ConvolutionShape shape, const float* d_y, const float* weight,
                             WriteMode mode, float* d_x);
  absl::Status BackwardWeights(ConvolutionShape shape, const float* x, const float* d_y,
                               AffineGradient d_layer);

 private:
  class Plans;

  std::unique_ptr<Plans> plans_;
  Scratch addend_;
};

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_CONVOLUTION_H_
