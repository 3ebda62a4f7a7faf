#ifndef PS_SHARD_SHARD_H_
#define PS_SHARD_SHARD_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "common/optimizer/optimizer.h"
#include "ps/shard/shard_ledger.h"
#include "ps/shard/shard_store.h"

namespace shoal::ps {

// One copy of a share of the dense parameters. It checks each message, asks its ledger what is to
// be done, and has its store do it. Not thread-safe.
class Shard {
 public:
  // See ShardLedger::Options for `first_version` and `open_steps`.
  Shard(StoreSpec spec, Optimizer optimizer, const StoreFactory& make_store,
        int64_t first_version = 0, int64_t open_steps = 1);

  const ChunkLayout& layout() const { return spec_.layout; }
  bool Holds(int chunk) const;
  // Nothing that the shard returns may be used once its store has failed.
  absl::Status status() const { return store_->status(); }

  // The last step committed; -1 until every chunk has been filled.
  int64_t version() const { return ledger_.version(); }

  // Fills a chunk that is still empty. False if the state is not one that the shard needs.
  bool Restore(const ChunkState& state);

  // Takes in initial weights or a gradient, at most once. True if the pusher has nothing more to do
  // for this chunk; false, changing nothing, if the push is malformed or its step is not open yet.
  // Under Packing::on_devices, each trained chunk that lacks the lease takes its part.
  bool Absorb(const Push& push);

  // Takes in the gradients among `pushes` as Absorb would, in their order, but with one call of the
  // store for each step. Absorb then only says of each whether it is done.
  void AbsorbTogether(absl::Span<const Push* const> pushes);

  // Whether the step after version() has every lease in every trained chunk. Summary, Sum and
  // Measure, which returns LAMB's norms, are about that step and may be called only then.
  bool summed() const { return ledger_.summed(); }
  ShardSum Summary() const;
  Payload Sum(int chunk) const { return store_->ReadSum(version() + 1, spec_.IndexOf(chunk)); }
  std::vector<TensorNorms> Measure(const Commit& proposal) const;

  // Moves on to the next version if `commit` is about the summed step, and otherwise does nothing.
  void Apply(const Commit& commit);

  void DiscardOpenSteps();

  // Keeps what `hold` names if that is the current version or was held before, and frees the rest.
  void SetHold(const std::optional<Hold>& hold);

  // Whether the shard holds `chunk`, and can give its weights in that packing.
  bool Serves(int chunk, const Packing& packing) const;

  // Weights and State need a chunk that the shard holds, and Weights needs a version too. Later
  // updates leave a payload as it is, however long it is kept.
  Payload Weights(int chunk, const Packing& packing = {}) const {
    return store_->ReadWeights(spec_.IndexOf(chunk), packing);
  }
  // Returns nothing unless `version` is the current one or is held.
  std::optional<Payload> State(int chunk, int64_t version) const;

 private:
  bool IsWellFormed(const Push& push) const;
  bool IsGradientOfOpenStep(const Push& push) const;
  void Fill(int chunk, const Payload& values);
  bool AbsorbOnDevices(const Push& push);

  StoreSpec spec_;
  Optimizer optimizer_;
  ShardLedger ledger_;
  std::unique_ptr<ShardStore> store_;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_SHARD_H_
