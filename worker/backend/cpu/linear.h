// Device's linear layers, on oneDNN's SGEMM. It is as fast here as a matmul primitive, and needs
// nothing built for each shape, which matters because every batch has its own number of tokens.
#ifndef WORKER_BACKEND_CPU_LINEAR_H_
#define WORKER_BACKEND_CPU_LINEAR_H_

#include "absl/status/status.h"
#include "models/device.h"
#include "worker/backend/cpu/threads.h"

namespace shoal::cpu {

absl::Status LinearForward(Threads threads, LinearShape shape, const float* x, Affine layer,
                           float* y);
absl::Status LinearBackwardInput(Threads threads, LinearShape shape, const float* d_y,
                                 const float* weight, WriteMode mode, float* d_x);
absl::Status LinearActivationForward(Threads threads, LinearShape shape, const float* x,
                                     Affine layer, Activation activation, float* before,
                                     float* after);
absl::Status LinearActivationBackward(Threads threads, LinearShape shape, const float* d_y,
                                      const float* weight, Activation activation,
                                      const float* before, float* d_before);
absl::Status LinearBackwardWeights(Threads threads, LinearShape shape, const float* x,
                                   const float* d_y, AffineGradient d_layer);

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_LINEAR_H_
