// Operations of Device, with its contracts, that take too little of a pass to need vectors.
#ifndef WORKER_BACKEND_CPU_LOSSES_H_
#define WORKER_BACKEND_CPU_LOSSES_H_

#include <cstdint>

#include "models/device.h"
#include "worker/backend/cpu/threads.h"

namespace shoal::cpu {

void SpanCrossEntropy(int sequences, const int32_t* offsets, const float* logits,
                      const int32_t* labels, float* losses, float* d_logits);
void MeanValueLoss(ValueLoss loss, int rows, int columns, const float* logits, const float* values,
                   float* losses, float* d_logits);
void ArgMax(Threads threads, int rows, int columns, const float* x, int32_t* choices);

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_LOSSES_H_
