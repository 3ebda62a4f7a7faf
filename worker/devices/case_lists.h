#ifndef WORKER_DEVICES_CASE_LISTS_H_
#define WORKER_DEVICES_CASE_LISTS_H_

#include <vector>

#include "worker/devices/comparison.h"

namespace shoal {

// Every operation once or twice, in a moment.
std::vector<Case> QuickCases();

// Every operation at the sizes where its kernels change their ways.
std::vector<Case> ThoroughCases();

}  // namespace shoal

#endif  // WORKER_DEVICES_CASE_LISTS_H_
