#ifndef PS_SHARD_ROUNDED_WEIGHTS_H_
#define PS_SHARD_ROUNDED_WEIGHTS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

// Answers the int8 pulls of one copy of a shard. It rounds each version of a chunk once, so all
// workers get the same weights: as a change if they hold one of the last few versions, and
// otherwise as floats. It remembers nothing about workers, and a new copy may begin without it.
//
// A chunk that workers pull whole takes 5 bytes a parameter here. One that they pull only in parts,
// such as a large embedding's, takes nothing and is not rounded. Not thread-safe.
class RoundedWeights {
 public:
  // The more steps are open at once, the more versions a worker misses between two pulls.
  explicit RoundedWeights(int64_t open_steps);

  // `read` returns the chunk's true weights at `version`, or nothing if the store has failed.
  // Versions must not fall, and the pull's packing must suit the chunk.
  Weights Answer(const Pull& pull, int64_t version, absl::FunctionRef<Payload()> read);

 private:
  struct Chunk {
    Payload Values() const { return {rounded, absl::MakeConstSpan(rounded.get(), size)}; }

    int64_t last_pulled_whole = 0;
    size_t size = 0;
    std::shared_ptr<float[]> rounded;
    Payload change;  // Empty if `rounded` are the true weights, with which a history begins.
    // For each recent version that was rounded, and each block: how far from `rounded` a worker can
    // be that holds that version, be it true or rounded. The last version is that of `rounded`.
    std::map<int64_t, std::vector<float>> distances;
  };

  void Round(absl::Span<const float> weights, int64_t version, Chunk& chunk) const;

  int64_t versions_in_reach_;
  std::map<int, Chunk> chunks_;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_ROUNDED_WEIGHTS_H_
