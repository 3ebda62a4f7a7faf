#ifndef WORKER_BACKEND_CONFORMANCE_CASE_LISTS_H_
#define WORKER_BACKEND_CONFORMANCE_CASE_LISTS_H_

#include <vector>

#include "worker/backend/conformance/comparison.h"

namespace shoal::conformance {

// Cases that run every operation once or twice, quickly enough for each start of a worker.
std::vector<Case> QuickCases();

// Cases that run every operation at the sizes where its kernels take another path.
std::vector<Case> ThoroughCases();

}  // namespace shoal::conformance

#endif  // WORKER_BACKEND_CONFORMANCE_CASE_LISTS_H_
