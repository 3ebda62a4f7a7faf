#ifndef PS_SHARD_SHARD_H_
#define PS_SHARD_SHARD_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "common/optimizer/optimizer.h"
#include "ps/shard/rounded_weights.h"
#include "ps/shard/shard_ledger.h"
#include "ps/shard/shard_store.h"
#include "ps/table/table_store.h"

namespace shoal::ps {

// One copy of a share of the chunks and buckets. It checks each message, asks its ledger what is to
// be done, and has its stores do it. Chunks and buckets go by their numbers in ChunkLayout. Not
// thread-safe.
class Shard {
 public:
  // See ShardLedger::Options for `first_version` and `open_steps`. `tables` is read only if the
  // layout has buckets.
  Shard(StoreSpec spec, Optimizer optimizer, const StoreFactory& make_store,
        int64_t first_version = 0, int64_t open_steps = 1, TableStoreSpec tables = {});

  const ChunkLayout& layout() const { return spec_.layout; }
  // Whether `number` is one of the shard's chunks or buckets.
  bool Holds(int number) const;
  // The number under which the shard's rows are pulled and pushed, if the model has tables.
  std::optional<int> rows_number() const;
  // Whether each lease must push rows.
  bool sums_rows() const { return sums_rows_; }
  // Null if the model has no tables.
  const TableStore* tables() const { return tables_.get(); }
  // Nothing that the shard returns may be used once its store has failed.
  absl::Status status() const { return store_->status(); }

  // The last step committed; -1 until every chunk and bucket has been filled.
  int64_t version() const { return ledger_.version(); }

  // Fills a chunk or bucket that is still empty. False if the state is not one that the shard
  // needs.
  bool Restore(const ChunkState& state);

  // Fills an empty chunk with the very memory in which `former` has it, at the version that this
  // copy begins with. False for a bucket, or if the stores cannot: see ShardStore::Share.
  bool Share(int number, const Shard& former);

  // Takes in initial weights or a gradient, at most once. True if the pusher has nothing more to do
  // for this chunk; false, changing nothing, if the push is malformed or its step is not open yet.
  // Under Packing::on_devices, each trained chunk that lacks the lease takes its part.
  bool Absorb(const Push& push);
  bool AbsorbRows(const PushRows& push);

  // Takes in the gradients among `pushes` as Absorb would, in their order, but with one call of the
  // store for each step. Absorb then only says of each whether it is done.
  void AbsorbTogether(absl::Span<const Push* const> pushes);

  // Whether the step after version() has every lease, in every trained chunk and in the rows.
  // Summary, Sum and Measure, which returns LAMB's norms, are about that step and may be called
  // only then. Sum takes a trained chunk, or the number of the rows if those are summed.
  bool summed() const { return ledger_.summed(); }
  ShardSum Summary() const;
  Payload Sum(int number) const;
  std::vector<TensorNorms> Measure(const Commit& proposal) const;

  // Moves on to the next version if `commit` is about the summed step, and otherwise does nothing.
  void Apply(const Commit& commit);

  void DiscardOpenSteps();

  // Keeps what `hold` names if that is the current version or was held before, and frees the rest.
  void SetHold(const std::optional<Hold>& hold);

  // Whether the shard holds `number`, and can give its weights in that packing.
  bool Serves(int number, const Packing& packing) const;

  // Weights and State need a number that the shard holds. Weights and Rows need a version. Later
  // updates leave a payload as it is, however long it is kept.
  Payload Weights(int number, const Packing& packing = {}) const;
  // Answers a pull that the shard Serves. Only this gives weights in int8.
  shoal::Weights Answer(const Pull& pull) const;
  // Returns nothing unless `version` is the current one or is held. See also
  // FetchState::base_step.
  std::optional<Payload> State(int number, int64_t version, int64_t base_step = 0) const;
  // Needs a model with tables. See TableStore::ReadRows.
  std::optional<Payload> Rows(const Payload& ids) const;

 private:
  bool HoldsChunk(int number) const { return layout().Contains(number) && Holds(number); }
  bool HoldsBucket(int number) const {
    return layout().buckets().Contains(number) && Holds(number);
  }
  // The ledger's parts are the shard's chunks and then its buckets.
  int BucketIndexOf(int number) const { return spec_.IndexOf(number) - spec_.chunks(); }
  int PartsBelow(int number) const {
    return ChunkRange{0, number}.CountOf(spec_.shard, spec_.shards);
  }

  bool IsWellFormed(const Push& push) const;
  bool IsInitial(const Push& push) const;
  bool IsGradientOfOpenStep(const Push& push) const;
  void Fill(int chunk, const Payload& values);
  // Has `fill` take `rows` if the bucket is still empty. False if that refuses them.
  bool FillBucket(int number, const Payload& rows, bool (TableStore::*fill)(int, const Payload&));
  bool AbsorbOnDevices(const Push& push);

  StoreSpec spec_;
  Optimizer optimizer_;
  std::unique_ptr<TableStore> tables_;
  bool sums_rows_;
  ShardLedger ledger_;
  std::unique_ptr<ShardStore> store_;
  mutable RoundedWeights rounded_;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_SHARD_H_
