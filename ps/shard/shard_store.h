#ifndef PS_SHARD_SHARD_STORE_H_
#define PS_SHARD_SHARD_STORE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/optimizer/update_plan.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

// Which chunks a store holds, and for what. An index counts the shard's own chunks, and those with
// an index below trained_chunks() are trained.
struct StoreSpec {
  int chunks() const { return layout.all().CountOf(shard, shards); }
  int trained_chunks() const { return layout.trained().CountOf(shard, shards); }
  int ChunkAt(int index) const { return shard + index * shards; }
  int IndexOf(int chunk) const { return ChunkLayout::IndexInShard(chunk, shards); }

  ChunkLayout layout;
  int shard = 0;
  int shards = 1;
  bool backup = false;         // Only servers read and write this copy, never workers.
  bool fixed_point = false;    // Gradients arrive as 64-bit fixed point. Complete sums are fp32.
  bool shares_memory = false;  // The job allows payloads in memory that other processes map.
};

// The memory and the arithmetic of one copy of a shard: weights, moments, and the sums of the open
// steps. Every implementation gives the same bits, and runs the tests of shard_store_test.cc.
//
// A store checks nothing: Shard passes it only payloads of the right size, each once. Values come
// and go as payloads that only stores read, so those may lie on a device. Work may be queued, as
// long as it takes effect in order and a payload in shared memory is read before the call returns.
// A returned payload never changes, however long it is kept. Not thread-safe.
class ShardStore {
 public:
  // One lease's gradient for one trained chunk. Values that `packing` leaves out are zero. Under
  // Packing::on_devices, `values` is the worker's whole gradient, of which the chunk's part is
  // added, and all the lease's addends come in one call.
  struct Addend {
    int index;
    const Payload& values;
    const Packing& packing;
    bool first;  // The chunk's sum starts with this addend.
    bool last;   // The chunk's sum is complete with this addend.
  };

  virtual ~ShardStore() = default;

  // The first failure, such as a device's. After one, every result of the store is meaningless.
  virtual absl::Status status() const { return absl::OkStatus(); }

  // Sets a chunk's state from all its arrays, or from its weights alone, with moments of 0.
  virtual void Fill(int index, const Payload& values) = 0;

  // Sets a chunk's state to that of a chunk of `former`, in the same memory, or returns false if
  // the two stores cannot share any. Only before the first Fill, and for one `former` that agrees.
  // Neither store may be updated while both exist.
  virtual bool Share(int /*index*/, const ShardStore& /*former*/, int /*former_index*/) {
    return false;
  }

  virtual void Add(int64_t step, absl::Span<const Addend> addends) = 0;

  // These three work on all trained chunks, whose sums for `step` must be complete. Their results
  // are in the order of the chunks. Update uses the sums up: only DropSums may follow for that
  // step.
  virtual std::vector<double> SquaredNorms(int64_t step) const = 0;
  virtual std::vector<TensorNorms> Measure(int64_t step, const UpdatePlan& plan) const = 0;
  virtual void Update(int64_t step, const UpdatePlan& plan) = 0;

  // Forgets the sums of `last_step` and of every earlier step.
  virtual void DropSums(int64_t last_step) = 0;

  // Keeps the present state of every chunk for ReadHeldState, in place of any that was kept before.
  virtual void HoldState() = 0;
  // Frees the held state of the indices below `end`.
  virtual void ReleaseHeldState(int end) = 0;

  // Whether the store takes and gives payloads with Packing::on_devices.
  virtual bool shares_devices_with_worker() const { return false; }

  // Under Packing::on_devices, returns the weights of all chunks, the frozen ones too.
  virtual Payload ReadWeights(int index, const Packing& packing) const = 0;
  virtual Payload ReadSum(int64_t step, int index) const = 0;
  // A chunk's state is the arrays that ChunkLayout names, in fp32, one after the other.
  virtual Payload ReadState(int index) const = 0;
  virtual Payload ReadHeldState(int index) const = 0;
};

// Never returns null: a store that cannot start says so by its status.
using StoreFactory = std::function<std::unique_ptr<ShardStore>(const StoreSpec&)>;

}  // namespace shoal::ps

#endif  // PS_SHARD_SHARD_STORE_H_
