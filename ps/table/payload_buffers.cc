#include "ps/table/payload_buffers.h"

#include "common/protocol/payload.h"

namespace shoal::ps {
namespace {

constexpr int64_t kWordBytes = sizeof(int64_t);
constexpr int64_t kLeastKeptBytes = 8 << 20;
constexpr int kMostIdleSteps = 4;

}  // namespace

std::shared_ptr<int64_t[]> PayloadBuffers::Take(int64_t bytes) {
  const int64_t size = (bytes + kWordBytes - 1) / kWordBytes;
  if (bytes < kLeastKeptBytes) return std::make_shared_for_overwrite<int64_t[]>(size);
  for (KeptBuffer& buffer : kept_) {
    if (buffer.size < size || IsLent(buffer.words)) continue;
    buffer.idle_steps = 0;
    return buffer.words;
  }
  std::erase_if(kept_, [](const KeptBuffer& buffer) { return !IsLent(buffer.words); });
  // The next step's payload may be a little larger.
  const int64_t roomy = size + size / 8;
  return kept_.emplace_back(std::make_shared_for_overwrite<int64_t[]>(roomy), roomy).words;
}

void PayloadBuffers::EndStep() {
  for (KeptBuffer& buffer : kept_) ++buffer.idle_steps;
  std::erase_if(kept_, [](const KeptBuffer& buffer) { return buffer.idle_steps > kMostIdleSteps; });
}

}  // namespace shoal::ps
