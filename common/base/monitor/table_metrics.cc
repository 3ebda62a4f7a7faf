#include "common/base/monitor/table_metrics.h"

#include <utility>

#include "absl/base/no_destructor.h"
#include "common/base/mutex.h"

namespace shoal {
namespace {

struct LatestTableMetrics {
  Mutex mutex;
  TableMetrics metrics ABSL_GUARDED_BY(mutex);
};

// The figures are never destroyed, because a request may read them while the process exits.
absl::NoDestructor<LatestTableMetrics> latest;

}  // namespace

void SetTableMetrics(TableMetrics metrics) {
  const MutexLock lock(latest->mutex);
  latest->metrics = std::move(metrics);
}

TableMetrics ReadTableMetrics() {
  const MutexLock lock(latest->mutex);
  return latest->metrics;
}

}  // namespace shoal
