#ifndef PS_SHARD_SHARD_H_
#define PS_SHARD_SHARD_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/optimizer/optimizer.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/messages.h"
#include "ps/shard/state_pool.h"
#include "ps/shard/host_sum.h"

namespace shoal {

// One copy of a share of the weights, with their moments and the open steps' gradients: 12 bytes a
// parameter, and 4 for each open step; 4 in all for a frozen one. Not thread-safe.
class Shard {
 public:
  struct Options {
    int shard = 0;
    int shards = 1;
    int64_t first_version = 0;  // The one that it has once it is filled.
    int64_t open_steps = 1;     // How many steps past its version it takes pushes for.
    bool fixed_point = false;
    int threads = 1;  // For updates.
    bool shares_memory = false;
  };

  Shard(ChunkLayout layout, const Options& options, Optimizer optimizer);

  int index() const { return options_.shard; }
  const ChunkLayout& layout() const { return layout_; }
  bool Holds(int chunk) const;

  // The last step committed; -1 until every chunk has been filled.
  int64_t version() const { return version_; }

  // Fills a chunk that is still empty. False if the state is not one that the shard needs.
  bool Restore(const ChunkState& state);

  // Takes in initial weights or a gradient, at most once. True if the pusher has nothing more to do
  // for this chunk; false, changing nothing, if the push is malformed or its step is not open yet.
  bool Absorb(const Push& push);

  // Whether the step after version() has every lease in every trained chunk. If so, its sum, and
  // what LAMB needs to know of it:
  bool summed() const;
  ShardSum Summary() const;
  Payload Sum(int chunk) const;
  std::vector<TensorNorms> Measure(const Commit& proposal) const;

  // Moves on to the next version if `commit` is about the summed step. Else does nothing.
  void Apply(const Commit& commit);

  void DiscardOpenSteps();

  // Keeps what `hold` names if that is the current version or was kept before; lets go of the rest.
  void Keep(const std::optional<Hold>& hold);

  // Of a chunk that the shard holds, once it has a version. Later updates leave a payload as it is,
  // however long it is kept.
  Payload Weights(int chunk) const;
  // Nothing unless `version` is the current one or is being kept.
  std::optional<Payload> State(int chunk, int64_t version) const;

 private:
  // A chunk's state; null while empty.
  using Arrays = StatePool::Arrays;

  int IndexOf(int chunk) const { return ChunkLayout::IndexInShard(chunk, options_.shards); }
  int ChunkAt(int index) const { return options_.shard + index * options_.shards; }
  void Fill(int chunk, absl::Span<const float> values);
  // Calls `visit` with the index of each trained chunk, on several threads.
  void ForEachTrained(absl::FunctionRef<void(int index)> visit) const;
  void Update(int index, const StepSum& sum, const Commit& commit);

  Options options_;
  ChunkLayout layout_;
  Optimizer optimizer_;
  std::vector<Arrays> chunks_;
  StatePool pool_;
  int trained_chunks_;  // The first so many.
  int empty_chunks_;
  int64_t version_;

  std::map<int64_t, StepSum> open_steps_;
  std::vector<StepSum> spare_sums_;

  int64_t kept_version_ = -1;
  std::vector<Arrays> kept_;
};

}  // namespace shoal

#endif  // PS_SHARD_SHARD_H_
