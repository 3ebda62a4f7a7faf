#ifndef TESTS_SIMULATOR_PREDICTION_MINIATURE_H_
#define TESTS_SIMULATOR_PREDICTION_MINIATURE_H_

#include <cstdint>
#include <vector>

#include "common/protocol/messages.h"
#include "common/tensors/flat_range.h"
#include "tests/simulator/prediction/planned_job.h"

namespace shoal::simulator {

// A model with as many chunks as the planned one, but only a few floats in each. Nodes that train
// it in fp32 send the messages of the planned job, and need little memory and time for them.
class Miniature {
 public:
  explicit Miniature(const PlannedJob& job);

  const ParameterList& parameters() const { return parameters_; }
  // Where a layer begins in the miniature's flat space. The one after the last begins at its end.
  int64_t LayerBegin(int64_t layer) const;
  // The ranges of the embeddings that a lease leaves out.
  const std::vector<FlatRange>& unused() const { return unused_; }

  // How many of the planned model's parameters a whole chunk has.
  double chunk_size() const { return scale_ * kChunkFloats; }
  // How many of the planned model's parameters a payload stands for.
  double ValuesOf(const Payload& payload) const;
  // What the planned job sends in place of the payload of `body`, which must have one.
  int64_t BytesOf(const Body& body) const;
  // The credit that lets as many chunks be under way as `planned_bytes` does in the planned job.
  int64_t Credit(int64_t planned_bytes) const;

 private:
  // ChunkLayout cuts no tensor of this size that begins a chunk.
  static constexpr int64_t kChunkFloats = 64;

  ParameterList parameters_;
  std::vector<FlatRange> unused_;
  WireFormat wire_;
  int64_t layers_;
  int64_t embedding_floats_;
  double scale_;            // The planned parameters for each float.
  double bytes_per_value_;  // What a planned parameter takes on the wire.
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_PREDICTION_MINIATURE_H_
