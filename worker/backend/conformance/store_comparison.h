// Compares a shard's store with the host's, bit for bit. Only NaNs may differ, since processors do
// not agree on their sign and payload.
#ifndef WORKER_BACKEND_CONFORMANCE_STORE_COMPARISON_H_
#define WORKER_BACKEND_CONFORMANCE_STORE_COMPARISON_H_

#include <cstdint>

#include "absl/status/status.h"
#include "common/tensors/parameters.h"
#include "ps/shard/shard_store.h"

namespace shoal::conformance {

// Some steps of one shard. The seed draws the values, their packings and each tensor's rule.
struct StoreTrial {
  ParameterList parameters;
  int shard = 0;
  int shards = 1;
  bool fixed_point = false;
  int steps = 1;
  uint32_t seed = 0;
};

// Returns the tested store's failure, or names the first result that differs.
absl::Status CompareStores(const ps::StoreFactory& tested, const StoreTrial& trial);

// The check at a worker's start. It covers every rule and packing on a small, ragged model, with
// values that are subnormal, nearly so, or not finite.
absl::Status CompareStores(const ps::StoreFactory& tested);

}  // namespace shoal::conformance

#endif  // WORKER_BACKEND_CONFORMANCE_STORE_COMPARISON_H_
