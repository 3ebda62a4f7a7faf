#ifndef WORKER_BACKEND_CPU_PIXELS_H_
#define WORKER_BACKEND_CPU_PIXELS_H_

#include <cstdint>

#include "models/device.h"
#include "worker/backend/cpu/threads.h"

namespace shoal::cpu {

// As Device's.
void ScalePixels(Threads threads, ImageShape shape, const uint8_t* bytes, const PixelScale& scale,
                 float* y);

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_PIXELS_H_
