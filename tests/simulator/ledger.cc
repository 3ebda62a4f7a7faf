#include "tests/simulator/ledger.h"

#include <algorithm>

#include "common/protocol/packing.h"
#include "common/tensors/fixed_point.h"
#include "tests/simulator/toy_device_store.h"

namespace shoal::simulator {

void Ledger::Add(const Push& push) {
  if (push.packing.on_devices) {
    for (int chunk = 0; chunk < model_.layout().trained().end; ++chunk) {
      Add(Push{push.lease, chunk, push.read_version,
               ChunkOfGradient(model_.layout(), chunk, push.values, fixed_point_)});
    }
    return;
  }
  if (push.packing.format == WireFormat::kInt8) {
    const Payload floats = WidenInt8(push.packing, push.values, model_.layout().Size(push.chunk));
    return Add(
        Push{push.lease, push.chunk, push.read_version, floats, {.parts = push.packing.parts}});
  }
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

void Ledger::Add(const PushRows& push) {
  Step& step = Entry(push.lease.term, push.lease.step);
  if (!step.absorbed.emplace(push.chunk, push.lease.begin).second) return;
  step.oldest_read = std::min(step.oldest_read, push.read_version);
  for (const auto& [key, row] : DecodeGradients(model_.tables().specs(), fixed_point_, push.rows)) {
    step.rows[key] += row;
  }
}

Ledger::Step& Ledger::Entry(uint64_t term, int64_t step) {
  Step& entry = steps_[{term, step}];
  entry.sum.resize(model_.manifest().parameters.total_size());
  return entry;
}

}  // namespace shoal::simulator
