#ifndef MODELS_FLOW_H_
#define MODELS_FLOW_H_

#include <cstdint>

#include "common/tensors/flat_range.h"

namespace shoal {

// Lets a pass run while weights still arrive, and lets its gradient leave before it has ended.
class Flow {
 public:
  virtual ~Flow() = default;

  // Operations that are called after this may read these weights. Cheap if they were awaited
  // before.
  virtual void AwaitWeights(FlatRange range) = 0;

  // The gradient from `begin` to the end of the flat space will not be written by any
  // operation that is called after this.
  virtual void Release(int64_t begin) = 0;
};

// Stands for a host whose weights are all in place, and that waits for no gradient.
class IdleFlow final : public Flow {
 public:
  void AwaitWeights(FlatRange /*range*/) override {}
  void Release(int64_t /*begin*/) override {}
};

}  // namespace shoal

#endif  // MODELS_FLOW_H_
