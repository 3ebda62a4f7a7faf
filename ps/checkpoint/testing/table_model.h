// A small model with tables, held in plain maps, in the forms in which servers would send it.
#ifndef PS_CHECKPOINT_TESTING_TABLE_MODEL_H_
#define PS_CHECKPOINT_TESTING_TABLE_MODEL_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "common/tables/row_forms.h"
#include "ps/checkpoint/index.h"

namespace shoal::ps {

struct TableModel {
  struct Row {
    std::vector<float> values;
    int32_t last_step = 0;
  };

  // Draws the tensors, which may be none, the tables, the buckets, the optimizer and all values.
  // The first table always takes any id, with admission and expiry.
  static TableModel Random(uint64_t seed, const std::string& run_dir);

  // `chunk` may be a bucket's number.
  Payload State(int chunk) const;
  Payload Weights(int chunk) const;
  // The numbers of all chunks and buckets, in an order that follows from `seed`.
  std::vector<int> ShuffledChunks(uint64_t seed) const;

  // Writes the checkpoint of index.commit into the config's output_dir.
  absl::Status SaveCheckpoint(int shards = 1) const;
  // Does the same in format 2, which the product reads but no longer writes.
  absl::Status SaveInFormat2() const;

  const ParameterList& parameters() const { return index.manifest.parameters; }

  Index index;
  std::vector<float> flat;
  std::vector<std::map<int64_t, Row>> rows;                    // By table.
  std::vector<std::map<int64_t, CandidateRecord>> candidates;  // By table.
};

// Repeats `call` for as long as it returns InProgress(), but for at most a minute.
absl::Status UntilWritten(absl::FunctionRef<absl::Status()> call);

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_TESTING_TABLE_MODEL_H_
