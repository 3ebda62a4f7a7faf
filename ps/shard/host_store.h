#ifndef PS_SHARD_HOST_STORE_H_
#define PS_SHARD_HOST_STORE_H_

#include "ps/shard/shard_store.h"

namespace shoal::ps {

// Makes stores in host memory, which add and update on up to `threads` threads. A large update runs
// in the background; a read awaits only its own chunk's, or does that itself. A trained parameter
// takes 12 bytes, and 4 more for each open step, or 8 in fixed point. A frozen one takes 4.
StoreFactory HostStoreFactory(int threads);

}  // namespace shoal::ps

#endif  // PS_SHARD_HOST_STORE_H_
