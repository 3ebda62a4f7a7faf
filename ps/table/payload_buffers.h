#ifndef PS_TABLE_PAYLOAD_BUFFERS_H_
#define PS_TABLE_PAYLOAD_BUFFERS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "common/tables/row_block.h"

namespace shoal::ps {

// The memory of payloads that a store sends. It uses large buffers again once they have been let
// go, because malloc would map new pages for each, and faulting those in takes longer than filling
// them. Not thread-safe.
class PayloadBuffers {
 public:
  // Returns uninitialised memory.
  std::shared_ptr<int64_t[]> Take(int64_t bytes);
  RowBlockWriter NewBlock(const RowForm& form, absl::Span<const int64_t> counts) {
    return {form, counts, Take(RowBlockBytes(form, counts))};
  }

  // Frees the buffers that the last few steps have not used.
  void EndStep();

 private:
  struct KeptBuffer {
    std::shared_ptr<int64_t[]> words;
    int64_t size;  // The number of words.
    int idle_steps = 0;
  };

  std::vector<KeptBuffer> kept_;
};

}  // namespace shoal::ps

#endif  // PS_TABLE_PAYLOAD_BUFFERS_H_
