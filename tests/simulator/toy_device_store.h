// Stands in for a store on a worker's GPUs. A payload on its "devices" is the whole flat space.
#ifndef TESTS_SIMULATOR_TOY_DEVICE_STORE_H_
#define TESTS_SIMULATOR_TOY_DEVICE_STORE_H_

#include <memory>

#include "common/protocol/chunk_layout.h"
#include "common/protocol/payload.h"
#include "ps/shard/shard_store.h"

namespace shoal::simulator {

// A ps::StoreFactory.
std::unique_ptr<ps::ShardStore> MakeToyDeviceStore(const ps::StoreSpec& spec);

// Returns a chunk's part of a gradient on the devices, which must outlive the result.
Payload ChunkOfGradient(const ChunkLayout& layout, int chunk, const Payload& gradient,
                        bool fixed_point);

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_TOY_DEVICE_STORE_H_
