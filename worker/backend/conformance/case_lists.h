#ifndef WORKER_BACKEND_CONFORMANCE_CASE_LISTS_H_
#define WORKER_BACKEND_CONFORMANCE_CASE_LISTS_H_

#include <vector>

#include "worker/backend/conformance/comparison.h"

namespace shoal {

// Every operation once or twice, in a moment.
std::vector<Case> QuickCases();

// Every operation at the sizes where its kernels change their ways.
std::vector<Case> ThoroughCases();

}  // namespace shoal

#endif  // WORKER_BACKEND_CONFORMANCE_CASE_LISTS_H_
