#include "tests/simulator/ledger.h"

#include <algorithm>

#include "common/protocol/packing.h"
#include "common/tensors/fixed_point.h"

namespace shoal::simulator {

void Ledger::Add(const Push& push) {
  Step& step = Entry(push.lease.term, push.lease.step);
  if (!step.absorbed.emplace(push.chunk, push.lease.begin).second) return;
  step.oldest_read = std::min(step.oldest_read, push.read_version);
  double* sum = &step.sum[model_.layout().Offset(push.chunk)];
  ForEachPart(
      push.packing, model_.layout().Size(push.chunk), [&](int64_t to, int64_t from, int64_t count) {
        for (int64_t i = 0; i < count; ++i) {
          sum[to + i] += fixed_point_ ? static_cast<double>(push.values.As<int64_t>()[from + i]) /
                                            kFixedPointUnitsPerOne
                                      : push.values.As<float>()[from + i];
        }
      });
}

Ledger::Step& Ledger::Entry(uint64_t term, int64_t step) {
  Step& entry = steps_[{term, step}];
  entry.sum.resize(model_.manifest().parameters.total_size());
  return entry;
}

}  // namespace shoal::simulator
