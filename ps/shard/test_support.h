#ifndef PS_SHARD_TEST_SUPPORT_H_
#define PS_SHARD_TEST_SUPPORT_H_

#include <gtest/gtest.h>

#include <memory>
#include <utility>
#include <vector>

#include "ps/shard/shard_store.h"

namespace shoal::ps {

template <typename Number>
Payload MakePayload(std::vector<Number> values) {
  const auto owner = std::make_shared<std::vector<Number>>(std::move(values));
  return {owner, absl::MakeConstSpan(*owner)};
}

inline Payload Filled(size_t count, float value) { return MakePayload(std::vector(count, value)); }

// The tests that every store must pass. A store's own test file instantiates them with its factory,
// as host_store_test.cc does.
class ShardStoreTest : public testing::TestWithParam<StoreFactory> {};

}  // namespace shoal::ps

#endif  // PS_SHARD_TEST_SUPPORT_H_
